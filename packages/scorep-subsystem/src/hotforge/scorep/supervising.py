"""Runs the launcher as a child process, for a caller that reports on the run afterwards."""

import marshal
import os
import signal
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hotforge.core import HotforgeError
from hotforge.scorep import launcher

_FORWARDED = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2}


@dataclass(frozen=True)
class Finished:
    out: Path
    sink: str
    status: int
    """The program's exit status, or 128 plus the signal that ended it."""


def run(arguments: Sequence[str]) -> Finished:
    """Measure a program, whose standard output goes to standard error.

    It stays in this process group, so that it keeps the terminal. Raises `HotforgeError` if the
    measurement could not start.
    """
    reading, writing = os.pipe()
    os.set_inheritable(writing, True)
    awaited = _FORWARDED | {signal.SIGCHLD}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    try:
        pid = os.posix_spawn(
            sys.executable,
            [sys.executable, "-m", "hotforge.scorep", *arguments],
            os.environ | {launcher.START_REPORT: str(writing)},
            file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)],
            setsigmask=mask,
        )
        os.close(writing)
        while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
            # With a timeout, since another thread may be the one that gets SIGCHLD.
            received = signal.sigtimedwait(awaited, 0.2)
            # What the terminal sends has no sender, and has reached the program already.
            if received and received.si_signo in _FORWARDED and received.si_pid:
                os.kill(pid, received.si_signo)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    status = os.waitstatus_to_exitcode(ended[1])
    status = 128 - status if status < 0 else status
    with open(reading, "rb") as stream:
        report = stream.read()
    unknown = {"cause": "the measurement did not start", "fix": "see above", "status": status or 1}
    start: dict[str, Any] = marshal.loads(report) if report else unknown
    if "cause" in start:
        error = HotforgeError(start["cause"], start["fix"])
        error.exit_status = start["status"]
        raise error
    return Finished(Path(start["out"]), start["sink"], status)
