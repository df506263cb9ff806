"""Runs a workload once on a build, and notes what it ran and all that it gave."""

import os
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from hotforge.core import HotforgeError, cache
from hotforge.pgo.artifacts import elf
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.artifacts.install_tree import NO_BUILD_FOLDER
from hotforge.pgo.benchmark.meter import Meter, Method
from hotforge.pgo.monitor.launcher import Usage
from hotforge.pgo.workloads import outputs
from hotforge.pgo.workloads.outputs import Output, Recorder
from hotforge.pgo.workloads.shell import Installed, Workload


class BuildFolderNeeded(Exception):
    """A command uses $HOTFORGE_BUILD, and the artifact came without that folder."""


@dataclass(frozen=True, kw_only=True)
class Observation:
    commands: Mapping[str, Mapping[str, Output]]
    """The outputs of each command, the server's too, by their names."""
    saw_files: bool
    """False where the monitor cannot trace, so that files may have been written unseen."""
    cut_streams: frozenset[str]
    """The outputs of which only the start was kept."""
    peak_memory: int
    """The server's, if there is one."""
    seconds: float
    evaluation_seconds: float
    """The part of `seconds` that the timed commands took."""
    times_delivered: bool
    """False if the timed commands ran only binaries that the build does not install."""
    trained: frozenset[str]
    """The build's programs and libraries that the training ran."""
    has_threads: bool
    opened: frozenset[str]
    inputs: str
    """Changes with the size or the time of any file that the commands read and did not write."""

    @property
    def is_silent(self) -> bool:
        return not any(each.size for found in self.commands.values() for each in found.values())


def observe(
    workload: Workload,
    artifact: Artifact,
    name: str,
    store: cache.Cache,
    method: Method,
    *,
    slowed: bool = False,
) -> Observation:
    """Run the training and then the evaluation. Each command must succeed.

    `name` is the build's, such as "plain". The metric must be readable from the timed commands.
    """
    folder, options = store.run_folder("outputs"), ["slow"] if slowed else []
    commands, usages, trained = {}, [], set[str]()
    timed_build, times_delivered, evaluation_seconds = False, bool(workload.server), 0.0
    with (
        store.heavy_work(),
        workload.installed(artifact, store) as build,
        workload.exclusive_use(store),
        build.in_use() as running,
    ):
        server, of_server = running.monitor(), (Recorder(folder), Recorder(folder))
        with running.serving(server, options=["sockets", *options], copies=of_server):
            started = time.monotonic()
            for command in dict.fromkeys([*workload.train, *workload.evaluate]):
                monitor, printed = running.monitor(), (Recorder(folder), Recorder(folder))
                finished = running.run(command, monitor, options=options, copies=printed)
                commands[command] = outputs.of_command(printed, monitor.usage, build, folder)
                _require_no_build_folder(build, monitor.usage, has_failed=not finished.ok)
                kind = "training" if command in workload.train else "the evaluation"
                build.require_success(f"{kind} on the {name} build", finished)
                used, was_used = _used(build, monitor.usage), build.installation.was_used()
                timed_build |= was_used and bool(workload.server)  # It started before any client.
                if command in (workload.train or workload.evaluate):
                    trained |= used
                if command in workload.evaluate:
                    Meter(method).read(name, finished)
                    timed_build |= was_used
                    evaluation_seconds += finished.wall
                    times_delivered |= not used or not artifact.with_copies(used).isdisjoint(
                        artifact.files
                    )
                usages.append(monitor.usage)
            seconds = time.monotonic() - started
        served = outputs.of_command(of_server, server.usage, build, folder)
        if workload.server:
            commands[workload.server.command] = served
            trained |= _used(build, server.usage)
            usages.append(server.usage)
        _require_own_libraries(build, (path for usage in usages for path in usage.loaded))
        if not timed_build:
            raise build.evaluation_misses(f"the evaluation of the {name} build")
    opened = {path for usage in usages for path in usage.opened}
    read = outputs.real_files(opened.difference(*(usage.written for usage in usages)))
    return Observation(
        commands=commands,
        saw_files=all(usage.is_traced for usage in usages),
        cut_streams=frozenset(
            outputs.STREAMS[kind] for usage in usages for kind in usage.cut_streams
        ),
        peak_memory=max(
            each.peak_memory for each in ([server.usage] if workload.server else usages)
        ),
        seconds=seconds,
        evaluation_seconds=evaluation_seconds,
        times_delivered=times_delivered,
        trained=frozenset(trained),
        has_threads=any(usage.has_threads or not usage.is_traced for usage in usages),
        opened=frozenset(opened),
        inputs=cache.key(
            {p: (os.path.getsize(p), os.path.getmtime(p)) for p in read if os.path.isfile(p)}
        ),
    )


def _require_no_build_folder(build: Installed, usage: Usage, *, has_failed: bool) -> None:
    """Where commands cannot be traced, any failure may be for lack of that folder."""
    if (stand_in := build.folder / NO_BUILD_FOLDER).exists():
        paths = (*usage.opened, *usage.sought, *usage.written)
        if any(path.startswith(str(stand_in)) for path in paths) or (
            has_failed and not usage.is_traced
        ):
            raise BuildFolderNeeded


def _used(build: Installed, usage: Usage) -> set[str]:
    """The build's binaries that a command ran. An emulator only reads what it runs."""
    binaries = build.installation.binaries()
    if not usage.is_traced:
        return set(build.installation.used_binaries())
    ran = usage.loaded if build.artifact.is_for_python else usage.opened | usage.loaded
    return {name for name, path in binaries.items() if ran & {str(path), os.path.realpath(path)}}


def _require_own_libraries(build: Installed, loaded: Iterable[str]) -> None:
    """Raise if a process took a library of the build's from somewhere else, such as the system."""
    binaries = {
        os.path.realpath(path): name for name, path in build.installation.binaries().items()
    }
    own = {
        elf.soname_of(path): name
        for path, name in binaries.items()
        if name in build.artifact.files and os.path.basename(path).startswith("lib")
    }
    for path in sorted(set(loaded) - binaries.keys()):
        is_foreign = own and elf.is_library(path) and not path.startswith(f"{build.folder}/")
        if is_foreign and (name := own.get(elf.soname_of(path))):
            raise HotforgeError(
                f"the commands load {path} in place of the build's own {name}",
                "let them keep LD_LIBRARY_PATH, and remove any run path to the other copy",
            )
