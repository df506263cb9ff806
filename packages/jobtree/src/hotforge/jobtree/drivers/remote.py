"""What Slurm and executors share: jobs go out in batches, and results come back as files."""

import abc
import math
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from hotforge.core import filesystems
from hotforge.core.errors import HotforgeError
from hotforge.jobtree.batches import Batch
from hotforge.jobtree.drivers.base import Event, Returned
from hotforge.jobtree.protocol import Needs, Order, Outcome, Problem, Setup
from hotforge.jobtree.ready_queue import Queue
from hotforge.jobtree.tree import Ready

_MAX_BATCH_JOBS = 1000
_OVERHEAD_SECONDS = 0.01
_CANCEL_SECONDS = 60


@dataclass
class SubmittedBatch:
    batch: Batch
    orders: dict[int, Order]
    """The orders that have no result yet, in running order."""
    adopted: bool = False
    seen: set[str] = field(default_factory=set)
    ending: Problem | None = None
    ended_at: float = math.inf


class Backoff:
    def __init__(self, shortest: float, longest: float) -> None:
        self.shortest, self.longest = shortest, longest
        self.pause, self.due = shortest, 0.0

    def is_due(self) -> bool:
        if time.monotonic() < self.due:
            return False
        self.due = time.monotonic() + self.pause
        self.pause = min(self.pause * 1.3, self.longest)
        return True

    def reset(self) -> None:
        self.pause = self.shortest
        self.due = min(self.due, time.monotonic() + self.pause)


class RemoteDriver(abc.ABC):
    commit_delay = 0.0
    sends_notes = False
    name: str

    def __init__(self, setup: Setup, batch_seconds: float, status_poll: Backoff) -> None:
        self.setup, self.batch_seconds, self.status_poll = setup, batch_seconds, status_poll
        network = filesystems.holding(setup.store).is_network
        self.result_poll = Backoff(0.2, 5) if network else Backoff(0.01, 0.5)
        # A result that another machine wrote can take this long to show.
        self.wait_seconds = 65 if network else 0
        self.durations: dict[str, float] = {}
        self.collected: list[Batch] = []
        self.submitted = {
            batch.token: SubmittedBatch(batch, _orders_in(batch), adopted=True)
            for batch in Batch.all_in(setup.store)
            if batch.engine == self.name
        }

    @abc.abstractmethod
    def rejection(self, needs: Needs) -> str | None: ...

    @abc.abstractmethod
    def max_memory(self, needs: Needs) -> float: ...

    @abc.abstractmethod
    def has_room(self, needs: Needs) -> bool: ...

    @abc.abstractmethod
    def submit(self, batch: Batch, orders: Sequence[Order]) -> Problem | None: ...

    @abc.abstractmethod
    def ended(self, submitted: Sequence[SubmittedBatch]) -> dict[str, Problem]:
        """Map the token of each batch that has ended to the problem for its unfinished job."""

    @abc.abstractmethod
    def cancel(self, submitted: Sequence[SubmittedBatch]) -> None: ...

    def running(self) -> Collection[int]:
        return [job for submission in self.submitted.values() for job in submission.orders]

    def start(self, queue: Queue) -> None:
        while first := queue.take(self.has_room):
            orders, left = [first], self.batch_seconds - self._expected(first)
            while len(orders) < _MAX_BATCH_JOBS and left > 0:
                if not (ready := queue.next_like(first)) or self._expected(ready) > left:
                    break
                orders.append(queue.pop(ready))
                left -= self._expected(ready)
            batch = Batch.create(self.name, self.setup, orders, 2 * self.batch_seconds)
            submission = self.submitted[batch.token] = SubmittedBatch(
                batch, {o.job: o for o in orders}
            )
            # A submission that seemed to fail may have gone through: then its claim is there.
            if (problem := self.submit(batch, orders)) and batch.revoke():
                submission.ending, submission.ended_at = problem, -math.inf
            self.result_poll.reset()
            self.status_poll.reset()

    def _expected(self, job: Ready | Order) -> float:
        known = self.durations.get(job.name), job.needs.expected_time, job.needs.time
        return next((each for each in known if each is not None), math.inf) + _OVERHEAD_SECONDS

    def wait(self, timeout: float) -> list[Event]:
        time.sleep(max(min(timeout, self.result_poll.due - time.monotonic()), 0))
        if not self.result_poll.is_due():
            return []
        alive = [submission for submission in self.submitted.values() if not submission.ending]
        if alive and self.status_poll.is_due():
            for token, problem in self.ended(alive).items():
                self.submitted[token].ending = problem
                self.submitted[token].ended_at = time.monotonic()
        events = [
            event
            for submission in list(self.submitted.values())
            for event in self._collect(submission)
        ]
        if events:
            self.result_poll.reset()
        return events

    def _collect(self, submission: SubmittedBatch) -> list[Event]:
        batch = submission.batch
        never_started = bool(submission.ending) and batch.revoke()
        names, events = batch.names(), list[Event]()
        for name in sorted(names - submission.seen):
            if name.endswith(".result"):
                events.append(outcome := batch.get(name))
                if (order := submission.orders.pop(outcome.job, None)) and not outcome.problem:
                    usual = self.durations.get(order.name, outcome.wall)
                    self.durations[order.name] = (usual + outcome.wall) / 2
        submission.seen = names
        given_up = never_started or time.monotonic() >= submission.ended_at + self.wait_seconds
        if submission.orders and "finished" not in names and not given_up:
            return events
        failure = (
            None
            if "finished" in names or (submission.adopted and never_started)
            else submission.ending
        )
        for order in submission.orders.values():
            if failure:  # No file means failure, whatever the cluster says. The rest did not start.
                lost = failure._replace(traceback=batch.log_tail())
                events.append(Outcome(order.job, order.attempt, problem=lost))
                failure = None
            else:
                events.append(Returned(order.job, order.attempt))
        self.collected.append(self.submitted.pop(batch.token).batch)
        return events

    def committed(self) -> None:
        while self.collected:
            self.collected.pop().remove()

    def disown(self) -> None:
        self.submitted.clear()

    def close(self) -> None:
        """Cancel all batches. Finished results stay on disk for the next leader."""
        if not (left := list(self.submitted.values())):
            return
        for submission in left:
            submission.batch.cancel()
        self.cancel(left)
        deadline, pause = time.monotonic() + _CANCEL_SECONDS, 0.05
        while True:
            ended = self.ended(left)
            if not (
                left := [submission for submission in left if submission.batch.token not in ended]
            ):
                return
            if time.monotonic() > deadline:
                tokens = ", ".join(submission.batch.token for submission in left)
                raise HotforgeError(f"these jobs did not end: {tokens}", "try jobs.kill again")
            time.sleep(pause := min(pause * 1.5, 2))


def _orders_in(batch: Batch) -> dict[int, Order]:
    try:
        return {order.job: order for order in batch.contents()[1]}
    except FileNotFoundError:
        return {}
