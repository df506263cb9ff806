"""What the leader needs from an engine."""

import math
from collections.abc import Collection, Iterable
from typing import NamedTuple, Protocol

from hotforge.jobtree.protocol import Needs, Note, Order, Outcome, size
from hotforge.jobtree.waiting import Queue


class Returned(NamedTuple):
    """The job did not start, and may be queued again without blame."""

    job: int
    attempt: int


Event = Outcome | Note | Returned


class Driver(Protocol):
    commit_delay: float
    """How long outcomes may gather for one commit, while there is other work to hand out."""
    sends_notes: bool

    def refusal(self, needs: Needs) -> str | None:
        """Why no machine can ever run such a job."""

    def most_memory(self, needs: Needs) -> float: ...

    def running(self) -> Collection[int]: ...

    def start(self, queue: Queue) -> None:
        """Start all that there is room for."""

    def wait(self, timeout: float) -> list[Event]: ...

    def committed(self) -> None:
        """All outcomes that `wait` gave are now in the database."""

    def close(self) -> None:
        """End every job."""


class Capacity(NamedTuple):
    cpus: float
    memory: float = math.inf

    def holds(self, needs: Needs) -> bool:
        return needs.cpus <= self.cpus + 1e-9 and (needs.memory or 0) <= self.memory

    def less(self, orders: Iterable[Order]) -> "Capacity":
        cpus, memory = self
        for order in orders:
            cpus, memory = cpus - order.needs.cpus, memory - (order.needs.memory or 0)
        return Capacity(cpus, memory)

    def refusal(self, needs: Needs, whose: str) -> str | None:
        if self.holds(needs):
            return None
        wanted = f"{needs.cpus:g} CPUs" + (f" and {size(needs.memory)}" if needs.memory else "")
        memory = f" and {size(self.memory)}" if self.memory < math.inf else ""
        return f"it asks for {wanted}, and {whose} has {self.cpus:g} CPUs{memory}"
