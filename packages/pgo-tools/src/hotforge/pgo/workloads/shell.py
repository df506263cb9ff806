"""Runs the user's shell commands on a build."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from hotforge.core import HotforgeError, cache, locks, process
from hotforge.pgo.artifacts.base import Artifact, Installation
from hotforge.pgo.benchmark.meter import Meter, fix_for
from hotforge.pgo.monitor.launcher import Monitor, Sink, confined_to, with_private_home
from hotforge.pgo.monitor.view import View
from hotforge.pgo.python.venvs import Packages
from hotforge.pgo.workloads.server import Server

_NOT_FOUND = 127
"""The shell's exit status when there is no such program."""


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
    inputs: str = ""
    """Once they have run, a digest of the state of the files that the commands read."""
    is_confined: bool = False
    """Whether the commands are hotforge's own guess, and so may write only in the build."""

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
            yield Installed(self, artifact, folder, artifact.install(folder, venv), store)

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

    @contextmanager
    def in_use(self) -> Iterator["Running"]:
        """Held while commands run on the build."""
        with self.installation.entered() as view:
            yield Running(self, view)

    def environment(self, variables: Mapping[str, str] | None = None) -> dict[str, str]:
        env = self.installation.environment(os.environ) | dict(variables or {})
        return with_private_home(env, self.folder) if self.workload.is_confined else env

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
        with self.in_use() as running, running.serving() as clock:
            env, launcher = self.environment(), running.launcher()
            values = meter.measure(
                what, workload.evaluate, workload.cwd, env, timeout, clock, launcher
            )
        if not self.installation.was_used():
            raise self.evaluation_misses(what)
        return values


@dataclass(frozen=True)
class Running:
    """A build while commands can see it."""

    build: Installed
    view: View

    def monitor(self, *, traces: bool = True) -> Monitor:
        return Monitor(self.build.store, self.view, traces=traces)

    def binary_at(self, seen: str) -> str | None:
        """The build's name for the binary that commands see at this path, if it is the build's."""
        real, own = os.path.realpath(self.view.real(seen)), self.build.installation.binaries()
        return next((name for name, path in own.items() if os.path.realpath(path) == real), None)

    def launcher(self) -> list[str]:
        """What starts a command that is not watched."""
        options = [*self.view.options(), "folder", str(self.build.workload.cwd)]
        return [str(self.monitor().program), os.devnull, *options, "--"] if self.view.mounts else []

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
        build, workload = self.build, self.build.workload
        if workload.is_confined:
            own = [build.folder, *(self.view.moved or ())]
            options = [
                *options,
                "private-memory",
                *(w for each in own for w in confined_to(each, self.view)),
            ]
        return monitor.run(
            process.shell(command),
            cwd=Path(self.view.real(workload.cwd)) if self.view.mounts else workload.cwd,
            env=build.environment(variables),
            log=log,
            timeout=workload.timeout,
            options=options,
            copies=copies,
        )

    def serving(
        self,
        monitor: Monitor | None = None,
        variables: Mapping[str, str] | None = None,
        options: Sequence[str] = (),
        copies: tuple[Sink, Sink] | None = None,
    ) -> AbstractContextManager[Callable[[], float] | None]:
        """Run the workload's server, if it has one, and give the clock of its processor time."""
        workload, env = self.build.workload, self.build.environment(variables)
        if not workload.server:
            return nullcontext()
        monitor = monitor or self.monitor(traces=False)
        return workload.server.running(
            workload.cwd, env, monitor, workload.timeout, options, copies
        )


def counting_folder(store: cache.Cache) -> AbstractContextManager[Path]:
    """A folder for counts or samples. A program that root starts may become another user."""
    return store.scratch_for_any_user() if _is_root() else store.scratch()


def _is_root() -> bool:
    return os.geteuid() == 0
