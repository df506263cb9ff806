"""The base class of jobs, and the context through which a running job adds more jobs."""

import copy
import logging
import math
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Generic, NoReturn, Self, TypeVar

from hotforge.core.errors import UsageError
from hotforge.jobtree.protocol import LEADER_FILE, Needs, Note, Order, Packed, Spawn

if TYPE_CHECKING:
    from pathlib import Path

T = TypeVar("T", covariant=True)
R = TypeVar("R")

_PROMISE_FIX = "pass it to the follow-on of the job that got it, or return it from that job"


class Promise(Generic[T]):
    """Stands for a job's result. In a follow-on or a return value it becomes that result."""

    __slots__ = ("_owner", "_position")

    def __init__(self, owner: "Context", position: int) -> None:
        self._owner, self._position = owner, position

    def __reduce__(self) -> NoReturn:
        raise UsageError("a promise cannot be copied or kept", _PROMISE_FIX)

    def __bool__(self) -> NoReturn:
        raise UsageError("a promise has no value yet", _PROMISE_FIX)


class Job(Generic[T]):
    """Subclass it and define `run`. The needs below can be set on the class or by `needing`."""

    cpus: float = 1
    memory: int | None = None
    """Bytes to reserve. The job is killed if it uses more."""
    time: float | None = None
    """The time limit in seconds."""
    retries: int | None = None
    """How often to retry the job. None uses the run's `retries`."""
    memory_growth: float = 2
    """A retry of a job that ran out of memory asks for this many times as much."""

    def run(self, context: "Context") -> "T | Promise[T]":
        raise NotImplementedError(f"{type(self).__name__} has no run method")

    def needing(
        self,
        *,
        cpus: float | None = None,
        memory: int | None = None,
        time: float | None = None,
        retries: int | None = None,
        memory_growth: float | None = None,
    ) -> Self:
        """Return a copy of this job with other resource needs."""
        needs = {
            "cpus": cpus,
            "memory": memory,
            "time": time,
            "retries": retries,
            "memory_growth": memory_growth,
        }
        changed = copy.copy(self)
        vars(changed).update({name: value for name, value in needs.items() if value is not None})
        changed._needs()
        return changed

    def _name(self) -> str:
        """Return the name under which statistics group the job."""
        return type(self).__qualname__

    def _needs(self) -> Needs:
        rules = (
            ("cpus", 1e-3, "a number above 0"),
            ("memory", 1, "bytes, such as 2 * 2**30"),
            ("time", 1e-3, "seconds, above 0"),
            ("retries", 0, "a count"),
            ("memory_growth", 1, "a factor of at least 1"),
        )
        for name, minimum, wanted in rules:
            value = getattr(self, name)
            if value is None and getattr(Job, name) is None:
                continue
            if not isinstance(value, int | float) or not minimum <= value < math.inf:
                raise UsageError(f"{name} of {self._name()} cannot be {value!r}", f"give {wanted}")
        memory = None if self.memory is None else int(self.memory)
        return Needs(self.cpus, memory, self.time, self.retries, self.memory_growth)


class Context:
    """The first argument of every job. What it adds starts only after the job has succeeded."""

    def __init__(
        self,
        order: Order,
        store: str,
        local: str,
        pack: Callable[[object, "Context"], Packed],
        notify: Callable[[Note], None],
    ) -> None:
        self._order, self._store, self._local = order, store, local
        self._pack, self._notify = pack, notify
        self._spawns: list[Spawn] = []
        self._has_follow_on = self._made_local = False

    def __reduce__(self) -> NoReturn:
        raise UsageError("a job's context cannot be passed on", "pass the paths that you need")

    def add_child(self, job: Job[R]) -> Promise[R]:
        """Add a job that runs in parallel with the other children."""
        return self._add(job, follows=False)

    def set_follow_on(self, job: Job[R]) -> Promise[R]:
        """Set the job that runs when all children and their descendants are done."""
        if self._has_follow_on:
            fix = "let the first follow-on set the second"
            raise UsageError(f"{self._order.name} has a follow-on already", fix)
        promise = self._add(job, follows=True)
        self._has_follow_on = True
        return promise

    def _add(self, job: Job[R], follows: bool) -> Promise[R]:
        require_job(job)
        packed = self._pack(job, self)
        if packed.promises and not follows:
            raise UsageError(
                "a child cannot wait for a promise: children run at once", _PROMISE_FIX
            )
        self._spawns.append(Spawn(job._name(), job._needs(), packed, follows))
        return Promise(self, len(self._spawns) - 1)

    def message(self, text: str) -> None:
        """Send a message to the leader. It arrives even if the job then fails."""
        self._notify(Note(logging.INFO, str(text), {}, is_message=True))

    @property
    def attempt(self) -> int:
        """The number of this attempt, starting at 1."""
        return self._order.attempt

    @property
    def cpus(self) -> float:
        return self._order.needs.cpus

    @property
    def memory(self) -> int | None:
        return self._order.needs.memory

    @property
    def local_dir(self) -> "Path":
        """An empty folder on this machine, removed when the job ends."""
        from pathlib import Path

        if not self._made_local:
            os.mkdir(self._local, 0o700)
            self._made_local = True
        return Path(self._local)

    @property
    def shared_dir(self) -> "Path":
        """A folder in the store for this job, its follow-ons and their children.

        It is removed when all of them have succeeded.
        """
        return self._shared(self._order.chain)

    @property
    def parent_dir(self) -> "Path":
        """The `shared_dir` of the job that this one is a child of. For the root, its own."""
        return self._shared(self._order.parent_chain or self._order.chain)

    @property
    def leader(self) -> str:
        """An identifier of the run, which changes when the run is resumed."""
        with open(f"{self._store}/{LEADER_FILE}", "rb") as stream:
            return stream.read().decode(errors="replace")

    def _shared(self, chain: int) -> "Path":
        from pathlib import Path

        folder = Path(self._store, "shared", str(chain))
        folder.mkdir(exist_ok=True)
        return folder


def require_job(job: object) -> None:
    if not isinstance(job, Job):
        fix = "give Function(f, *args), Command(...) or an instance of a subclass of Job"
        raise UsageError(f"{job!r} is not a job", fix)
