"""A warm process that forks a runner for each job, and holds the job to its limits."""

import gc
import importlib
import os
import select
import signal
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from hotforge.core import lifeline, shutdown
from hotforge.jobtree import memory_usage
from hotforge.jobtree.pickling import Codec
from hotforge.jobtree.protocol import Channel, Note, Order, Outcome, Problem, Setup, size
from hotforge.jobtree.runner import Report, Runner

_GRACE_SECONDS = 1.0
_FIRST_POLL, _MAX_POLL = 0.02, 0.25


class Cancelled(Exception):
    """The leader is gone or wants this worker to stop. The job has not failed."""


class _Child:
    def __init__(self, setup: Setup, codec: Codec, private: Sequence[int]) -> None:
        self.channel, theirs = Channel.pair()
        self.output, writer = os.pipe()
        self.pid = os.fork()
        if not self.pid:
            try:
                os.setsid()
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
                for fd in (1, 2):
                    os.dup2(writer, fd)
                for fd in (self.channel.reader, self.channel.writer, self.output, writer, *private):
                    os.close(fd)
                Runner(theirs, setup, codec).serve()
            finally:
                os._exit(70)
        theirs.close()
        os.close(writer)
        os.set_blocking(self.output, False)
        lifeline.hold(self.pid)

    def has_ended(self) -> bool:
        return bool(os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT))

    def reap(self, *, force: bool) -> tuple[int, float, int]:
        """Stop its remaining processes. Return its status, CPU time and peak memory."""
        if force:
            shutdown.stop(self.pid, _GRACE_SECONDS)
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
        _, status, usage = os.wait4(self.pid, 0)
        if shutdown.group_exists(self.pid):
            shutdown.stop(self.pid, _GRACE_SECONDS)
        lifeline.release(self.pid)
        return os.waitstatus_to_exitcode(status), usage[0] + usage[1], usage.ru_maxrss * 1024

    def close(self) -> None:
        self.channel.close()
        os.close(self.output)


class _Log:
    """A job's output. Most jobs print nothing, and get no file."""

    def __init__(self, setup: Setup, order: Order) -> None:
        self.store, self.name = setup.store, f"logs/{order.job}-{order.attempt}.log"
        self.max_bytes = setup.logs.max_bytes
        self.fd: int | None = None

    def copy(self, source: int) -> bool:
        """Copy what `source` has to the log. Return False at the end of the source."""
        try:
            data = os.read(source, 1 << 20)
        except BlockingIOError:
            return True
        with suppress(OSError):  # A full disk costs the log, not the job.
            if data and self.fd is None:
                flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
                self.fd = os.open(os.path.join(self.store, self.name), flags, 0o600)
            if self.fd is not None:
                os.write(self.fd, data)
        return bool(data)

    def close(self) -> str | None:
        if self.fd is None:
            return None
        os.close(self.fd)
        if self.max_bytes is not None:
            with suppress(OSError):
                _keep_end(os.path.join(self.store, self.name), self.max_bytes)
        return self.name


def _keep_end(path: str, count: int) -> None:
    if os.path.getsize(path) > count:
        with open(path, "r+b") as stream:
            stream.seek(-count, os.SEEK_END)
            end = stream.read()
            stream.seek(0)
            stream.write(end)
            stream.truncate()


