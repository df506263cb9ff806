"""Keeps the last run on each project's folder, from which `pgo.try` goes on.

The run's folders are moved into the cache, and back to their own paths for each use, since the
record and the objects name those.
"""

import os
import pickle
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from hotforge.core import UsageError, cache, files, locks
from hotforge.pgo.builders.candidates import ProjectTarget
from hotforge.pgo.builders.dependencies import Dependency
from hotforge.pgo.builders.project import Project
from hotforge.pgo.builders.target import Baseline
from hotforge.pgo.pipeline.plan import Plan, Work
from hotforge.pgo.pipeline.stages import Build
from hotforge.pgo.steps import Steps, code_version

KIND = "last-run"
_AGAIN = "run pgo.hotspots or pgo.build on that folder before you edit it"
T = TypeVar("T", Project, Dependency)


@dataclass(frozen=True, kw_only=True)
class LastRun:
    name: str
    """The run's, in the cache."""
    plan: Plan
    project: Project
    steps: Steps
    out: Path
    plain: Baseline
    winner: Build | None
    """None after `pgo.hotspots`."""

    @property
    def work(self) -> Work:
        return Work(self.plan, ProjectTarget(self.project), self.project.store, self.steps)

    @property
    def folders(self) -> dict[str, Path]:
        return {"workspace": self.project.workspace, "steps": self.steps.root}


def _entry(store: cache.Cache, folder: Path) -> Path:
    return store.root / "entries" / KIND / cache.key(os.path.realpath(folder))


def _locked(store: cache.Cache, entry: Path) -> AbstractContextManager[None]:
    return locks.exclusive(store.root / "locks" / f"{KIND}-{entry.name}", "another pgo.try")


def keep(run: LastRun) -> None:
    """Call it last in a run, whose folders it takes away."""
    store = run.project.store
    entry = _entry(store, run.project.source.original.folder)

    def with_kept_source(owner: T, name: str) -> T:
        shutil.copytree(
            owner.source.tree, entry / name, symlinks=True, copy_function=files.link_or_copy
        )
        return replace(owner, source=replace(owner.source, tree=entry / name))

    with _locked(store, entry):
        files.remove_tree(entry)
        beneath = (
            with_kept_source(e, f"source{n}") for n, e in enumerate(run.project.dependencies)
        )
        project = replace(with_kept_source(run.project, "source"), dependencies=tuple(beneath))
        (entry / "run").write_bytes(pickle.dumps(replace(run, project=project)))
        _put_away(run, entry)


def _put_away(run: LastRun, entry: Path) -> None:
    for name, folder in run.folders.items():
        shutil.move(folder, entry / name)
    (entry / "ready").write_text(code_version())
    os.utime(entry)


@contextmanager
def opened(folder: Path) -> Iterator[LastRun]:
    """The caller must leave the run's files as they were. If it is killed, the run is gone."""
    with cache.opened() as shared:
        entry = _entry(shared, folder)
        if not (entry / "ready").exists() or (entry / "ready").read_text() != code_version():
            raise UsageError(f"there is no earlier run on {folder} to compare with", _AGAIN)
        saved = (entry / "run").read_bytes()
        run: LastRun = pickle.loads(saved)
        with (
            shared.for_run(run.name) as store,
            store.workspace(run.project.source.name) as workspace,
            _locked(shared, entry),
        ):
            is_same = (entry / "ready").exists() and (entry / "run").read_bytes() == saved
            if workspace != run.project.workspace or not is_same:
                cause = f"another run on {folder.name} has overlapped with this one or the last"
                raise UsageError(cause, f"try again, or {_AGAIN}")
            (entry / "ready").unlink()
            for name, place in run.folders.items():
                files.remove_tree(place)
                shutil.move(entry / name, place)
            try:
                yield run
            finally:
                _put_away(run, entry)
