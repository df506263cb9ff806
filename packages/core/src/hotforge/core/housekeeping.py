"""What the cache holds, and making it smaller."""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from hotforge.core import cache, files, filesystems, places, record_locks

_DAY = 24 * 60 * 60
MAX_AGE, MAX_SIZE = 30 * _DAY, 5 * 10**9
"""What `tidy` leaves in the cache."""


@dataclass(frozen=True)
class Item:
    kind: str
    path: Path
    size: int
    last_used: float


def contents() -> list[Item]:
    """Entries, logs and scratch folders, the longest unused first."""
    root = Path(places.cache_root())
    items = []
    patterns = ("entries/*/*", "mirrors/*", "logs/*", "tmp/*")
    for path in (path for pattern in patterns for path in root.glob(pattern)):
        try:
            info = path.lstat()
        except FileNotFoundError:
            continue
        if not path.is_symlink() and not path.parent.is_symlink():
            size = files.tree_size(path) if path.is_dir() else info.st_size
            items.append(Item(path.parent.name, path, size, info.st_mtime))
    return sorted(items, key=lambda item: item.last_used)


def prune(
    *,
    max_age: float,
    max_size: int | None = None,
    dry_run: bool = False,
    keep: Callable[[Item], bool] = lambda item: False,
) -> list[Item]:
    """Remove what dead runs left, what is unused for `max_age` seconds, then the oldest.

    Items for which `keep` is true always stay.
    """
    with cache.opened(alone=True) as store:
        items = sorted(contents(), key=lambda item: item.kind != "tmp")
        size = sum(item.size for item in items)
        doomed = []
        for item in items:
            if keep(item):
                continue
            too_big = max_size is not None and size > max_size
            if item.kind == "tmp" or too_big or time.time() - item.last_used >= max_age:
                doomed.append(item)
                size -= item.size
        if not dry_run:
            for item in doomed:
                if item.path.is_dir():
                    # Moved first, so that a prune that is killed leaves no half entry.
                    files.remove_tree(item.path.rename(store.root / "tmp" / item.path.name))
                else:
                    item.path.unlink()
            files.remove_tree(store.root / "locks")
        return doomed


def tidy(kinds: Collection[str]) -> None:
    """Prune the items of these kinds, at most once a day, and only if the cache is not in use."""
    root = Path(places.cache_root())
    mark, lock = root / "tidied", root / "use.lock"
    if not lock.exists() or (mark.exists() and time.time() - mark.stat().st_mtime < _DAY):
        return
    with record_locks.opened(lock) as descriptor:
        is_free = record_locks.take(descriptor, lock, shared=False)
    if is_free and not filesystems.holding(lock).needs_leases:
        prune(max_age=MAX_AGE, max_size=MAX_SIZE, keep=lambda item: item.kind not in kinds)
        mark.touch()
