"""Finds what an edit has changed since the last run."""

import filecmp
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from hotforge.core import UsageError, process
from hotforge.core.errors import lacking_programs, raise_missing
from hotforge.pgo.pipeline.last_run import LastRun
from hotforge.pgo.sources import listing, snapshot
from hotforge.pgo.sources.location import Location
from hotforge.pgo.sources.snapshot import Source


def edited_source(last: LastRun, patch: Path | None) -> Source:
    """A snapshot of the user's folder as it is now, with the patch."""
    before, store = last.project.source, last.project.store
    folder = before.original.folder
    where = Location("directory", str(folder))
    source = snapshot.take(folder, where, store.run_folder("edited"), store, last.out)
    if patch:
        raise_missing(lacking_programs({"patch": "patch"}))
        argv = ["patch", "-p1", "--force", "--no-backup-if-mismatch", "--input", str(patch)]
        # git names files from the top of the repository, which the project may lie below.
        places = dict.fromkeys([source.folder, source.tree])
        tried = {each: process.run([*argv, "--dry-run"], cwd=each) for each in places}
        if not (place := next((each for each in tried if tried[each].ok), None)):
            said = (tried[source.folder].stdout + tried[source.folder].stderr).strip()[-600:]
            fix = "make it with `git diff` or `diff -ru a b`, from the source as it is now"
            raise UsageError(f"{patch} does not apply to {folder}:\n{said}", fix)
        process.run(argv, cwd=place).check("applying the patch")
    return source


def between(before: Path, after: Path) -> dict[str, Path | None]:
    """Each path that differs in two snapshots, with its new file. Training may leave new data."""
    then, now = listing.source_files(before), listing.source_files(after)
    found: dict[str, Path | None] = dict.fromkeys(then.keys() - now.keys())
    for name, link in now.items():
        if name not in then:
            found |= {name: after / name} if snapshot.is_code(name) else {}
        elif link != then[name] or not (link or _is_same(before / name, after / name)):
            found[name] = after / name
    return dict(sorted(found.items()))


def _is_same(one: Path, other: Path) -> bool:
    """A snapshot keeps a file's time, which an edit within one tick, or `cp -p`, may keep too."""
    return filecmp.cmp(one, other, shallow=not snapshot.is_code(one.name))


@contextmanager
def applied(changed: Mapping[str, Path], aside: Path) -> Iterator[None]:
    """For a while, each real path has the content of its new file."""
    moved = []
    try:
        for number, (path, new) in enumerate(changed.items()):
            moved.append((shutil.move(path, aside / f"before-{number}"), path))
            shutil.copy(new, path)
        yield
    finally:
        for kept, path in moved:
            shutil.move(kept, path)
