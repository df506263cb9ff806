"""Copies of a snapshot that a build may change.

Copying a large tree takes longer than undoing a build, so a used copy is restored for the next.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hotforge.core import files, process
from hotforge.pgo.sources.snapshot import Source


@contextmanager
def working_copy(
    source: Source, target: Path, spares: Path, *, give_back: bool = True
) -> Iterator[Path]:
    """Yield the project's folder in a copy at `target`. `spares` keeps used copies."""
    if not _take_spare(source, spares, target):
        process.run(["cp", "-a", source.tree, target]).check("copying the source")
    started = _tick(target.parent)
    yield target / source.subdirectory
    if give_back:
        with suppress(OSError):  # On another file system, it is removed with its workspace.
            target.rename(spares / f"{started}-{os.urandom(4).hex()}")


def _take_spare(source: Source, spares: Path, target: Path) -> bool:
    for spare in spares.iterdir():
        try:
            spare.rename(target)
        except OSError:  # Another build was quicker.
            continue
        try:
            _restore(str(source.tree), str(target), int(spare.name.partition("-")[0]))
        except PermissionError:  # The build left read-only folders.
            files.remove_tree(target)
        else:
            return True
    return False


def _tick(folder: Path) -> int:
    """Wait for the file system's clock to move on. A later change has this ctime or more."""
    (mark := folder / "started").touch()
    before = mark.stat().st_ctime_ns
    while (now := mark.stat().st_ctime_ns) == before:
        mark.touch()
    return now


def _is_untouched(copy: os.DirEntry[str], original: os.DirEntry[str], changed_since: int) -> bool:
    """A file in a folder that was renamed keeps its ctime, so the rest is compared as well."""
    now, then = copy.stat(follow_symlinks=False), original.stat(follow_symlinks=False)
    return now.st_ctime_ns < changed_since and (now.st_mode, now.st_size, now.st_mtime_ns) == (
        then.st_mode,
        then.st_size,
        then.st_mtime_ns,
    )


def _restore(original: str, copy: str, changed_since: int) -> None:
    with os.scandir(original) as scan:
        missing = {entry.name: entry for entry in scan}
    with os.scandir(copy) as scan:
        present = list(scan)
    for entry in present:
        own = missing.get(entry.name)
        if not entry.is_dir(follow_symlinks=False):
            if own and _is_untouched(entry, own, changed_since):
                del missing[entry.name]
            else:
                os.unlink(entry.path)
        elif own and own.is_dir(follow_symlinks=False):
            _restore(missing.pop(entry.name).path, entry.path, changed_since)
        else:
            files.remove_tree(Path(entry.path))
    for name, entry in missing.items():
        if entry.is_dir(follow_symlinks=False):
            shutil.copytree(entry.path, f"{copy}/{name}", symlinks=True)
        else:
            shutil.copy2(entry.path, f"{copy}/{name}", follow_symlinks=False)
