"""Reads the built-in recorder's files, whether their processes ended, were killed or still run."""

import marshal
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from hotforge.core.errors import HotforgeError
from hotforge.scorep import spool

_BLOCK = 8192 * 8
"""In bytes, as in native/stream.h."""
_WORD = struct.Struct("Q")
_THREE_WORDS = struct.Struct("3Q")


@dataclass
class Process:
    folder: Path
    rank: int
    host: str
    pid: int
    epoch: int
    """The wall clock less the monotonic one, in nanoseconds."""
    role: str
    first_reading: tuple[int, int]
    """Ticks, and the monotonic time at that moment."""
    last_reading: tuple[int, int]
    name: str = ""
    is_whole: bool = False
    definitions: dict[int, tuple[int, str, str, int]] = field(default_factory=dict)
    """The kind, name, file and line, by id."""
    thread_names: dict[int, str] = field(default_factory=dict)

    @property
    def label(self) -> str:
        if self.role == spool.MAIN:
            return f"Rank {self.rank}"
        name = self.name if self.name not in ("", "MainProcess") else "Child"
        return f"{name} (rank {self.rank}, pid {self.pid})"

    def threads(self) -> list[int]:
        stems = {path.stem for path in self.folder.iterdir()}
        return sorted(int(stem) for stem in stems if stem.isdecimal())

    def dropped(self) -> list[str]:
        ids = _WORD.iter_unpack(b"".join(blocks(self.folder / "dropped")))
        return [self.definitions[number][1] for (number,) in ids if number in self.definitions]


def blocks(stream: Path) -> Iterator[bytes]:
    """Yield a stream's bytes: those of its file, and those that only reached its tail."""
    tail_path, path = stream.with_suffix(".tail"), stream.with_suffix(".events")
    try:
        tail = (
            tail_path.read_bytes()
        )  # First, since a live process moves words from it to the file.
    except FileNotFoundError:
        tail = b""
    length = _WORD.unpack_from(tail)[0] * _WORD.size if len(tail) == _WORD.size + _BLOCK else 0
    written = path.stat().st_size if path.exists() else 0
    written -= written % _WORD.size
    start_of_tail = (length - 1) // _BLOCK * _BLOCK
    uses_tail = length > 0 and start_of_tail <= written < length
    if remaining := start_of_tail if uses_tail else written:
        with path.open("rb") as file:
            while block := file.read(min(remaining, _BLOCK)):
                remaining -= len(block)
                yield block
    if uses_tail:
        yield tail[_WORD.size : _WORD.size + length - start_of_tail]


def _records(stream: Path) -> Iterator[tuple[tuple[int, int], tuple]]:  # type: ignore[type-arg]
    data, offset = b"".join(blocks(stream)), 0
    while offset + _THREE_WORDS.size <= len(data):
        ticks, nanoseconds, size = _THREE_WORDS.unpack_from(data, offset)
        offset += _THREE_WORDS.size
        if offset + size > len(data):
            return
        yield (ticks, nanoseconds), marshal.loads(data[offset : offset + size])
        offset += size + -size % _WORD.size


def _process(folder: Path) -> Process | None:
    ended_path, process = folder / "ended", None
    ended = ended_path.read_bytes() if ended_path.exists() else b""
    for reading, (kind, *values) in _records(folder / "metadata"):
        if process is None:
            if values[0] > spool.VERSION:
                raise HotforgeError(f"{folder} is of version {values[0]}", "upgrade hotforge")
            _, host, pid, epoch, role = values
            process = Process(
                folder, int(folder.parent.name), host, pid, epoch, role, reading, reading
            )
        elif kind == spool.DEFINITION:
            number, definition_kind, name, file, line = values
            process.definitions[number] = definition_kind, name, file, line
        elif kind == spool.THREAD_NAME:
            process.thread_names[values[0]] = values[1]
        elif kind == spool.PROCESS_NAME:
            process.name = values[0]
        process.last_reading = reading
    if process and len(ended) == _THREE_WORDS.size:
        ticks, nanoseconds, error = _THREE_WORDS.unpack(ended)
        process.last_reading = ticks, nanoseconds
        process.is_whole = error == 0
    return process


def processes(top: Path) -> list[Process]:
    """Return the program's processes, by rank and then in the order in which they started."""
    found = []
    for folder in top.glob("[0-9]*/[0-9]*-[0-9]*/"):
        try:
            process = _process(folder)
        except (ValueError, EOFError, TypeError, LookupError) as error:
            raise HotforgeError(f"cannot read {folder}: {error!r}", "measure again") from None
        if process and process.role != spool.HELPER:
            found.append(process)
    return sorted(found, key=lambda process: (process.rank, process.first_reading))


def unfollowed(top: Path) -> list[str]:
    """Return the reasons why child processes could not be measured."""
    notes = top.glob(f"[0-9]*/{spool.UNFOLLOWED}*")
    return sorted({note.read_text(errors="replace") for note in notes})
