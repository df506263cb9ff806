"""What the leader needs from an engine."""

import math
from collections.abc import Collection, Iterable
from typing import NamedTuple, Protocol

from hotforge.jobtree.protocol import Needs, Note, Order, Outcome, size
from hotforge.jobtree.ready_queue import Queue


class Returned(NamedTuple):
    """A job that did not start. It is queued again, and this does not count as an attempt."""

    job: int
    attempt: int


Event = Outcome | Note | Returned


class Driver(Protocol):
    commit_delay: float
    """How long outcomes may gather for one commit, while there is other work to hand out."""
    sends_notes: bool

    def rejection(self, needs: Needs) -> str | None:
        """Return why no machine can ever run such a job, or None if one can."""

    def max_memory(self, needs: Needs) -> float: ...

    def running(self) -> Collection[int]: ...

    def start(self, queue: Queue) -> None:
        """Start as many queued jobs as there is room for."""

    def wait(self, timeout: float) -> list[Event]: ...

    def committed(self) -> None:
        """All outcomes that `wait` gave are now in the database."""

    def disown(self) -> None:
        """Leave the cluster's jobs to another leader, so that `close` does not end them."""

    def close(self) -> None:
        """End every job."""


class Capacity(NamedTuple):
    cpus: float
    memory: float = math.inf

    def holds(self, needs: Needs) -> bool:
        return needs.cpus <= self.cpus + 1e-9 and (needs.memory or 0) <= self.memory

    def minus(self, orders: Iterable[Order]) -> "Capacity":
        cpus, memory = self
        for order in orders:
            cpus, memory = cpus - order.needs.cpus, memory - (order.needs.memory or 0)
        return Capacity(cpus, memory)

    def rejection(self, needs: Needs, whose: str) -> str | None:
        if self.holds(needs):
            return None
        wanted = f"{needs.cpus:g} CPUs" + (f" and {size(needs.memory)}" if needs.memory else "")
        memory = f" and {size(self.memory)}" if self.memory < math.inf else ""
        return f"it asks for {wanted}, and {whose} has {self.cpus:g} CPUs{memory}"
