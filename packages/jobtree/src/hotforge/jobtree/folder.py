"""A store's folder, and the locks that give it one leader and no stray workers."""

import fcntl
import json
import logging
import os
import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from hotforge.core.errors import MissingError, UsageError
from hotforge.jobtree.protocol import LEADER_FILE

_NETWORK = ("nfs", "cifs", "smb", "lustre", "gpfs", "beegfs", "ceph", "fuse", "panfs", "9p", "weka")

_log = logging.getLogger(__name__)
_held: set[int] = set()


def _forget_locks() -> None:
    """Close the locks in a forked process, which could otherwise block later leaders."""
    while _held:
        os.close(_held.pop())


os.register_at_fork(after_in_child=_forget_locks)


class Folder:
    def __init__(self, path: "str | os.PathLike[str]", *, create: bool = False) -> None:
        self.path = os.path.abspath(os.path.expanduser(path))
        self.database = f"{self.path}/jobs.sqlite"
        if create and not os.path.lexists(self.path):
            os.makedirs(self.path, 0o700, exist_ok=True)
        if not os.path.exists(self.path):
            raise UsageError(f"there is no job store {self.path}", "give the folder of a run")
        names = os.listdir(self.path) if os.path.isdir(self.path) else [self.path]
        if LEADER_FILE not in names and (names or not create):
            fix = "give a new or empty folder" if create else "give the folder of a run"
            raise UsageError(f"{self.path} is not a job store, and was left alone", fix)
        if os.stat(self.path).st_uid != os.geteuid():
            raise UsageError(
                f"the job store {self.path} belongs to another user, and opening it runs its code",
                "use a folder of your own",
            )

    @contextmanager
    def _opened(self, name: str) -> Iterator[int]:
        fd = os.open(f"{self.path}/{name}", os.O_RDWR | os.O_CREAT, 0o600)
        _held.add(fd)
        try:
            yield fd
        finally:
            _held.discard(fd)
            os.close(fd)

    def _take(self, fd: int, mode: int, wait_seconds: float) -> bool:
        deadline = time.monotonic() + wait_seconds
        while True:
            try:
                fcntl.flock(fd, mode | fcntl.LOCK_NB)
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    return False
                time.sleep(0.005)
            except OSError as error:
                fix = "put the store on one that has, or mount this one with locking"
                reason = f"the file system of {self.path} has no file locks ({error.strerror})"
                raise MissingError(reason, fix) from None
            else:
                return True

    @contextmanager
    def leader_lock(self) -> Iterator[int]:
        """Become the leader. Yield a descriptor that workers hold open while they live."""
        os.chmod(self.path, 0o700)
        with self._opened(LEADER_FILE) as lock, self._opened("workers.lock") as workers:
            if not self._take(lock, fcntl.LOCK_EX, 0.3):  # `holder` takes it for an instant.
                raise UsageError(
                    f"the job store {self.path} is held by {describe(self.holder())}",
                    f"wait for it, or run `hotforge jobs.kill --store {shlex.quote(self.path)}`",
                )
            since = time.strftime("%Y-%m-%d %H:%M:%S")
            me = json.dumps(
                {
                    "pid": os.getpid(),
                    "host": os.uname().nodename,
                    "since": since,
                    "run": os.urandom(4).hex(),
                }
            )
            os.pwrite(lock, me.encode().ljust(512), 0)
            with suppress(FileNotFoundError):
                os.unlink(f"{self.path}/kill")
            for name in ("logs", "shared", "batches"):
                os.makedirs(f"{self.path}/{name}", exist_ok=True)
            if not self._take(workers, fcntl.LOCK_EX, 3):
                _log.warning("waiting for the last run's jobs to end: see `fuser workers.lock`")
                self._take(workers, fcntl.LOCK_EX, float("inf"))
            yield workers

    def holder(self) -> dict[str, Any] | None:
        """Describe the leader, or return None if there is none."""
        with self._opened(LEADER_FILE) as lock:
            if self._take(lock, fcntl.LOCK_SH, 0):
                return None
            try:
                return dict(json.loads(os.pread(lock, 512, 0)))
            except ValueError:
                return {"pid": None, "host": None, "since": None}

    def request_kill(self) -> None:
        """Ask the leader to stop, through a file so that it works across machines."""
        os.close(os.open(f"{self.path}/kill", os.O_WRONLY | os.O_CREAT, 0o600))

    def kill_requested(self) -> bool:
        return os.path.exists(f"{self.path}/kill")

    def shared_chains(self) -> list[int]:
        return [int(name) for name in os.listdir(f"{self.path}/shared") if name.isdecimal()]

    def remove_shared(self, chain: int) -> None:
        if os.path.exists(path := f"{self.path}/shared/{chain}"):
            from pathlib import Path

            from hotforge.core import files

            files.remove_tree(Path(path))


def describe(holder: dict[str, Any] | None) -> str:
    if not holder or not holder["pid"]:
        return "another process"
    return f"process {holder['pid']} on {holder['host']}, since {holder['since']}"


def on_network(path: str) -> bool:
    device = os.stat(path).st_dev
    number = f"{os.major(device)}:{os.minor(device)}"
    with suppress(OSError), open("/proc/self/mountinfo", errors="replace") as mounts:
        for line in mounts:
            if line.split()[2] == number:
                return line.partition(" - ")[2].startswith(_NETWORK)
    return False
