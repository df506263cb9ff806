"""Batches on a `concurrent.futures` executor."""

import math
import os
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

from hotforge import probes
from hotforge.core import process
from hotforge.core.errors import HotforgeError
from hotforge.jobtree import worker
from hotforge.jobtree.batches import Batch
from hotforge.jobtree.drivers.base import Capacity
from hotforge.jobtree.drivers.remote import Backoff, RemoteDriver, SubmittedBatch
from hotforge.jobtree.engines import Pool
from hotforge.jobtree.protocol import Needs, Order, Problem, Setup

_WORKER_LOST = "its worker ended"


def run_batch(path: str) -> str:
    """Run a batch in a new process, since forking an executor's threaded worker is unsafe."""
    if os.path.exists(f"{path}/claimed"):  # Dask repeats the calls of a worker that it has lost.
        return _WORKER_LOST
    finished = process.run(worker.command("batch", path))
    return f"status {finished.status} {finished.stderr[-2000:]}".strip()


class PoolDriver(RemoteDriver):
    name = "pool"

    def __init__(self, engine: Pool, setup: Setup) -> None:
        super().__init__(setup, engine.batch_seconds, Backoff(0.05, 0.5))
        given: Any = engine.executor
        self.executor = given.get_executor(pure=False) if hasattr(given, "get_executor") else given
        self.capacity = Capacity(engine.cpus or _size(self.executor), engine.memory or math.inf)
        self.workers = engine.workers
        self.futures: dict[str, Future[str]] = {}

    def rejection(self, needs: Needs) -> str | None:
        return self.capacity.rejection(needs, "each worker" if self.workers else "the executor")

    def max_memory(self, needs: Needs) -> float:
        return self.capacity.memory

    def has_room(self, needs: Needs) -> bool:
        if self.workers:
            return len(self.submitted) < self.workers
        firsts = (next(iter(f.orders.values())) for f in self.submitted.values() if f.orders)
        return self.capacity.minus(firsts).holds(needs)

    def submit(self, batch: Batch, orders: Sequence[Order]) -> Problem | None:
        try:
            self.futures[batch.token] = self.executor.submit(run_batch, batch.path)
        except Exception as error:
            fix = "run it again with a working executor; finished work is kept"
            raise HotforgeError(f"the executor takes no more work: {error}", fix) from error
        return None

    def ended(self, submitted: Sequence[SubmittedBatch]) -> dict[str, Problem]:
        found = {}
        for batch in (submission.batch for submission in submitted):
            future = self.futures.get(batch.token)
            if (future and not future.done() and not batch.is_cancelled()) or batch.is_held():
                continue
            reason = "its process is gone"
            if future and future.done():
                reason = (
                    "cancelled"
                    if future.cancelled()
                    else str(future.exception() or future.result())
                )
            hint = "" if "claimed" in batch.names() else f" (do its workers see {batch.path}?)"
            found[batch.token] = Problem(
                "lost",
                f"the executor gave no result: {reason}{hint}",
                # Without a future, the batch ran on the executor of an earlier leader.
                is_interruption=not future or reason == _WORKER_LOST,
            )
        return found

    def cancel(self, submitted: Sequence[SubmittedBatch]) -> None:
        for future in self.futures.values():
            future.cancel()

    def committed(self) -> None:
        for batch in self.collected:
            self.futures.pop(batch.token, None)
        super().committed()


def _size(executor: Any) -> float:
    if client := getattr(executor, "_client", None):  # Dask's. A cluster may still be growing.
        return max(sum(client.nthreads().values()), 1)
    return getattr(executor, "_max_workers", None) or probes.probe("cpus").value or 1
