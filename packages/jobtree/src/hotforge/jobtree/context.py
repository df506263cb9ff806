"""What a running job can do."""

import logging
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Generic, NoReturn, TypeVar

from hotforge.core.errors import UsageError
from hotforge.jobtree.jobs import Job
from hotforge.jobtree.protocol import LEADER_FILE, Note, Order, Packed, Spawn

if TYPE_CHECKING:
    from pathlib import Path

T = TypeVar("T", covariant=True)
R = TypeVar("R")

_WHERE = "pass it to the follow-on of the job that got it, or return it from that job"


class Promise(Generic[T]):
    """Stands for a job's result. In a follow-on or a return value it becomes that result."""

    __slots__ = ("_owner", "_position")

    def __init__(self, owner: "Context", position: int) -> None:
        self._owner, self._position = owner, position

    def __reduce__(self) -> NoReturn:
        raise UsageError("a promise cannot be copied or kept", _WHERE)

    def __bool__(self) -> NoReturn:
        raise UsageError("a promise has no value yet", _WHERE)


class Context:
    """The first argument of every job. What it adds starts only after the job has succeeded."""

    def __init__(
        self,
        order: Order,
        store: str,
        local: str,
        pack: Callable[[object, "Context"], Packed],
        tell: Callable[[Note], None],
    ) -> None:
        self._order, self._store, self._local = order, store, local
        self._pack, self._tell = pack, tell
        self._spawns: list[Spawn] = []
        self._has_follow_on = self._made_local = False

    def __reduce__(self) -> NoReturn:
        raise UsageError("a job's context cannot be passed on", "pass the paths that you need")

    def add_child(self, job: Job[R]) -> Promise[R]:
        """Children run in parallel."""
        return self._add(job, follows=False)

    def set_follow_on(self, job: Job[R]) -> Promise[R]:
        """It runs when all children, and all that they added, are done."""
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
            raise UsageError("a child cannot wait for a promise: children run at once", _WHERE)
        self._spawns.append(Spawn(job._name(), job._needs(), packed, follows))
        return Promise(self, len(self._spawns) - 1)

    def message(self, text: str) -> None:
        """Tell the leader. It arrives even if the job then fails."""
        self._tell(Note(logging.INFO, str(text), {}, is_message=True))

    @property
    def attempt(self) -> int:
        """1 at first, and one more after each failure."""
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
        """The same for all jobs of a run, and another when the run is resumed."""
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
