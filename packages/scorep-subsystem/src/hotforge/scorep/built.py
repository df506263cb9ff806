"""Compiled things in the cache. Finding one that is up to date takes a few system calls."""

from __future__ import annotations

import hashlib
import os

from hotforge.core import places

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from pathlib import Path

_MADE_FROM = "made-from"


def which(name: str) -> str | None:
    folders = [""] if "/" in name else os.environ.get("PATH", os.defpath).split(":")
    paths = (os.path.abspath(os.path.join(folder, name)) for folder in folders)
    return next((p for p in paths if os.access(p, os.X_OK) and os.path.isfile(p)), None)


def state(paths: Iterable[str]) -> str:
    """Not the device, which differs between the nodes that mount one file system."""
    facts = []
    for path in paths:
        try:
            info = os.stat(path)
            facts.append((path, info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns))
        except OSError:
            facts.append((path, 0, 0, 0, 0))
    return _digest(facts)


def _digest(facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]


def entry(kind: str, facts: object, make: Callable[[Path], Iterable[str]]) -> str:
    """The entry's folder. `make` fills one, and names the files whose change must renew it."""
    name, made = _digest(facts), []

    def fill(folder: Path) -> None:
        paths = list(make(folder))
        (folder / _MADE_FROM).write_bytes(os.fsencode("\0".join([state(paths), *paths])))
        made.append(folder)

    while True:
        folder = f"{places.cache_root()}/entries/{kind}/{name}"
        if not os.path.isdir(folder) or os.stat(folder).st_uid != os.geteuid():
            from hotforge.core import cache

            with cache.opened() as store:
                store.entry(kind, name, fill)
        with open(f"{folder}/{_MADE_FROM}", "rb") as stream:
            then, *paths = os.fsdecode(stream.read()).split("\0")
        if made or (now := state(paths)) == then:
            return folder
        name = _digest((name, now))
