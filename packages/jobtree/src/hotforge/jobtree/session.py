"""Runs a store's tree, from taking the leader's lock to returning the result."""

import errno
import logging
import os
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from hotforge.core.errors import UsageError, require_linux
from hotforge.jobtree import database, drivers, main_module, reports
from hotforge.jobtree.engines import Engine, Local, Pool, Slurm
from hotforge.jobtree.failures import JobsFailed
from hotforge.jobtree.folder import Folder
from hotforge.jobtree.jobs import Job
from hotforge.jobtree.leader import Leader
from hotforge.jobtree.pickling import Codec, Saved
from hotforge.jobtree.protocol import Logs, Setup, Spawn
from hotforge.jobtree.tree import ROOT, Tree

_PYTHON = "{}.{}".format(*sys.version_info)

_log = logging.getLogger(__name__)


def run_tree(
    job: Job[Any] | None,
    store: "str | os.PathLike[str]",
    engine: Engine | None,
    retries: int | None,
    fail_fast: bool,
    logs: Logs | None = None,
) -> Any:
    require_linux()
    if retries is not None and (not isinstance(retries, int) or retries < 0):
        raise UsageError(f"retries cannot be {retries!r}", "give a count")
    if not isinstance(engine, Local | Slurm | Pool | None):
        raise UsageError(f"{engine!r} is not an engine", "give Local(), Slurm() or Pool(executor)")
    codec, root = Codec(), None
    if job is not None:  # Before the store is touched, since this can fail.
        saved = codec.define(job)
        root = saved, Spawn(job._name(), job._needs(), codec.pack(job), follows=False)
    folder = Folder(store, create=job is not None)
    with (
        _explain_full_disk(folder),
        folder.leader_lock() as lock,
        database.opened(folder, write=True) as db,
    ):
        tree = Tree(db)
        with database.transaction(db):
            _adopt(folder, tree, root)
            if not tree.is_finished():
                engine, retries = _save_engine(db, engine, retries)
                tree.reopen()
        codec.saved = database.definitions(db)
        setup = Setup(folder.path, database.get(db, "cwd"), database.get(db, "path"), codec.saved)
        _recover(folder, tree, engine)
        if engine and not tree.is_finished():
            main_module.save(codec, folder.path)
            driver = drivers.for_engine(engine, setup._replace(logs=logs or Logs()), lock)
            Leader(folder, tree, driver, retries or 0, fail_fast).lead()
        if not tree.is_finished():
            raise JobsFailed(folder.path, reports.failures(db, folder))
        *promised, (_, result, base) = tree.values([ROOT])
    before = sys.path[:]
    sys.path += [each for each in setup.path if each not in before]
    try:
        return codec.unpack(result, base, promised)
    except Exception as error:
        raise UsageError(
            f"the result in {folder.path} cannot be read back: {error!r}",
            "restore the code that made it, or run the tree again in a new store",
        ) from error
    finally:
        sys.path[:] = before


@contextmanager
def _explain_full_disk(folder: Folder) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise database.disk_full(folder, error) from None
        raise


def _adopt(folder: Folder, tree: Tree, root: tuple[Saved, Spawn] | None) -> None:
    db, stored_root = tree.db, tree.root()
    if not stored_root and not root:
        raise database.empty(folder)
    name, has_run = stored_root or ("", False)
    if root and has_run and name != root[1].name:
        raise UsageError(
            f"the job store {folder.path} holds a tree of {name}, not of {root[1].name}",
            "give another folder, or remove this one to start anew",
        )
    if (has_run or not root) and (made_by := database.get(db, "python")) != _PYTHON:
        raise UsageError(
            f"the job store {folder.path} holds code of Python {made_by}, and this is {_PYTHON}",
            f"resume it with Python {made_by}",
        )
    if has_run:
        state = "is finished" if tree.is_finished() else "resumes from where it stopped"
        _log.info("the job tree in %s %s", folder.path, state)
    if tree.is_finished():
        return
    if root:
        database.add_definitions(db, list(root[0][0]), root[0][1])
        path = [*map(os.path.abspath, sys.path), *(database.get(db, "path") or ())]
        database.put(db, "path", list(dict.fromkeys(path)))
    if root and not has_run:
        tree.set_root(root[1])
        database.put(db, "python", _PYTHON)
    if (root and not has_run) or not os.path.isdir(database.get(db, "cwd")):
        database.put(db, "cwd", os.getcwd())


def _save_engine(
    db: sqlite3.Connection, engine: Engine | None, retries: int | None
) -> tuple[Engine, int]:
    if engine is None:
        kind, settings = database.get(db, "engine")
        if kind == "Pool":
            raise UsageError(
                "this tree last ran on an executor, which a store cannot keep",
                "give an engine again, such as --engine local, sge, or dask --scheduler ADDRESS",
            )
        engine = (Slurm if kind == "Slurm" else Local)(**settings)
    retries = database.get(db, "retries") if retries is None else retries
    settings = {} if isinstance(engine, Pool) else asdict(engine)
    database.put(db, "engine", [type(engine).__name__, settings])
    database.put(db, "retries", retries)
    database.put(db, "running", [])
    return engine, retries


def _recover(folder: Folder, tree: Tree, engine: Engine | None) -> None:
    """Collect the results of a killed leader's batches, and remove its leftover files."""
    if os.listdir(f"{folder.path}/batches"):
        from hotforge.jobtree import leftovers

        keep = "" if tree.is_finished() else type(engine).__name__.lower()
        for batch in leftovers.end(folder.path, keep):
            with database.transaction(tree.db):
                for outcome in leftovers.successes(batch):
                    if tree.pending_attempt(outcome.job, outcome.attempt):
                        tree.record_attempt(outcome)
                        tree.succeed(outcome)
            batch.remove()
    if chains := folder.shared_chains():
        for chain in set(chains) - tree.live_chains():
            folder.remove_shared(chain)
