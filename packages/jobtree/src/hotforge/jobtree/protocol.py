"""What a leader and its workers tell each other.

Cluster jobs leave these in the store as pickles, so a new field needs a default.
"""

import os
import pickle
from collections.abc import Sequence
from typing import Any, NamedTuple

LEADER_FILE = "hotforge-jobs.lock"
"""Names the leader, who holds its lock. It is made first, so it also marks a folder as a store."""


class Needs(NamedTuple):
    cpus: float = 1
    memory: int | None = None
    time: float | None = None
    retries: int | None = None
    memory_growth: float = 2
    memory_is_limit: bool = True
    expected_time: float | None = None


class Packed(NamedTuple):
    data: bytes
    promises: Sequence[int] = ()
    """Positions among the jobs that the packing job added."""


class Spawn(NamedTuple):
    name: str
    needs: Needs
    job: Packed
    follows: bool


class Logs(NamedTuple):
    """What jobs write to their logs."""

    level: int | None = None
    """For the root logger. None leaves logging as a new Python has it."""
    max_bytes: int | None = None
    """How much of the end of each log is kept."""


class Setup(NamedTuple):
    """What is the same for all jobs of a run."""

    store: str
    cwd: str
    path: Sequence[str]
    definitions: Sequence[tuple[Sequence[str], bytes]]
    reuse: bool = False
    logs: Logs = Logs()


class Order(NamedTuple):
    job: int
    attempt: int
    name: str
    needs: Needs
    chain: int
    """The first of the line of follow-ons that this job is in."""
    parent_chain: int | None
    payload: bytes
    base: int
    """The id that a promise's position in the payload counts from."""
    values: Sequence[tuple[int, bytes, int]]
    """Id, result and base of each promised job, each after those that it needs."""


class Problem(NamedTuple):
    reason: str
    """error, time, memory, lost or unmeetable."""
    message: str
    traceback: str = ""
    error: bytes = b""
    is_interruption: bool = False
    """The cluster took the job's node away, which does not count against its retries."""


class Outcome(NamedTuple):
    job: int
    attempt: int
    result: Packed | None = None
    spawns: Sequence[Spawn] = ()
    problem: Problem | None = None
    wall: float = 0
    cpu: float = 0
    peak: int = 0
    messages: Sequence[str] = ()
    log: str | None = None
    """Relative to the store."""


class Note(NamedTuple):
    """A message to the leader, or a record of the `hotforge` logger, while the job runs."""

    level: int
    text: str
    extra: dict[str, str]
    is_message: bool = False


class Channel:
    """Pickles over a pair of pipes."""

    def __init__(self, reader: int, writer: int) -> None:
        self.reader, self.writer = reader, writer

    @staticmethod
    def pair() -> tuple["Channel", "Channel"]:
        there, back = os.pipe(), os.pipe()
        return Channel(back[0], there[1]), Channel(there[0], back[1])

    def send(self, item: object) -> None:
        data = pickle.dumps(item, pickle.HIGHEST_PROTOCOL)
        view = memoryview(len(data).to_bytes(8, "little") + data)
        while view:
            view = view[os.write(self.writer, view) :]

    def receive(self) -> Any:
        """None when the other side is gone."""
        try:
            return pickle.loads(self._read(int.from_bytes(self._read(8), "little")))
        except EOFError:
            return None

    def _read(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            if not (chunk := os.read(self.reader, min(size - len(data), 1 << 20))):
                raise EOFError
            data += chunk
        return data

    def close(self) -> None:
        os.close(self.reader)
        os.close(self.writer)


def size(count: float) -> str:
    unit, name = (1 << 30, "GiB") if count >= 1 << 30 else (1 << 20, "MiB")
    return f"{count / unit:.4g} {name}"
