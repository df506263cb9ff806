"""Starts commands through `assets/monitor.c`, and reads its log."""

import os
import platform
import shutil
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from hotforge.core import cache, files, process, shutdown
from hotforge.pgo import assets, c_compiler

SLOWDOWN = 4
"""How many times as long a slowed command takes."""

_SERVER_GRACE_SECONDS = 30
_CLOCK_REALTIME_COARSE = 5
"""The clock that stamps files. The precise one runs up to a tick ahead of it."""


class Sink(Protocol):
    """Gets all that a command prints."""

    def write(self, data: bytes) -> None: ...

    def restart(self) -> None:
        """Forget all, since the command runs again."""


@dataclass
class Usage:
    """What one or more commands used."""

    started_ns: int = field(default_factory=lambda: time.clock_gettime_ns(_CLOCK_REALTIME_COARSE))
    read: set[str] = field(default_factory=set)
    """Paths that were opened or looked for before the commands wrote them, if they did."""
    listed: set[str] = field(default_factory=set)
    written: dict[str, int] = field(default_factory=dict)
    """Each path, with the offset at which the commands' own part of it starts."""
    opened_for_update: set[str] = field(default_factory=set)
    is_traced: bool = True
    """False if there may be paths that the monitor did not see."""
    used_network: bool = False
    peak_memory: int = 0
    """The resident bytes of the largest process."""
    wall_seconds: float = 0
    user_seconds: float = 0
    system_seconds: float = 0
    page_faults: int = 0

    def add(self, records: Sequence[str]) -> None:
        """Add the monitor's records of one command."""
        self.is_traced &= "t" in records and "?" not in records
        self.used_network |= "n" in records
        for letter, text in ((record[:1], record[1:]) for record in records):
            if letter in ("r", "u") and text not in self.written:
                self.read.add(text)
            if letter == "u":
                self.opened_for_update.add(text)
            elif letter == "l":
                self.listed.add(text)
            elif letter == "w":
                self.written[text] = 0
            elif letter == "a":
                size, _, path = text.partition(" ")
                self.written.setdefault(path, int(size))
            elif letter == "m":
                self.peak_memory = max(self.peak_memory, int(text) * 1024)
            elif letter == "c":
                wall, user, system, faults = map(int, text.split())
                self.wall_seconds += wall / 1e6
                self.user_seconds += user / 1e6
                self.system_seconds += system / 1e6
                self.page_faults += faults


class Monitor:
    """Runs commands, and adds up in `usage` what they used."""

    def __init__(self, store: cache.Cache, *, traces: bool = True) -> None:
        self.store, self.traces = store, traces
        self.programs = _compiled(store)
        self.usage = Usage()

    def run(
        self,
        argv: Sequence[str | Path],
        *,
        cwd: Path | None,
        env: Mapping[str, str],
        log: Path | None,
        timeout: float | None = None,
        stdout_copy: Sink | None = None,
        slowed: bool = False,
        stop: threading.Event | None = None,
    ) -> process.Finished:
        """A command that fails because it cannot be traced, as with gdb or sudo, runs untraced."""
        with self.store.scratch() as scratch:
            if slowed:  # From a scratch folder, since LD_PRELOAD cannot hold a path with spaces.
                clocks = shutil.copy(self.programs / "cpu_clocks.so", scratch)
                env = {**env, "LD_PRELOAD": f"{env.get('LD_PRELOAD', '')} {clocks}".strip()}
                timeout = timeout and timeout * SLOWDOWN
            for mode in ("trace", "no-trace") if self.traces else ("no-trace",):
                with tempfile.NamedTemporaryFile(dir=scratch) as output:
                    launcher = [*self.launcher(), output.name, mode]
                    finished = process.run(
                        argv,
                        launcher=[*launcher, "slow" if slowed else "full-speed"],
                        cwd=cwd,
                        env=env,
                        log=log,
                        timeout=timeout,
                        on_stdout=stdout_copy.write if stdout_copy else None,
                        stop=stop,
                        grace=_SERVER_GRACE_SECONDS if stop else shutdown.GRACE_SECONDS,
                    )
                    records = os.fsdecode(output.read()).split("\0")
                if finished.ok or finished.timed_out or "!" not in records:
                    break
                if stdout_copy:
                    stdout_copy.restart()
        self.usage.add(records)
        return finished

    def launcher(self) -> list[str]:
        """The words that start the monitor's program."""
        return [str(self.programs / "monitor")]


def _compiled(store: cache.Cache) -> Path:
    sources = [assets.FOLDER / name for name in ("monitor.c", "cpu_clocks.c", "sampler.c")]

    def fill(folder: Path) -> None:
        for arguments in (
            [str(sources[0]), "-o", "monitor"],
            [str(sources[1]), "-shared", "-fPIC", "-ldl", "-o", "cpu_clocks.so"],
            [str(sources[2]), "-shared", "-fPIC", "-pthread", "-lrt", "-o", "sampler.so"],
        ):
            process.run([c_compiler.of_system(), "-O1", *arguments], cwd=folder).check(
                "compiling hotforge's monitor",
                "install the headers of the C library and of Linux (Debian: apt install libc6-dev)",
            )

    key = cache.key(platform.machine(), platform.libc_ver(), [*map(files.file_digest, sources)])
    return store.entry("monitor", key, fill)
