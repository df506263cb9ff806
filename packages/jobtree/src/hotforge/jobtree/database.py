"""The store's SQLite file: opening it, transactions, and the facts of the whole run."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from hotforge.core.errors import HotforgeError, UsageError
from hotforge.jobtree.folder import Folder

VERSION = 1
_APPLICATION = 0x48464A54
_DISK_FULL = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN")


@contextmanager
def opened(folder: Folder, *, write: bool) -> Iterator[sqlite3.Connection]:
    """Open the database. Only the holder of the leader's lock may write."""
    if not write and not os.path.exists(folder.database):
        raise empty(folder)
    try:
        with ExitStack() as stack:
            db = stack.enter_context(_connect(folder.database, "rwc" if write else "ro"))
            try:
                _prepare(db, folder, write)
            except sqlite3.OperationalError as error:
                if error.sqlite_errorname != "SQLITE_READONLY_ROLLBACK":
                    raise
                db = stack.enter_context(_connect(_copy_with_journal(folder, stack), "rw"))
                _prepare(db, folder, write)
            yield db
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorname", "").startswith(_DISK_FULL):
            raise disk_full(folder, error) from None
        if type(error) is sqlite3.DatabaseError:
            fix = "restore it from a copy, or start a new store"
            raise HotforgeError(f"{folder.database} is damaged: {error}", fix) from None
        raise


def _connect(path: str, mode: str) -> "closing[sqlite3.Connection]":
    quoted = "".join(f"%{byte:02x}" for byte in os.fsencode(path))
    uri = f"file:{quoted}?mode={mode}"
    return closing(sqlite3.connect(uri, uri=True, isolation_level=None, timeout=60))


def _copy_with_journal(folder: Folder, stack: ExitStack) -> str:
    """Copy a database that is in the middle of a transaction, so that SQLite can undo that.

    A reader must not undo it in the store: its leader may live, on a machine whose locks do not
    reach this one.
    """
    import shutil
    import tempfile
    from pathlib import Path

    def journal() -> bytes:
        try:
            return Path(f"{folder.database}-journal").read_bytes()
        except FileNotFoundError:
            return b""

    copy = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "jobs.sqlite")
    while True:
        before = journal()
        shutil.copyfile(folder.database, copy)
        if journal() == before:
            Path(f"{copy}-journal").write_bytes(before)
            return copy


def empty(folder: Folder) -> UsageError:
    return UsageError(f"the job store {folder.path} holds no job yet", "start its script again")


def disk_full(folder: Folder, error: Exception) -> HotforgeError:
    return HotforgeError(
        f"cannot write to the job store {folder.path}: {error}",
        "make room on its disk and run it again; finished work is kept",
    )


def _prepare(db: sqlite3.Connection, folder: Folder, write: bool) -> None:
    if not write:
        db.execute("BEGIN")  # One state of the tree for all queries.
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > VERSION:
        raise UsageError(
            f"{folder.path} is a store of version {version}, and this hotforge reads {VERSION}",
            "upgrade hotforge",
        )
    if not write:
        if not version:
            raise empty(folder)
        return
    # The write-ahead log needs memory that is shared with readers, so they need the same machine.
    db.execute(f"PRAGMA journal_mode = {'TRUNCATE' if folder.file_system.is_network else 'WAL'}")
    db.execute("PRAGMA synchronous = FULL")
    if not version:
        with open(os.path.join(os.path.dirname(__file__), "schema.sql")) as schema:
            stamps = f"PRAGMA application_id = {_APPLICATION}; PRAGMA user_version = {VERSION};"
            db.executescript(f"BEGIN; {schema.read()} {stamps} COMMIT;")


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    try:
        db.execute("BEGIN IMMEDIATE")
        yield
        db.execute("COMMIT")
    finally:
        if db.in_transaction:
            db.execute("ROLLBACK")


def get(db: sqlite3.Connection, key: str) -> Any:
    row = db.execute("SELECT value FROM meta WHERE key = ?", (key,)).fetchone()
    return json.loads(row[0]) if row else None


def put(db: sqlite3.Connection, key: str, value: object) -> None:
    db.execute("REPLACE INTO meta VALUES (?, ?)", (key, json.dumps(value)))


def definitions(db: sqlite3.Connection) -> list[tuple[list[str], bytes]]:
    rows = db.execute("SELECT names, data FROM definitions ORDER BY id DESC")
    return [(json.loads(names), data) for names, data in rows]


def add_definitions(db: sqlite3.Connection, names: list[str], data: bytes) -> None:
    """Store definitions, and drop older ones whose names the new ones all have."""
    for row, older in db.execute("SELECT id, names FROM definitions").fetchall():
        if set(json.loads(older)) <= set(names):
            db.execute("DELETE FROM definitions WHERE id = ?", (row,))
    db.execute("INSERT INTO definitions VALUES (NULL, ?, ?)", (json.dumps(names), data))


def storable(text: str) -> str:
    """Escape surrogates, which come from file names that are not UTF-8 and SQLite refuses."""
    return text.encode(errors="backslashreplace").decode()
