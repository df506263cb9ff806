"""Keeps what a command printed, discarded, sent and wrote, to be compared with another build's."""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from hotforge.core import cache
from hotforge.pgo.monitor.launcher import Usage
from hotforge.pgo.workloads.shell import Installed

STDOUT, STDERR = "standard output", "standard error"
STREAMS = {
    "discarded": "what it sends to /dev/null",
    "socket": "what it sends to its clients",
    "pipe": "what it sends through pipes",
}
"""The name of each kind of stream among a command's outputs. Files go by their paths."""
MAX_KEPT_BYTES = 64 << 20
"""Of a larger output only the digest is kept."""
_NOT_A_FILE = re.compile(r"^(/proc/|/sys/|/dev/(?!shm/)|[^/])|/__pycache__/")


@dataclass(frozen=True)
class Output:
    digest: str
    size: int
    copy: Path | None
    is_file: bool = False


class Recorder:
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

    def close(self, *, is_file: bool = False) -> Output:
        self.stream.close()
        if self.size > MAX_KEPT_BYTES:
            self.path.unlink()
        copy = self.path if self.size <= MAX_KEPT_BYTES else None
        return Output(self.digest.hexdigest(), self.size, copy, is_file)


def of_command(
    printed: tuple[Recorder, Recorder], usage: Usage, build: Installed, folder: Path
) -> dict[str, Output]:
    """Pipes count only for a command with no other output, since people filter through them."""

    def stream(kind: str, program_prefix: str = "") -> Output:
        streams = (each for each in usage.streams if each.kind == kind)
        return _recorded(
            (bytes(s.data) for s in streams if s.program.startswith(program_prefix)), folder
        )

    found = {STDOUT: printed[0].close(), STDERR: printed[1].close()}
    found |= {STREAMS[kind]: stream(kind) for kind in ("discarded", "socket")}
    found |= dict(_written_files(usage, build, folder))
    if not any(each.size for each in found.values()):
        own = "" if build.artifact.is_for_python else f"{build.folder}/"
        found[STREAMS["pipe"]] = stream("pipe", own)
    return found


def real_files(paths: Iterable[str]) -> set[str]:
    """Without devices and Python's byte code."""
    return {path for path in paths if not _NOT_A_FILE.search(f"{os.path.normpath(path)}/")}


def _recorded(chunks: Iterable[bytes], folder: Path, *, is_file: bool = False) -> Output:
    recorder = Recorder(folder)
    for chunk in chunks:
        recorder.write(chunk)
    return recorder.close(is_file=is_file)


def _written_files(usage: Usage, build: Installed, folder: Path) -> Iterator[tuple[str, Output]]:
    """Copy what a command wrote and left behind. Of a file that it added to, that is its part."""
    offsets = {
        os.path.realpath(path): 0 for path in usage.opened_for_update if _changed(path, usage)
    }
    for path in real_files(usage.written):
        if os.path.islink(path) and os.lstat(path).st_ctime_ns >= usage.started_ns:
            offsets[
                os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
            ] = 0
            continue
        offsets[os.path.realpath(path)] = usage.written[path]
        for parent, _, names in os.walk(path):
            offsets |= {os.path.join(parent, name): 0 for name in names}  # A renamed folder.
    for path in sorted(real_files(offsets)):
        if not (name := _name_of(path, build)):
            continue
        if os.path.islink(path):
            yield (
                name,
                _recorded([b"a link to " + os.readlink(os.fsencode(path))], folder, is_file=True),
            )
        elif os.path.isfile(path):
            with open(path, "rb") as stream:
                stream.seek(offsets[path])
                yield name, _recorded(iter(lambda: stream.read(1 << 20), b""), folder, is_file=True)


def _name_of(path: str, build: Installed) -> str | None:
    """A written file's name in every build's run, or None if it is one of hotforge's own."""
    if path.startswith(f"{build.folder}/tree/"):
        return path.replace(f"{build.folder}/tree", "$HOTFORGE_TREE", 1)
    store = build.store
    if path.startswith((f"{build.folder}/", f"{store.root}/")) or cache.RUN_SCRATCH_NAME.search(
        path
    ):
        return None
    return path.removeprefix(f"{build.workload.cwd}/")


def _changed(path: str, usage: Usage) -> bool:
    return os.path.isfile(path) and os.stat(path).st_mtime_ns >= usage.started_ns
