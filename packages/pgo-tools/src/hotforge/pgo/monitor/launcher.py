"""Starts commands through the program in `assets/monitor`, and reads its log."""

import functools
import os
import platform
import re
import shutil
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, NamedTuple, Protocol

from hotforge.core import HotforgeError, MissingError, cache, files, process, shutdown
from hotforge.pgo import assets, c_compiler, parallel
from hotforge.pgo.monitor.view import Mount, View

SLOWDOWN = 4
"""How many times as long a slowed command takes."""

_SEMAPHORES = "/dev/shm/sem."
"""A command that makes a named semaphore, as Python's compileall does, installs nothing there."""
_PROGRAMS = {
    "monitor": ("monitor/*.[ch]", []),
    "cpu_clocks.so": ("cpu_clocks.c", ["-shared", "-fPIC", "-ldl"]),
    "sampler.so": (
        "sampler.c",
        ["-shared", "-fPIC", "-pthread", "-lrt", "-static-libgcc", "-Wl,-z,now,--wrap=abort"],
    ),
}
"""Each one's sources among the assets, and its flags."""
_CLOCK_REALTIME_COARSE = 5
"""The clock that stamps files. The precise one runs up to a tick ahead of it."""


class UnconfinedError(MissingError):
    """The kernel offers no way to keep a command from writing outside a folder."""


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
    opened: set[str] = field(default_factory=set)
    """The files that they read or ran."""
    sought: set[str] = field(default_factory=set)
    """The paths that they only looked at."""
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
    has_threads: bool = False
    peak_memory: int = 0
    """The resident bytes of the largest process."""
    idle_seconds: float = 0
    user_seconds: float = 0
    system_seconds: float = 0
    page_faults: int = 0

    def add(self, records: Sequence[str], view: View) -> None:
        """Add the monitor's records of one command."""
        self.is_traced &= "t" in records and "?" not in records
        self.has_threads |= "T" in records
        paths = {"r": self.opened, "s": self.sought, "u": self.opened_for_update, "x": self.loaded}
        for letter, text in ((record[:1], record[1:]) for record in records):
            if letter in paths:
                paths[letter].add(view.real(text))
            elif letter == "d" and not text.startswith(_SEMAPHORES):
                self.refused.add(text)
            elif letter == "F":
                self.cut_streams.add(text)
            elif letter == "w":
                self.written[view.real(text)] = 0
            elif letter == "a":
                size, _, path = text.partition(" ")
                self.written.setdefault(view.real(path), int(size))
            elif letter == "m":
                self.peak_memory = max(self.peak_memory, int(text) * 1024)
            elif letter == "c":
                idle, user, system, faults = map(int, text.split())
                self.idle_seconds += idle / 1e6
                self.user_seconds += user / 1e6
                self.system_seconds += system / 1e6
                self.page_faults += faults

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

    def __init__(
        self, store: cache.Cache, view: View | None = None, *, traces: bool = True
    ) -> None:
        self.store, self.view, self.traces = store, view or View(), traces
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
        keeps_all: bool = False,
    ) -> process.Finished:
        """`options` are those in `main.c`. `copies` get stdout and stderr, and ask for the streams.

        A command that fails because it is traced, as gdb and sudo do, runs again untraced.
        `cwd` is where the folder lies for hotforge. With `keeps_all`, the result has the whole
        output, also the bytes in file names that are not UTF-8.
        """
        options = [*options, *self.view.options()]
        if cwd and self.view.mounts:
            options += ["folder", self.view.seen(cwd)]
        with self.store.scratch() as scratch:
            records, streams = scratch / "records", scratch / "streams"
            if "slow" in options:  # From there, since LD_PRELOAD cannot hold a path with spaces.
                clocks = shutil.copy(compiled(self.store, "cpu_clocks.so"), scratch)
                env = {**env, "LD_PRELOAD": f"{env.get('LD_PRELOAD', '')} {clocks}".strip()}
                timeout = timeout and timeout * SLOWDOWN
            traced = ["trace"] * self.traces + ["streams", str(streams)] * bool(copies)
            for tracing in (traced, ["untraced"]):
                records.write_bytes(b"")
                streams.write_bytes(b"")
                finished = process.run(
                    self.command(argv),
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
                    stop=stop or parallel.interrupted.get(),
                    grace=grace,
                    on_start=on_start,
                    kept_bytes=1 << 30 if keeps_all else process.KEPT_BYTES,
                    decoding_errors="surrogateescape" if keeps_all else "replace",
                )
                found = os.fsdecode(records.read_bytes()).split("\0")
                if finished.ok or finished.timed_out or "!" not in found:
                    break
                for sink in copies or ():
                    sink.restart()
            self.usage.add_streams(streams.read_bytes())
        if (event := parallel.interrupted.get()) and event.is_set():
            raise KeyboardInterrupt
        if "f" in found:
            raise UnconfinedError(
                f"this machine allows neither ptrace nor Landlock, so {argv[0]} cannot be kept "
                "from writing outside the build's folder",
                "allow one of them, or give --build a command that installs into $PREFIX",
            )
        if problem := next((each[1:] for each in found if each.startswith("J")), None):
            raise HotforgeError(
                f"cannot record the build: {problem}", f"make room in {self.store.root}"
            )
        self.usage.add(found, self.view)
        return finished

    def command(self, argv: Sequence[str | Path]) -> Sequence[str | Path]:
        """What the monitor's program starts."""
        return argv

    def launcher(self) -> list[str]:
        """The words that start the monitor's program."""
        return [str(self.program)]


