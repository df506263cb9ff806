"""Runs the user's shell commands on a build."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from hotforge.core import HotforgeError, cache, locks, process
from hotforge.pgo.artifacts.base import Artifact, Installation
from hotforge.pgo.artifacts.install_tree import NO_BUILD_FOLDER
from hotforge.pgo.benchmark.meter import Meter, fix_for
from hotforge.pgo.monitor import inputs
from hotforge.pgo.monitor.launcher import Monitor, Sink
from hotforge.pgo.python.venvs import Packages
from hotforge.pgo.workloads.server import Server

_NOT_FOUND = 127
"""The shell's exit status when there is no such program."""


class BuildFolderNeeded(Exception):
    """A command uses $HOTFORGE_BUILD, and the build was made without keeping that folder."""


@dataclass(frozen=True, kw_only=True)
class Workload:
    train: tuple[str, ...]
    held_out: tuple[str, ...] = ()
    """The commands that are timed, where they are not the training's."""
    check: str | None = None
    server: Server | None = None
    cwd: Path
    timeout: float
    packages: Packages
    outputs: tuple[Path, ...] = ()
    """Folders that hotforge writes to. Their coming and going is no change to the workload."""

    @property
    def evaluate(self) -> tuple[str, ...]:
        """The commands that are timed."""
        return self.held_out or self.train

    @property
    def compared_on(self) -> str | None:
        """Either "eval" or "train", or None if there is nothing to time."""
        trained = [command.split() for command in self.train]
        if any(command.split() not in trained for command in self.evaluate):
            return "eval"
        return "train" if self.evaluate else None

    @contextmanager
    def installed(self, artifact: Artifact, store: cache.Cache) -> Iterator["Installed"]:
        venv = artifact.venv(self.packages, store)
        with (
            store.scratch_for_any_user()
            if self.server and _is_root()
            else store.scratch() as folder
        ):
            build = Installed(self, artifact, folder, artifact.install(folder, venv), store)
            try:
                yield build
            except HotforgeError:
                build.require_no_build_folder(has_failed=True)
                raise
            build.require_no_build_folder(has_failed=False)

    def exclusive_use(self, store: cache.Cache) -> AbstractContextManager[None]:
        """Held while commands run, since they may write to the folder that they share."""
        return locks.exclusive(store.root / "locks" / f"commands-{cache.key(self.cwd)}", "")


@dataclass(frozen=True)
class Installed:
    """A workload with a build to run on."""

    workload: Workload
    artifact: Artifact
    folder: Path
    installation: Installation
    store: cache.Cache
    monitors: list[Monitor] = field(default_factory=list)

    def monitor(self) -> Monitor:
        """A new monitor for commands on this build."""
        self.monitors.append(Monitor(self.store))
        return self.monitors[-1]

    def run(
        self,
        command: str,
        monitor: Monitor,
        *,
        log: Path | None = None,
        variables: Mapping[str, str] | None = None,
        options: Sequence[str] = (),
        copies: tuple[Sink, Sink] | None = None,
    ) -> process.Finished:
        argv, env = process.shell(command), self.environment(variables)
        return monitor.run(
            argv,
            cwd=self.workload.cwd,
            env=env,
            log=log,
            timeout=self.workload.timeout,
            options=options,
            copies=copies,
        )

    def require_no_build_folder(self, *, has_failed: bool) -> None:
        """Where commands cannot be traced, any failure may be for lack of that folder."""
        stand_in = self.folder / NO_BUILD_FOLDER
        for usage in (each.usage for each in self.monitors if stand_in.exists()):
            was_used = any(path.startswith(str(stand_in)) for path in (*usage.read, *usage.written))
            if was_used or (has_failed and not usage.is_traced):
                raise BuildFolderNeeded

    def environment(self, variables: Mapping[str, str] | None = None) -> dict[str, str]:
        return self.installation.environment(inputs.environment()) | dict(variables or {})

    def serving(
        self,
        monitor: Monitor | None = None,
        variables: Mapping[str, str] | None = None,
        options: Sequence[str] = (),
        copies: tuple[Sink, Sink] | None = None,
    ) -> AbstractContextManager[Callable[[], float] | None]:
        """Run the workload's server, if it has one, and give the clock of its processor time."""
        workload = self.workload
        if not workload.server:
            return nullcontext()
        monitor = monitor or Monitor(self.store, traces=False)
        env = self.environment(variables)
        return workload.server.running(
            workload.cwd, env, monitor, workload.timeout, options, copies
        )

    def require_success(self, what: str, finished: process.Finished) -> process.Finished:
        lacks_program = finished.status == _NOT_FOUND and not self.artifact.is_for_python
        return finished.check(
            what, self.artifact.how_to_run if lacks_program else fix_for(finished)
        )

    def evaluation_misses(self, what: str) -> HotforgeError:
        """The error for timed commands that do not run this build."""
        verb = "import" if self.artifact.is_for_python else "run"
        flag = "--eval" if self.workload.held_out else "--train"
        commands = "; ".join(self.workload.evaluate)
        return HotforgeError(
            f"{what} did not {verb} it, so it measures something else:\n  {commands}",
            f"in {flag}, {self.artifact.how_to_run}",
        )

    def measure(self, meter: Meter, name: str, timeout: float | None = None) -> list[float]:
        """Time the evaluation once. `name` is the build's, such as "plain"."""
        what, workload = f"the timed run of the {name} build", self.workload
        with self.serving() as clock:
            env = self.environment()
            values = meter.measure(what, workload.evaluate, workload.cwd, env, timeout, clock)
        if not self.installation.was_used():
            raise self.evaluation_misses(what)
        return values


def counting_folder(store: cache.Cache) -> AbstractContextManager[Path]:
    """A folder for counts or samples. A program that root starts may become another user."""
    return store.scratch_for_any_user() if _is_root() else store.scratch()


def _is_root() -> bool:
    return os.geteuid() == 0
