"""What the pipeline is to do for a target. Making a plan builds nothing."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from hotforge.core import UsageError
from hotforge.core.cache import Cache
from hotforge.jobtree.internal_api import Engine
from hotforge.pgo.benchmark.meter import Method
from hotforge.pgo.builders.target import Target
from hotforge.pgo.checks.base import Tolerances
from hotforge.pgo.pipeline.collected import Collected
from hotforge.pgo.pipeline.space import Space
from hotforge.pgo.profiles.bundle import Bundle
from hotforge.pgo.settings import MeasureSettings, TrainingSettings, VerifySettings
from hotforge.pgo.steps import Steps
from hotforge.pgo.toolchains.recipe import Recipe
from hotforge.pgo.workloads.server import Server
from hotforge.pgo.workloads.shell import Workload


@dataclass(frozen=True, kw_only=True)
class Plan:
    space: Space
    """The plain build's compiler, and the recipes to choose from."""
    workload: Workload
    tolerances: Tolerances
    method: Method
    search_seconds: float = 0
    """How long to look for better recipes than the first. It is 0 without --tune."""
    packaging: Sequence[str] = ()
    """The transforms that every build gets, the plain one too."""
    bundle: Bundle | None = None
    """The saved profile that takes the place of training."""
    counts: Collected | None = None
    """What an instrumented build has counted elsewhere. Any training adds to it."""
    max_stale: float = 0
    """The share of the bundle's or the collected counts that may no longer fit the source."""
    test_timeout: float | None = None
    """The time for the project's own tests, or None if they are not to run."""
    wants_verdict: bool = True
    tests_unconfined: bool = False
    """Whether the user has asked for the tests, which then run even if they cannot be confined."""
    fresh: bool = False
    races_all: bool = False
    """Whether to try compilers and remedies from which the time profile expects no gain."""

    known: Recipe | None = None
    """The recipe that has won for another Python, or in an earlier run. It needs no race."""

    @property
    def compares(self) -> bool:
        """Whether the winner is timed against the plain build."""
        return self.wants_verdict and bool(self.workload.evaluate) and self.is_timeable

    @property
    def is_timeable(self) -> bool:
        """The time that a program takes under a runner says nothing of its speed."""
        return not self.space.baseline.cross


@dataclass(frozen=True)
class Work:
    """A plan, with what it is carried out on and where."""

    plan: Plan
    target: Target
    store: Cache
    steps: Steps
    engine: Engine | None = None

    def for_jobs(self) -> "Work":
        """Without the engine, which may hold a connection that cannot be sent to a worker."""
        return replace(self, engine=None)


def method_of(settings: MeasureSettings) -> Method:
    """Clients that share a machine with their server would hide its gain in the elapsed time."""
    has_server = isinstance(settings, TrainingSettings) and settings.serve
    first, *others = settings.metric or ["cpu" if has_server else "wall"]
    return Method(
        metric=first,
        guards=tuple(others),
        higher_is_better=settings.higher_is_better,
        budget=settings.budget,
        timeout=settings.timeout,
        min_speedup=settings.min_speedup,
    )


def server_of(serve: str | None, ready: str | None) -> Server | None:
    if bool(serve) != bool(ready):
        fix = "give both: one starts the server, and the other passes once it answers"
        raise UsageError("--serve and --ready go together", fix)
    return Server(serve, ready) if serve and ready else None


def tolerances_of(settings: VerifySettings) -> Tolerances:
    for pattern in settings.ignore_output:
        try:
            matches_all = re.search(pattern, "") and re.search(pattern, "\0x")
        except re.error as problem:
            cause = f"--ignore-output {pattern!r} is no regular expression: {problem}"
            raise UsageError(cause, "put a backslash before each of ( ) [ ] + * ?") from None
        if matches_all and pattern not in (".*", "^"):
            cause = f"--ignore-output {pattern!r} matches every line"
            raise UsageError(cause, "narrow it, or write '.*' to compare no output at all")
    ratios = {"memory": settings.max_memory_ratio, "stack": settings.max_stack_ratio}
    for name, ratio in ratios.items():
        if not 1 <= ratio < math.inf:
            cause = f"--max-{name}-ratio cannot be {ratio}"
            raise UsageError(cause, "give a number of 1 or more, such as 1.5")
    return Tolerances(settings.ignore_output, *ratios.values())
