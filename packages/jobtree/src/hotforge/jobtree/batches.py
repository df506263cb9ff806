"""A batch: the folder through which a leader and one cluster job talk.

Its name is the token that the cluster job goes by. The job must claim the folder before it runs
anything, and a leader that gives a batch up claims it too, so a job that turns up late, or twice,
does nothing.
"""

import os
import pickle
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress

from hotforge.core import MissingError, files, filesystems, leases, record_locks
from hotforge.jobtree.protocol import Order, Outcome, Setup


class Batch:
    def __init__(self, path: str) -> None:
        self.path, self.token = path, os.path.basename(path)
        self.engine = self.token.split("-")[1] if self.token.count("-") == 2 else ""
        self._alive, self._next_heartbeat = f"{path}/alive", 0.0

    @classmethod
    def create(cls, engine: str, setup: Setup, orders: Sequence[Order], seconds: float) -> "Batch":
        batch = cls(f"{setup.store}/batches/hotforge-{engine}-{os.urandom(8).hex()}")
        os.mkdir(batch.path)
        batch._write("orders", (setup, orders, seconds))
        return batch

    @classmethod
    def all_in(cls, store: str) -> list["Batch"]:
        found = (cls(f"{store}/batches/{name}") for name in sorted(os.listdir(f"{store}/batches")))
        return [batch for batch in found if batch.engine]

    def _write(self, name: str, item: object) -> None:
        partial = f"{self.path}/.{name}.partial"
        with open(partial, "wb") as stream:
            pickle.dump(item, stream, pickle.HIGHEST_PROTOCOL)
            stream.flush()
            os.fsync(stream.fileno())
        os.rename(partial, f"{self.path}/{name}")

    def contents(self) -> tuple[Setup, Sequence[Order], float]:
        with open(f"{self.path}/orders", "rb") as stream:
            setup, orders, seconds = pickle.load(stream)
        return setup, orders, seconds

    def names(self) -> set[str]:
        """List the folder. Testing for one file is unsafe, since NFS caches its absence."""
        return set(os.listdir(self.path))

    def claim(self) -> bool:
        """Claim the batch for a cluster job, whose processes hold a lock while any lives."""
        try:
            fd = os.open(self._alive, os.O_RDWR | os.O_CREAT, 0o600)
        except FileNotFoundError:
            return False
        with suppress(MissingError):  # On a node without locks, the leader asks the cluster.
            record_locks.take(fd, self._alive, shared=True)
        return self.revoke()

    def heartbeat(self) -> None:
        """Show that the cluster job lives, to a leader that its lock does not reach."""
        if time.monotonic() >= self._next_heartbeat:
            self._next_heartbeat = time.monotonic() + leases.SECONDS / 9
            with suppress(OSError):
                os.utime(self._alive)

    def leave(self) -> None:
        """Show that the cluster job's processes have ended."""
        with suppress(OSError):
            os.unlink(self._alive)

    def revoke(self) -> bool:
        """Stop any later claim. Return True if no cluster job had claimed the batch."""
        try:
            os.mkdir(f"{self.path}/claimed")
        except (FileExistsError, FileNotFoundError):
            return False
        return True

    def is_held(self) -> bool:
        try:
            with open(self._alive, "r+b") as stream:
                if not record_locks.take(stream.fileno(), self._alive):
                    return True
        except OSError:
            return False
        return filesystems.holding(self.path).needs_leases and leases.is_fresh(self._alive)

    def cancel(self) -> None:
        self.revoke()
        with suppress(FileNotFoundError):  # Needs no room on the disk.
            os.unlink(f"{self.path}/orders")

    def is_cancelled(self) -> bool:
        return not os.path.exists(f"{self.path}/orders")

    def put(self, outcome: Outcome) -> None:
        self._write(f"{outcome.job}.result", outcome)

    def get(self, name: str) -> Outcome:
        with open(f"{self.path}/{name}", "rb") as stream:
            outcome: Outcome = pickle.load(stream)
        return outcome

    def finish(self) -> None:
        self._write("finished", None)

    def log_tail(self) -> str:
        return files.tail(f"{self.path}/log", 2000).strip()

    def remove(self) -> None:
        # Renamed first: were its claim removed before its orders, a late job could run them.
        to_remove = f"{os.path.dirname(self.path)}/.{self.token.replace('-', '_')}"
        with suppress(FileNotFoundError):
            os.rename(self.path, to_remove)
        shutil.rmtree(to_remove, ignore_errors=True)
