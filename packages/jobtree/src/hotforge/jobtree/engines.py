"""Where jobs run. These are settings only; `drivers` does the work."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING

from hotforge.core.errors import UsageError

if TYPE_CHECKING:
    from concurrent.futures import Executor


def _require_positive(engine: object, *names: str) -> None:
    for name in names:
        value = getattr(engine, name)
        if value is not None and not (isinstance(value, int | float) and 0 < value < math.inf):
            raise UsageError(f"{name} cannot be {value!r}", "give a number above 0")


@dataclass(frozen=True, kw_only=True)
class Local:
    """This machine. `cpus` and `memory` can lower what it grants."""

    workers: int | None = None
    """The maximum number of jobs at once. Default: as many as fit."""
    cpus: float | None = None
    memory: int | None = None
    reuse_workers: bool = False
    """Run job after job in one process: quicker, but a job sees what earlier ones changed."""
    oversubscribe: bool = False
    """Let `cpus` and `memory` exceed the machine's, for jobs that mostly wait."""

    def __post_init__(self) -> None:
        _require_positive(self, "workers", "cpus", "memory")


@dataclass(frozen=True, kw_only=True)
class Slurm:
    partition: str | None = None
    options: Sequence[str] = ()
    """More arguments for sbatch, such as --account=NAME."""
    max_jobs: int = 100
    """The maximum number of Slurm jobs that are queued or running."""
    batch_seconds: float = 30
    """Short jobs share a Slurm job, up to this much work."""

    def __post_init__(self) -> None:
        _require_positive(self, "max_jobs", "batch_seconds")
        if isinstance(self.options, str):
            raise UsageError("options is one string", 'give a list, such as ["--account=NAME"]')


@dataclass(frozen=True)
class Pool:
    """A `concurrent.futures` executor, or a Dask client, whose workers see the store's folder."""

    executor: "Executor"
    _: KW_ONLY
    cpus: float | None = None
    """The number of CPUs to use. Default: the executor's workers or threads."""
    memory: int | None = None
    """What running jobs may ask for together. Default: no limit."""
    batch_seconds: float = 1
    workers: int | None = None
    """Run this many batches at once, each on a worker with `cpus` and `memory` of its own."""

    def __post_init__(self) -> None:
        _require_positive(self, "cpus", "memory", "batch_seconds", "workers")


Engine = Local | Slurm | Pool
