"""A store's folder, and the locks that give it one leader and no stray workers."""

import json
import logging
import os
import shlex
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from hotforge.core import filesystems, leases, record_locks
from hotforge.core.errors import HotforgeError, UsageError
from hotforge.jobtree.protocol import LEADER_FILE

_log = logging.getLogger(__name__)


class LeadLost(HotforgeError):
    """The store and its cluster jobs now belong to another leader."""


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
        self.file_system = filesystems.holding(self.path)
        self._lock_file = f"{self.path}/{LEADER_FILE}"
        self._lease_file = f"{self._lock_file}{leases.SUFFIX}"
        self._lease: leases.Lease | None = None

    def _take(self, fd: int, wait_seconds: float, *, shared: bool = False) -> bool:
        deadline = time.monotonic() + wait_seconds
        while not record_locks.take(fd, self._lock_file, shared=shared):
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.005)
        return True

    def _take_lease(self, stack: ExitStack) -> bool:
        """Keep out the leaders of other machines, where the lock cannot."""
        if not self.file_system.needs_leases:
            return True
        self._lease = leases.Lease(self._lease_file)
        stack.callback(self._lease.release)
        if self._lease.take():
            return True
        _log.warning("waiting %.0f s to see whether another machine still leads", leases.SECONDS)
        deadline = time.monotonic() + leases.SECONDS + 2
        while time.monotonic() < deadline:
            time.sleep(0.2)
            if self._lease.take():
                return True
        return False

    @contextmanager
    def leader_lock(self) -> Iterator[int]:
        """Become the leader. Yield a descriptor that workers hold open while they live."""
        os.chmod(self.path, 0o700)
        with ExitStack() as stack:
            lock = stack.enter_context(record_locks.opened(self._lock_file))
            workers = stack.enter_context(record_locks.opened(f"{self.path}/workers.lock"))
            # `holder` takes the lock for an instant.
            if not self._take(lock, 0.3) or not self._take_lease(stack):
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
            if self.file_system.is_network:
                os.fsync(lock)
            with suppress(FileNotFoundError):
                os.unlink(f"{self.path}/kill")
            for name in ("logs", "shared", "batches"):
                os.makedirs(f"{self.path}/{name}", exist_ok=True)
            if not self._take(workers, 3):
                _log.warning("waiting for the last run's jobs to end: see `fuser workers.lock`")
                self._take(workers, float("inf"))
            yield workers

    def require_lead(self) -> None:
        """Raise if another machine took the store over while this leader was stopped."""
        if self._lease and self._lease.is_lost():
            raise LeadLost(
                f"another leader has taken over the job store {self.path}",
                "let that one finish, and see jobs.status",
            )

    def holder(self) -> dict[str, Any] | None:
        """Describe the leader, or return None if there is none."""
        with record_locks.opened(self._lock_file) as lock:
            is_unlocked = self._take(lock, 0, shared=True)
            try:
                found = dict(json.loads(os.pread(lock, 512, 0)))
            except ValueError:
                found = {"pid": None, "host": None, "since": None}
        if not is_unlocked:
            return found
        is_elsewhere = found["host"] != os.uname().nodename
        return found if is_elsewhere and leases.is_fresh(self._lease_file) else None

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
