"""What Slurm and executors share: jobs go out in batches, and results come back as files."""

import abc
import math
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from hotforge.core.errors import HotforgeError
from hotforge.jobtree.batches import Batch
from hotforge.jobtree.drivers.base import Event, Returned
from hotforge.jobtree.folder import on_network
from hotforge.jobtree.protocol import Needs, Order, Outcome, Problem, Setup
from hotforge.jobtree.tree import Ready
from hotforge.jobtree.waiting import Queue

_MOST_IN_A_BATCH = 1000
_OVERHEAD_SECONDS = 0.01
_CANCEL_SECONDS = 60


@dataclass
class Flight:
    batch: Batch
    orders: dict[int, Order]
    """Those without a result yet, in the order in which they run."""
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

    def __init__(self, setup: Setup, batch_seconds: float, asking: Backoff) -> None:
        self.setup, self.batch_seconds, self.asking = setup, batch_seconds, asking
        network = on_network(setup.store)
        self.looking = Backoff(0.2, 5) if network else Backoff(0.01, 0.5)
        # A result that another machine wrote can take this long to show.
        self.patience = 65 if network else 0
        self.durations: dict[str, float] = {}
        self.landed: list[Batch] = []
        self.flights = {
            batch.token: Flight(batch, _orders_in(batch), adopted=True)
            for batch in Batch.all_in(setup.store)
            if batch.engine == self.name
        }

    @abc.abstractmethod
    def refusal(self, needs: Needs) -> str | None: ...

    @abc.abstractmethod
    def most_memory(self, needs: Needs) -> float: ...

    @abc.abstractmethod
    def has_room(self, needs: Needs) -> bool: ...

    @abc.abstractmethod
    def submit(self, batch: Batch, orders: Sequence[Order]) -> Problem | None: ...

    @abc.abstractmethod
    def ended(self, flights: Sequence[Flight]) -> dict[str, Problem]:
        """Ask once about all. For each token that is no longer alive, what a lost job is told."""

    @abc.abstractmethod
    def cancel(self, flights: Sequence[Flight]) -> None: ...

    def running(self) -> Collection[int]:
        return [job for flight in self.flights.values() for job in flight.orders]

    def start(self, queue: Queue) -> None:
        while first := queue.take(self.has_room):
            orders, left = [first], self.batch_seconds - self._expected(first)
            while len(orders) < _MOST_IN_A_BATCH and left > 0:
                if not (ready := queue.next_like(first)) or self._expected(ready) > left:
                    break
                orders.append(queue.pop(ready))
                left -= self._expected(ready)
            batch = Batch.create(self.name, self.setup, orders, 2 * self.batch_seconds)
            flight = self.flights[batch.token] = Flight(batch, {o.job: o for o in orders})
            # A submission that seemed to fail may have gone through: then its claim is there.
            if (problem := self.submit(batch, orders)) and batch.revoke():
                flight.ending, flight.ended_at = problem, -math.inf
            self.looking.reset()
            self.asking.reset()

    def _expected(self, job: Ready | Order) -> float:
        known = self.durations.get(job.name), job.needs.expected_time, job.needs.time
        return next((each for each in known if each is not None), math.inf) + _OVERHEAD_SECONDS

    def wait(self, timeout: float) -> list[Event]:
        time.sleep(max(min(timeout, self.looking.due - time.monotonic()), 0))
        if not self.looking.is_due():
            return []
        alive = [flight for flight in self.flights.values() if not flight.ending]
        if alive and self.asking.is_due():
            for token, problem in self.ended(alive).items():
                self.flights[token].ending = problem
                self.flights[token].ended_at = time.monotonic()
        events = [event for flight in list(self.flights.values()) for event in self._look(flight)]
        if events:
            self.looking.reset()
        return events

    def _look(self, flight: Flight) -> list[Event]:
        batch = flight.batch
        never_started = bool(flight.ending) and batch.revoke()
        names, events = batch.names(), list[Event]()
        for name in sorted(names - flight.seen):
            if name.endswith(".result"):
                events.append(outcome := batch.get(name))
                if (order := flight.orders.pop(outcome.job, None)) and not outcome.problem:
                    usual = self.durations.get(order.name, outcome.wall)
                    self.durations[order.name] = (usual + outcome.wall) / 2
        flight.seen = names
        given_up = never_started or time.monotonic() >= flight.ended_at + self.patience
        if flight.orders and "finished" not in names and not given_up:
            return events
        blame = None if "finished" in names or (flight.adopted and never_started) else flight.ending
        for order in flight.orders.values():
            if blame:  # No file means failure, whatever the cluster says. The rest did not start.
                lost = blame._replace(traceback=batch.log_tail())
                events.append(Outcome(order.job, order.attempt, problem=lost))
                blame = None
            else:
                events.append(Returned(order.job, order.attempt))
        self.landed.append(self.flights.pop(batch.token).batch)
        return events

    def committed(self) -> None:
        while self.landed:
            self.landed.pop().remove()

    def close(self) -> None:
        """The results that are in stay on disk for the next leader."""
        if not (left := list(self.flights.values())):
            return
        for flight in left:
            flight.batch.cancel()
        self.cancel(left)
        deadline, pause = time.monotonic() + _CANCEL_SECONDS, 0.05
        while True:
            ended = self.ended(left)
            if not (left := [flight for flight in left if flight.batch.token not in ended]):
                return
            if time.monotonic() > deadline:
                tokens = ", ".join(flight.batch.token for flight in left)
                raise HotforgeError(f"these jobs did not end: {tokens}", "try jobs.kill again")
            time.sleep(pause := min(pause * 1.5, 2))


def _orders_in(batch: Batch) -> dict[int, Order]:
    try:
        return {order.job: order for order in batch.contents()[1]}
    except FileNotFoundError:
        return {}
