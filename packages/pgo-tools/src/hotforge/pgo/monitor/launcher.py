"""Starts commands through the program in `assets/monitor`, and reads its log."""

import os
import platform
import shutil
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, NamedTuple, Protocol

from hotforge.core import MissingError, cache, files, process, shutdown
from hotforge.pgo import assets, c_compiler

SLOWDOWN = 4
"""How many times as long a slowed command takes."""

_LEARNT = {"r": "content", "u": "content", "x": "content", "s": "status", "e": "attributes"}
_LEARNT |= {"p": "presence"}
_SEMAPHORES = "/dev/shm/sem."
"""A command that makes a named semaphore, as Python's compileall does, installs nothing there."""
_SERVICES = ("/run/nscd/", "/var/run/nscd/", "/run/systemd/", "/var/lib/sss/", "/dev/log")
"""The sockets through which the C library looks up users and writes to the system's log."""
_PROGRAMS = {
    "monitor": ("monitor/*.[ch]", []),
    "cpu_clocks.so": ("cpu_clocks.c", ["-shared", "-fPIC", "-ldl"]),
    "sampler.so": ("sampler.c", ["-shared", "-fPIC", "-pthread", "-lrt"]),
}
"""Each one's sources among the assets, and its flags."""
_CLOCK_REALTIME_COARSE = 5
"""The clock that stamps files. The precise one runs up to a tick ahead of it."""


class Sink(Protocol):
    """Gets all that a command prints."""

    def write(self, data: bytes) -> None: ...

    def restart(self) -> None:
        """Forget all, since the command runs again."""


class Stream(NamedTuple):
    """What one process sent to /dev/null, or what went into one pipe or socket."""

    kind: str
    program: str
    data: bytearray


@dataclass
class Usage:
    """What one or more commands used."""

    started_ns: int = field(default_factory=lambda: time.clock_gettime_ns(_CLOCK_REALTIME_COARSE))
    read: dict[str, set[str]] = field(default_factory=dict)
    """Each path that was used before the commands wrote it, with what they learnt about it.

    That is any of "content", "status", "attributes" and "presence".
    """
    listed: set[str] = field(default_factory=set)
    written: dict[str, int] = field(default_factory=dict)
    """Each path, with the offset at which the commands' own part of it starts."""
    opened_for_update: set[str] = field(default_factory=set)
    loaded: set[str] = field(default_factory=set)
    """The programs and libraries that ran."""
    refused: set[str] = field(default_factory=set)
    """The paths that a confined command was kept from changing."""
    streams: list[Stream] = field(default_factory=list)
    cut_streams: set[str] = field(default_factory=set)
    """The kinds of stream that were too long to be copied whole."""
    is_traced: bool = True
    """False if there may be paths that the monitor did not see."""
    used_network: bool = False
    has_threads: bool = False
    peak_memory: int = 0
    """The resident bytes of the largest process."""
    idle_seconds: float = 0
    user_seconds: float = 0
    system_seconds: float = 0
    page_faults: int = 0

    def add(self, records: Sequence[str]) -> None:
        """Add the monitor's records of one command."""
        self.is_traced &= "t" in records and "?" not in records
        self.used_network |= "n" in records and "o" not in records
        self.has_threads |= "T" in records
        sets = {"u": self.opened_for_update, "l": self.listed, "x": self.loaded}
        sets |= {"d": self.refused, "F": self.cut_streams}
        for letter, text in ((record[:1], record[1:]) for record in records):
            if letter in _LEARNT and text not in self.written:
                self.read.setdefault(text, set()).add(_LEARNT[letter])
            if letter == "d" and text.startswith(_SEMAPHORES):
                continue
            if letter in sets:
                sets[letter].add(text)
            elif letter == "w":
                self.written[text] = 0
            elif letter == "a":
                size, _, path = text.partition(" ")
                self.written.setdefault(path, int(size))
            elif letter == "S":  # A server behind a Unix socket is as unknown as a remote one.
                self.used_network |= text not in self.written and not text.startswith(_SERVICES)
            elif letter == "m":
                self.peak_memory = max(self.peak_memory, int(text) * 1024)
            elif letter == "c":
                idle, user, system, faults = map(int, text.split())
                self.idle_seconds += idle / 1e6
                self.user_seconds += user / 1e6
                self.system_seconds += system / 1e6
                self.page_faults += faults

    def merge(self, later: "Usage") -> None:
        """Add the paths that other commands used, which may have run in an earlier build."""
        for path, learnt in later.read.items():
            if path not in self.written:
                self.read.setdefault(path, set()).update(learnt)
        self.written = later.written | self.written
        self.listed |= later.listed
        self.opened_for_update |= later.opened_for_update
        self.started_ns = min(self.started_ns, later.started_ns)
        self.is_traced &= later.is_traced
        self.used_network |= later.used_network

    def renamed(self, old: str, new: str) -> "Usage":
        """With a folder's name replaced in the paths that were read and written."""
        return replace(
            self,
            read={path.replace(old, new): each for path, each in self.read.items()},
            written={path.replace(old, new): each for path, each in self.written.items()},
        )

    def add_streams(self, pieces: bytes) -> None:
        """Add what `streams.c` copied during one command, in the order in which each began."""
        found, offset = dict[tuple[str, str], Stream](), 0
        while (end := pieces.find(b"\0", offset)) >= 0:
            kind, number, size, program = os.fsdecode(pieces[offset:end]).split(" ", 3)
            offset = end + 1 + int(size)
            stream = found.setdefault((kind, number), Stream(kind, program, bytearray()))
            stream.data.extend(pieces[end + 1 : offset])
        self.streams += found.values()


