"""What the pipeline is to do for a target. Making a plan builds nothing."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from hotforge.core import UsageError
from hotforge.pgo.benchmark.meter import Method
from hotforge.pgo.pipeline.checks.base import Tolerances
from hotforge.pgo.pipeline.space import Space
from hotforge.pgo.profiles.bundle import Bundle
from hotforge.pgo.settings import VerifySettings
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
    wants_verdict: bool = True
    fresh: bool = False

    @property
    def compares(self) -> bool:
        """Whether the winner is timed against the plain build."""
        return self.wants_verdict and bool(self.workload.evaluate)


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
    if not 1 <= settings.max_memory_ratio < math.inf:
        cause = f"--max-memory-ratio cannot be {settings.max_memory_ratio}"
        raise UsageError(cause, "give a number of 1 or more, such as 1.5")
    return Tolerances(settings.ignore_output, settings.max_memory_ratio)
