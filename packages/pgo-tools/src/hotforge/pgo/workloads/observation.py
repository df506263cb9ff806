"""Runs a workload once on a build, and keeps all that it printed and wrote."""

import hashlib
import os
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from hotforge.core import cache, process
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.benchmark.meter import Meter, Method
from hotforge.pgo.monitor import inputs
from hotforge.pgo.monitor.launcher import Usage
from hotforge.pgo.workloads.shell import Installed, Workload

STDOUT = ""
"""The name of standard output among a command's outputs."""
MAX_KEPT_BYTES = 64 << 20
"""Of a larger output only the digest is kept."""


@dataclass(frozen=True)
class Output:
    digest: str
    copy: Path | None


@dataclass(frozen=True)
class Observation:
    commands: Mapping[str, Mapping[str, Output]]
    """Each command's outputs: `STDOUT`, and the files that it wrote by their paths."""
    saw_files: bool
    """False where the monitor cannot trace, so that files may have been written unseen."""
    peak_memory: int
    """That of the server, if there is one."""
    seconds: float
    times_delivered: bool
    """False if the timed commands ran only binaries that the build does not install."""
    trained: frozenset[str]
    """The build's programs and libraries that the training ran."""


class _Recorder:
    """A file-like sink that digests all that it gets, and keeps a copy unless that is too large."""

    def __init__(self, folder: Path) -> None:
        descriptor, name = tempfile.mkstemp(dir=folder)
        self.path, self.stream = Path(name), os.fdopen(descriptor, "wb")
        self.restart()

    def restart(self) -> None:
        self.digest, self.size = hashlib.sha256(), 0
        self.stream.truncate(self.stream.seek(0))

    def write(self, data: bytes) -> None:
        self.digest.update(data)
        self.size += len(data)
        if self.size <= MAX_KEPT_BYTES:
            self.stream.write(data)

    def close(self) -> Output:
        self.stream.close()
        if self.size > MAX_KEPT_BYTES:
            self.path.unlink()
        return Output(self.digest.hexdigest(), self.path if self.size <= MAX_KEPT_BYTES else None)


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

    `name` is the build's, such as "plain". The metric must be readable from the timed ones.
    """
    folder = store.run_folder("outputs")
    commands: dict[str, dict[str, Output]] = {}
    usages: list[Usage] = []
    trained: set[str] = set()
    with (
        store.heavy_work(),
        workload.installed(artifact, store) as build,
        workload.exclusive_use(store),
        build.serving(server := build.monitor()),
    ):
        started = time.monotonic()
        timed_build, times_delivered = False, bool(workload.server)
        for command in dict.fromkeys([*workload.train, *workload.evaluate]):
            monitor, printed = build.monitor(), _Recorder(folder)
            finished = monitor.run(
                process.shell(command),
                cwd=workload.cwd,
                env=build.environment(),
                log=None,
                timeout=workload.timeout,
                stdout_copy=printed,
                slowed=slowed,
            )
            commands[command] = {STDOUT: printed.close()}
            kind = "training" if command in workload.train else "the evaluation"
            build.require_success(f"{kind} on the {name} build", finished)
            used = build.installation.used_binaries()
            trained.update(used if command in (workload.train or workload.evaluate) else ())
            was_used = build.installation.was_used()
            timed_build |= was_used and bool(workload.server)  # It was loaded before any client.
            if command in workload.evaluate:
                Meter(method).read(name, finished)
                timed_build |= was_used
                times_delivered |= not used or any(name in artifact.files for name in used)
            commands[command] |= _written_files(monitor.usage, build, store, folder)
            usages.append(monitor.usage)
        if not timed_build:
            raise build.evaluation_misses(f"the evaluation of the {name} build")
        seconds = time.monotonic() - started
    saw_files = all(usage.is_traced for usage in usages)
    peak = max(usage.peak_memory for usage in ([server.usage] if workload.server else usages))
    return Observation(commands, saw_files, peak, seconds, times_delivered, frozenset(trained))


def _written_files(
    usage: Usage, build: Installed, store: cache.Cache, folder: Path
) -> dict[str, Output]:
    """Copy what a command wrote and left behind. Of a file that it added to, that is its part."""
    offsets = {
        os.path.realpath(path): 0 for path in usage.opened_for_update if _changed(path, usage)
    }
    for path in inputs.outside(usage.written, ()):
        offsets[os.path.realpath(path)] = usage.written[path]
        for parent, _, names in os.walk(path) if not os.path.islink(path) else ():
            offsets |= {os.path.join(parent, name): 0 for name in names}  # A renamed folder.
    outputs, cwd = {}, f"{build.workload.cwd}/"
    for path in filter(os.path.isfile, sorted(inputs.outside(offsets, ()))):
        if path.startswith(f"{build.folder}/tree/"):
            name = path.replace(f"{build.folder}/tree", "$HOTFORGE_TREE", 1)
        elif (
            path.startswith((f"{build.folder}/", f"{store.root}/")) or store.scratch_prefix in path
        ):
            continue
        else:
            name = path.removeprefix(cwd)
        recorder = _Recorder(folder)
        with open(path, "rb") as stream:
            stream.seek(offsets[path])
            while chunk := stream.read(1 << 20):
                recorder.write(chunk)
        outputs[name] = recorder.close()
    return outputs


def _changed(path: str, usage: Usage) -> bool:
    return os.path.isfile(path) and os.stat(path).st_mtime_ns >= usage.started_ns
