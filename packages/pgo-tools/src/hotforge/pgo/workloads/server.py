"""A server that runs for as long as the user's commands are its clients."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from hotforge.core import HotforgeError, process, shutdown
from hotforge.pgo.monitor.launcher import Monitor, Sink

_MAX_START_SECONDS, _MAX_STOP_SECONDS = 120, 30
_STAY = "make --serve run the server in the foreground, until it gets SIGTERM"


@dataclass(frozen=True)
class Server:
    command: str
    ready: str
    """A command that passes once the server answers."""

    @contextmanager
    def running(
        self,
        cwd: Path,
        env: Mapping[str, str],
        monitor: Monitor,
        timeout: float,
        options: Sequence[str] = (),
        copies: tuple[Sink, Sink] | None = None,
    ) -> Iterator[Callable[[], float]]:
        """Start it under the monitor, wait until it is ready, and at the end stop it.

        Gives a clock that tells the processor time which the server has used so far.
        """
        patience, grace = min(timeout, _MAX_START_SECONDS), min(timeout, _MAX_STOP_SECONDS)

        def poll() -> process.Finished:
            return process.run(process.shell(self.ready), cwd=cwd, env=env, timeout=patience)

        if poll().ok:
            raise HotforgeError(
                f"--ready passes before the server has started:\n  {self.ready}",
                "stop the other server that answers there, or make --ready ask the server itself",
            )
        stop, log = threading.Event(), monitor.store.new_log("server")
        # With a trap the shell outlives SIGTERM, and so collects what the server has cost.
        argv = process.shell(f"trap : TERM; {self.command}")
        started: list[int] = []  # The server may answer before the thread has added its id.
        with ThreadPoolExecutor(1) as thread:
            run = thread.submit(
                monitor.run,
                argv,
                cwd=cwd,
                env=env,
                log=log,
                options=options,
                copies=copies,
                stop=stop,
                grace=grace,
                on_start=started.append,
            )
            try:
                deadline = time.monotonic() + patience
                while not (polled := poll()).ok or not started:
                    if run.done():
                        run.result().check("the server", _STAY)
                        raise HotforgeError(
                            f"the server ended before it was ready\nLog: {log}", _STAY
                        )
                    if time.monotonic() > deadline:
                        what = f"after {patience:.0f} s of the server (log: {log}), --ready"
                        polled.check(what, "make it pass once the server answers")
                    time.sleep(0.02)
                yield lambda: _processor_seconds(started[-1])
            finally:
                stop.set()
            if not (ended := run.result()).timed_out:  # A client may have told it to shut down.
                ended.check("the server", _STAY)
            elif ended.status == -signal.SIGKILL:
                raise HotforgeError(
                    f"the server did not end within {grace:.0f} s of SIGTERM, and was killed, "
                    f"which would lose its counts\nLog: {log}",
                    "make --serve end on SIGTERM, or let the last command tell it to shut down",
                )


def _processor_seconds(leader: int) -> float:
    """Of a process and its descendants, and of all ended ones that any of them has waited for."""
    seconds = 0.0
    for pid in shutdown.family(leader):
        with suppress(OSError):  # It has ended meanwhile.
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            of_children = (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
            clock = ~pid << 3 | 2  # What clock_getcpuclockid gives, which Python lacks.
            seconds += time.clock_gettime(clock) + of_children
    return seconds
