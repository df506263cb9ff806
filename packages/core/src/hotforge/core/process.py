"""The one place that starts commands."""

import fcntl
import os
import select
import shlex
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from hotforge.core import lifeline, marks, shutdown
from hotforge.core.credentials import without_credentials
from hotforge.core.errors import MAKE_ROOM, CommandError, DiskFullError

KEPT_BYTES = 64 << 20
"""How much of each stream, counted from its end, stays in memory. The log has all of it."""

_FULL_DISK = ("No space left on device", "Disk quota exceeded", "Out of diskspace")
_PIPE_BYTES = 1 << 20
_SHELL = ("/bin/sh", "-c")


@dataclass(frozen=True)
class Finished:
    argv: tuple[str, ...]
    cwd: Path | None
    log: Path | None
    status: int
    """The exit status, or minus the signal's number."""
    timed_out: bool
    stdout: str
    stderr: str
    wall: float
    cpu: float

    @property
    def ok(self) -> bool:
        return self.status == 0 and not self.timed_out

    def check(self, what: str = "a command", fix: str = "") -> "Finished":
        """Raise unless the command succeeded, showing it so that it can be pasted."""
        if self.ok:
            return self
        how = f"timed out after {self.wall:.1f} s" if self.timed_out else ending(self.status)
        lines = [f"{what} {how}:", f"  {pasteable(self.argv, self.cwd)}"]
        tail = _excerpt(self.stdout, 10) + _excerpt(self.stderr, 25)
        lines += [f"  | {line[:400]}" for line in tail]
        if self.log:
            lines.append(f"Log: {self.log}")
        if any(words in self.stderr + self.stdout for words in _FULL_DISK):
            raise DiskFullError("\n".join(lines), MAKE_ROOM)
        raise CommandError("\n".join(lines), fix)


def _excerpt(output: str, count: int) -> list[str]:
    """The last lines, and the first errors before them, which a long traceback would push out."""
    lines = output.splitlines()
    errors = [line for line in lines[:-count] if "error:" in line][:5]
    return [*errors, "...", *lines[-count:]] if errors else lines[-count:]


def ending(status: int) -> str:
    if status >= 0:
        return f"failed with exit status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"


def shell(line: str) -> tuple[str, ...]:
    """The arguments that run a command line. Only for lines that the user wrote."""
    return (*_SHELL, line)


def pasteable(argv: Sequence[str], cwd: Path | None = None) -> str:
    line = argv[2] if tuple(argv[:-1]) == _SHELL else shlex.join(argv)
    return without_credentials(f"cd {shlex.quote(str(cwd))} && {line}" if cwd else line)


def run(
    argv: Sequence[str | os.PathLike[str]],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
    log: Path | None = None,
    grace: float = shutdown.GRACE_SECONDS,
    terminal: bool = False,
    kept_bytes: int = KEPT_BYTES,
    decoding_errors: str = "replace",
    on_stdout: Callable[[bytes], None] | None = None,
    on_stderr: Callable[[bytes], None] | None = None,
    launcher: Sequence[str] = (),
    stop: threading.Event | None = None,
    on_start: Callable[[int], None] | None = None,
) -> Finished:
    """Run a command in its own process group, without input, and leave none of it running.

    With `terminal`, it stays in this process's group if there is a terminal to ask the user on.
    The result has the last `kept_bytes` of each stream, and the two listeners get all.
    A `launcher` goes in front of the command, and is left out of messages.
    Another thread may set `stop`, which ends the command as a timeout does.
    `on_start` gets the id of the new process.
    """
    args = tuple(os.fspath(arg) for arg in argv)
    with ExitStack() as stack:
        sink = None
        if log:
            sink = stack.enter_context(log.open("ab", buffering=0))
            sink.write(os.fsencode(f"$ {pasteable(args, cwd)}\n"))
        out, errors = _Stream(kept_bytes, sink, on_stdout), _Stream(kept_bytes, sink, on_stderr)
        alone = not (terminal and os.isatty(0))
        mark = marks.new() if alone else None
        stack.enter_context(lifeline.holding_mark(mark))
        child = _Child((*launcher, *args), cwd, env, (out, errors), alone, mark)
        try:
            if on_start:
                on_start(child.popen.pid)
            ended = child.follow(timeout, stop)
        finally:
            child.close(grace)
    stdout, stderr = out.text(decoding_errors), errors.text(decoding_errors)
    return Finished(args, cwd, log, child.status, not ended, stdout, stderr, child.wall, child.cpu)