class Supervisor:
    def __init__(
        self,
        setup: Setup,
        *,
        leader: Channel | None = None,
        cancelled: Callable[[], bool] = lambda: False,
    ) -> None:
        """`leader` gets notes at once, and its end cancels the job."""
        self.setup, self.leader, self.cancelled = setup, leader, cancelled
        self.codec = Codec(setup.definitions)
        self.child: _Child | None = None
        self.warm = False
        self.temp = os.path.abspath(os.environ.get("TMPDIR") or "/tmp")
        sys.path[:] = dict.fromkeys([*setup.path, *sys.path])
        sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
        lifeline.prepare()
        gc.freeze()

    def execute(self, order: Order) -> Outcome:
        if self.child and self.child.has_ended():
            self.close()
        if not self.child:
            private = (self.leader.reader, self.leader.writer) if self.leader else ()
            self.child = _Child(self.setup, self.codec, private)
        child, local = self.child, f"{self.temp}/hotforge-job-{os.urandom(8).hex()}"
        log, started = _Log(self.setup, order), time.monotonic()
        messages: list[str] = []
        ending = None
        try:
            with suppress(BrokenPipeError):
                child.channel.send((order, local))
            ending = self._watch(child, order, log, messages)
        finally:
            reported = ending.outcome if isinstance(ending, Report) else None
            if reported and not reported.problem and self.setup.reuse:
                log.copy(child.output)
            else:
                status, cpu, peak = child.reap(force=self.setup.reuse or not reported)
                log.copy(child.output)
                child.close()
                self.child = None
            log_name = log.close()
            _remove(local)
        if isinstance(ending, Report) and not self.child:  # A reused runner needs no new fork.
            self._warm_up(ending.imported)
        outcome = reported or Outcome(
            order.job,
            order.attempt,
            problem=ending if isinstance(ending, Problem) else _died(status),
            wall=time.monotonic() - started,
            cpu=cpu,
            peak=peak,
        )
        return outcome._replace(messages=messages, log=log_name)

    def _watch(
        self, child: _Child, order: Order, log: _Log, messages: list[str]
    ) -> Report | Problem | None:
        """Wait for the job's report or a broken limit. Return None if the runner died."""
        poll = select.poll()
        for fd in (child.channel.reader, child.output):
            poll.register(fd, select.POLLIN)
        if self.leader:
            poll.register(self.leader.reader, select.POLLIN)
        started, pause, ended = time.monotonic(), _FIRST_POLL, False
        next_poll = started + pause
        while True:
            ready = dict(poll.poll(0 if ended else max(next_poll - time.monotonic(), 0) * 1000))
            if self.leader and self.leader.reader in ready:
                raise Cancelled
            if child.output in ready and not log.copy(child.output):
                poll.unregister(child.output)
            if child.channel.reader in ready:
                if not isinstance(item := child.channel.receive(), Note):
                    return item if isinstance(item, Report) else None
                if item.is_message:
                    messages.append(item.text)
                if self.leader:
                    self.leader.send(item)
            elif ended:  # A process that it forked holds the pipe open.
                return None
            if (now := time.monotonic()) >= next_poll:
                if self.cancelled():
                    raise Cancelled
                if problem := _over_limit(child.pid, order, now - started):
                    return problem
                pause = min(pause * 1.2, _MAX_POLL)
                next_poll, ended = now + pause, child.has_ended()

    def _warm_up(self, imported: Sequence[str] | None) -> None:
        """Load what a job has shown to be loadable, so that later forks start with it."""
        if imported is None or (self.warm and not imported):
            return
        self.warm = True
        with suppress(Exception):
            os.chdir(self.setup.cwd)
            self.codec.load_definitions()
        for name in imported:
            with suppress(Exception):
                importlib.import_module(name)
        sys.stdout.flush()
        gc.freeze()

    def close(self) -> None:
        if self.child:
            self.child.close()
            self.child.reap(force=True)
            self.child = None


def _over_limit(pid: int, order: Order, elapsed: float) -> Problem | None:
    needs = order.needs
    if needs.time and elapsed > needs.time:
        return Problem("time", f"killed for time: it ran past its limit of {needs.time:g} s")
    if (
        needs.memory
        and needs.memory_is_limit
        and (used := memory_usage.usage_above(pid, needs.memory))
    ):
        limit = size(needs.memory)
        return Problem("memory", f"killed for memory: it took {size(used)}, and asked for {limit}")
    return None


def _died(status: int) -> Problem:
    if status == -signal.SIGKILL:
        return Problem("memory", "killed by SIGKILL, which the kernel sends when memory runs out")
    if status < 0:
        return Problem("error", f"killed by signal {-status} ({signal.strsignal(-status)})")
    return Problem("error", f"its process exited with status {status} before the job returned")


def _remove(folder: str) -> None:
    if os.path.lexists(folder):
        from pathlib import Path

        from hotforge.core import files

        with suppress(OSError):
            files.remove_tree(Path(folder))