@functools.cache
def can_mount(store: cache.Cache) -> bool:
    """Whether this machine allows the namespace that a `View` needs."""
    with store.scratch() as folder:
        monitor = Monitor(store, View([Mount(folder, folder, is_writable=False)]), traces=False)
        return monitor.run(["true"], cwd=None, env=os.environ, log=None).ok


@functools.cache
def can_trace(store: cache.Cache) -> bool:
    (monitor := Monitor(store)).run(["true"], cwd=None, env=os.environ, log=None)
    return monitor.usage.is_traced


def with_private_home(env: Mapping[str, str], folder: Path) -> dict[str, str]:
    """For confined commands: a home and a temporary folder in `folder`. Tools are still found."""
    home, own = Path.home(), {"HOME": folder / "home", "TMPDIR": folder / "tmp"}
    for path in own.values():
        path.mkdir(exist_ok=True)
    tools = {"CARGO_HOME": ".cargo", "RUSTUP_HOME": ".rustup", "PYTHONUSERBASE": ".local"}
    return {
        **{name: str(home / place) for name, place in tools.items() if (home / place).is_dir()},
        **{name: value for name, value in env.items() if not re.fullmatch(r"XDG_\w+_HOME", name)},
        **{name: str(path) for name, path in own.items()},
        "CCACHE_DISABLE": "1",
    }


def confined_to(folder: Path, view: View) -> list[str]:
    """The options that let commands change only that folder, and what the view shows of it."""
    shown = (each.seen for each in view.mounts if each.real.is_relative_to(folder))
    return [word for each in (folder, *shown) for word in ("confine", str(each))]


def compiled(store: cache.Cache, name: str) -> Path:
    """One of `_PROGRAMS`. They spend their time in the kernel, so optimising would only delay."""
    pattern, flags = _PROGRAMS[name]
    sources = sorted(assets.FOLDER.glob(pattern))

    def fill(folder: Path) -> None:
        # As one unit, the parts read the system's headers once.
        first, *others = (each for each in sources if each.suffix == ".c")
        unit = [*(word for each in others for word in ("-include", each)), first]
        process.run([c_compiler.of_system(), *unit, *flags, "-o", name], cwd=folder).check(
            "compiling hotforge's monitor",
            "install the headers of the C library and of Linux (Debian: apt install libc6-dev)",
        )

    key = cache.key(platform.machine(), platform.libc_ver(), [*map(files.file_digest, sources)])
    return store.entry("monitor", key, fill) / name