class Monitor:
    """Runs commands, and adds up in `usage` what they used."""

    options: ClassVar[tuple[str, ...]] = ()

    def __init__(self, store: cache.Cache, *, traces: bool = True) -> None:
        self.store, self.traces = store, traces
        self.program = compiled(store, "monitor")
        self.usage = Usage()

    def run(
        self,
        argv: Sequence[str | Path],
        *,
        cwd: Path | None,
        env: Mapping[str, str],
        log: Path | None,
        timeout: float | None = None,
        options: Sequence[str] = (),
        copies: tuple[Sink, Sink] | None = None,
        stop: threading.Event | None = None,
        grace: float = shutdown.GRACE_SECONDS,
        on_start: Callable[[int], None] | None = None,
    ) -> process.Finished:
        """`options` are those in `main.c`. `copies` get stdout and stderr, and ask for the streams.

        A command that fails because it cannot be traced, as with gdb or sudo, runs again untraced.
        """
        with self.store.scratch() as scratch:
            records, streams = scratch / "records", scratch / "streams"
            if "slow" in options:  # From there, since LD_PRELOAD cannot hold a path with spaces.
                clocks = shutil.copy(compiled(self.store, "cpu_clocks.so"), scratch)
                env = {**env, "LD_PRELOAD": f"{env.get('LD_PRELOAD', '')} {clocks}".strip()}
                timeout = timeout and timeout * SLOWDOWN
            traced = ["trace", f"streams={streams}"] if copies else ["trace"]
            for tracing in (traced, []) if self.traces else ([],):
                records.write_bytes(b"")
                streams.write_bytes(b"")
                finished = process.run(
                    argv,
                    launcher=[
                        *self.launcher(),
                        str(records),
                        *tracing,
                        *options,
                        *self.options,
                        "--",
                    ],
                    cwd=cwd,
                    env=env,
                    log=log,
                    timeout=timeout,
                    on_stdout=copies[0].write if copies else None,
                    on_stderr=copies[1].write if copies else None,
                    stop=stop,
                    grace=grace,
                    on_start=on_start,
                )
                found = os.fsdecode(records.read_bytes()).split("\0")
                if finished.ok or finished.timed_out or "!" not in found:
                    break
                for sink in copies or ():
                    sink.restart()
            self.usage.add_streams(streams.read_bytes())
        if "f" in found:
            raise MissingError(
                f"this machine allows neither ptrace nor Landlock, so {argv[0]} cannot be kept "
                "from writing outside the build's folder",
                "allow one of them, or give --build a command that installs into $PREFIX",
            )
        self.usage.add(found)
        return finished

    def launcher(self) -> list[str]:
        """The words that start the monitor's program."""
        return [str(self.program)]


def compiled(store: cache.Cache, name: str) -> Path:
    """One of `_PROGRAMS`. They spend their time in the kernel, so optimising would only delay."""
    pattern, flags = _PROGRAMS[name]
    sources = sorted(assets.FOLDER.glob(pattern))

    def fill(folder: Path) -> None:
        units = [each for each in sources if each.suffix == ".c"]
        process.run([c_compiler.of_system(), *units, *flags, "-o", name], cwd=folder).check(
            "compiling hotforge's monitor",
            "install the headers of the C library and of Linux (Debian: apt install libc6-dev)",
        )

    key = cache.key(platform.machine(), platform.libc_ver(), [*map(files.file_digest, sources)])
    return store.entry("monitor", key, fill) / name