class _Stream:
    """The end of what a command prints. Old chunks are dropped whole, which copies nothing."""

    def __init__(
        self, kept_bytes: int, log: IO[bytes] | None, listener: Callable[[bytes], None] | None
    ) -> None:
        self.kept_bytes, self.log, self.listener = kept_bytes, log, listener
        self.chunks: deque[bytes] = deque()
        self.size = 0

    def add(self, data: bytes) -> None:
        self.chunks.append(data)
        self.size += len(data)
        while self.size - len(self.chunks[0]) >= self.kept_bytes:
            self.size -= len(self.chunks.popleft())
        if self.log:
            self.log.write(os.fsencode(without_credentials(os.fsdecode(data))))
        if self.listener:
            self.listener(data)

    def text(self, errors: str) -> str:
        return b"".join(self.chunks)[-self.kept_bytes :].decode(errors=errors)


def _with_pwd(env: Mapping[str, str] | None, cwd: Path | None) -> Mapping[str, str] | None:
    """Makefiles use $(PWD), which a shell would have set."""
    if not cwd:
        return env
    env = os.environ if env is None else env
    is_right = os.path.realpath(env.get("PWD", "/dev/null")) == os.path.realpath(cwd)
    return env if is_right else {**env, "PWD": os.path.abspath(cwd)}


class _Child:
    """A running command. A thread waits for it, so that its end is timed exactly."""

    def __init__(
        self,
        args: tuple[str, ...],
        cwd: Path | None,
        env: Mapping[str, str] | None,
        output: tuple[_Stream, _Stream],
        alone: bool,
        mark: int | None,
    ) -> None:
        lifeline.prepare()
        self.mark = mark
        self.status, self.wall, self.cpu = -signal.SIGKILL.value, 0.0, 0.0
        self.started = time.perf_counter()
        try:
            with marks.given(mark):
                self.popen = subprocess.Popen(
                    args,
                    cwd=cwd,
                    env=_with_pwd(env, cwd),
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    start_new_session=alone,
                )
        except OSError as error:
            raise CommandError(
                f"cannot start {pasteable(args, cwd)}: {error.strerror}",
                f"check that {error.filename or args[0]} exists and may be run",
            ) from error
        lifeline.hold(self.popen.pid, leads_session=alone)
        self.streams = [each for each in (self.popen.stdout, self.popen.stderr) if each]
        self.output = {pipe.fileno(): kept for pipe, kept in zip(self.streams, output, strict=True)}
        with suppress(OSError):  # With a larger pipe, a command that prints much waits less for us.
            fcntl.fcntl(self.streams[0], fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self.ended, bell = os.pipe()
        self.poll = select.poll()
        for fd in (*self.output, self.ended):
            self.poll.register(fd, select.POLLIN)
        self.waiter = threading.Thread(target=self._wait, args=(bell,), daemon=True)
        self.waiter.start()

    def _wait(self, bell: int) -> None:
        try:
            _, status, usage = os.wait4(self.popen.pid, 0)
            self.wall = time.perf_counter() - self.started
            self.cpu = usage.ru_utime + usage.ru_stime
            self.popen.returncode = self.status = os.waitstatus_to_exitcode(status)
        finally:
            os.close(bell)

    def follow(self, timeout: float | None, stop: threading.Event | None) -> bool:
        """Collect output until the command ends (True) or its time does (False)."""
        while timeout is None or time.perf_counter() - self.started < timeout:
            if stop and stop.is_set():
                break
            if self.ended in self._read(50):
                self.waiter.join()
                return True
        return False

    def _read(self, milliseconds: int) -> list[int]:
        ready = [fd for fd, _ in self.poll.poll(milliseconds)]
        for fd in ready:
            if fd != self.ended and (data := os.read(fd, _PIPE_BYTES)):
                self.output[fd].add(data)
            else:
                self.poll.unregister(fd)
        return ready

    def close(self, grace: float) -> None:
        try:
            detached = marks.bearers(self.mark)
            if detached or self.waiter.is_alive() or shutdown.group_exists(self.popen.pid):
                shutdown.stop(self.popen.pid, grace, self.mark)
                self.waiter.join(shutdown.GRACE_SECONDS)
            # One read empties a pipe. Waiting for its end would hang on a daemon that holds it.
            self._read(0)
        finally:
            lifeline.release(self.popen.pid)
            os.close(self.ended)
            for stream in self.streams:
                stream.close()
