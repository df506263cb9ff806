"""Compiled files in the cache. Finding one that is up to date takes a few system calls."""

from __future__ import annotations

import hashlib
import os

from hotforge.core import places
from hotforge.core.identity import file_identity

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from pathlib import Path

_INPUTS = "made-from"


def which(name: str) -> str | None:
    """Like `shutil.which`, whose import would take longer than the rest of a warm start."""
    folders = [""] if "/" in name else os.environ.get("PATH", os.defpath).split(":")
    paths = (os.path.abspath(os.path.join(folder, name)) for folder in folders)
    return next((p for p in paths if os.access(p, os.X_OK) and os.path.isfile(p)), None)


def fingerprint(paths: Iterable[str]) -> str:
    """Return a hash that changes when one of the files is changed, created or removed."""
    identities: list[tuple[object, ...]] = []
    for path in paths:
        try:
            # The device number differs between the nodes that mount one file system.
            _device, *identity = file_identity(path)
        except OSError:
            identity = []
        identities.append((path, *identity))
    return _digest(identities)


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]


def entry(kind: str, key: object, build: Callable[[Path], Iterable[str]]) -> str:
    """Return the folder of a cache entry, which is built if it is missing or out of date.

    `build` fills an empty folder, and returns the files whose change makes it out of date.
    """
    name, just_built = _digest(key), False

    def fill(folder: Path) -> None:
        nonlocal just_built
        inputs = list(build(folder))
        (folder / _INPUTS).write_bytes(os.fsencode("\0".join([fingerprint(inputs), *inputs])))
        just_built = True

    while True:
        folder = f"{places.cache_root()}/entries/{kind}/{name}"
        if not os.path.isdir(folder) or os.stat(folder).st_uid != os.geteuid():
            from hotforge.core import cache  # Slow to import, and not needed for a warm start.

            with cache.opened() as store:
                store.entry(kind, name, fill)
        with open(f"{folder}/{_INPUTS}", "rb") as stream:
            recorded, *inputs = os.fsdecode(stream.read()).split("\0")
        if just_built or (current := fingerprint(inputs)) == recorded:
            return folder
        name = _digest((name, current))
