"""Which of two commands is faster, and how sure that is."""

import logging
import math
import os
import random
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hotforge.core import UsageError, process, progress
from hotforge.core.errors import require_linux, suggest
from hotforge.pgo import metrics, stats

DEFAULT_BUDGET = 60.0
DEFAULT_TIMEOUT = 3600.0

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Comparison:
    verdict: stats.Verdict
    speedup: float
    """Above 1 when the candidate is better."""
    interval: tuple[float, float] | None
    """None when the budget allowed too few pairs for one."""
    confidence: float
    metric: str
    baseline_samples: tuple[float, ...]
    candidate_samples: tuple[float, ...]

    def __str__(self) -> str:
        spread = "too few pairs for an interval"
        if self.interval:
            low, high = self.interval
            spread = f"{self.confidence:.0%} interval {low:.3f} to {high:.3f}"
        return (
            f"{self.verdict}: {self.speedup:.3f} times the baseline's speed "
            f"({spread}; {len(self.baseline_samples)} pairs; metric {self.metric})"
        )


@dataclass(frozen=True, kw_only=True)
class Method:
    metric: str
    higher_is_better: bool
    budget: float | None
    timeout: float
    insists: bool = False
    """On the pairs that a verdict needs, even past the budget."""

    def __post_init__(self) -> None:
        if self.metric not in metrics.METRICS:
            fix = suggest(self.metric, metrics.METRICS)
            raise UsageError(f"unknown metric {self.metric!r}", fix)
        if self.higher_is_better and self.metric != "stdout":
            raise UsageError("a higher time is never better", "add --metric stdout")
        for name, seconds in (("budget", self.budget), ("timeout", self.timeout)):
            if seconds is not None and not 0 < seconds < math.inf:
                raise UsageError(f"--{name} cannot be {seconds}", "give seconds, above 0")

    def measure(
        self, what: str, commands: Sequence[str], cwd: Path | None, env: Mapping[str, str] | None
    ) -> float:
        """Run the commands once, each in a fresh process, and add up what they measured."""
        total = 0.0
        for command in commands:
            finished = process.run(process.shell(command), cwd=cwd, env=env, timeout=self.timeout)
            total += metrics.read(self.metric, finished.check(what, fix_for(finished)))
        return total


def fix_for(finished: process.Finished) -> str:
    return "raise --timeout, or shorten the command" if finished.timed_out else "make it succeed"


def compare(
    baseline: str,
    candidate: str,
    *,
    metric: str = "wall",
    higher_is_better: bool = False,
    budget: float | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    cwd: str | os.PathLike[str] | None = None,
) -> Comparison:
    """Time two shell commands against each other.

    `budget` is the seconds to spend. Without it they are 60, or as many as 8 pairs need.
    `timeout` limits each single run.
    """
    require_linux()
    if not baseline.strip() or not candidate.strip():
        raise UsageError("two commands are needed", "give --baseline CMD and --candidate CMD")
    method = Method(
        metric=metric, higher_is_better=higher_is_better, budget=budget, timeout=timeout
    )
    folder = Path(cwd) if cwd else None
    return in_pairs(
        lambda: method.measure("the baseline", [baseline], folder, None),
        lambda: method.measure("the candidate", [candidate], folder, None),
        method,
    )


def in_pairs(
    baseline: Callable[[], float], candidate: Callable[[], float], method: Method
) -> Comparison:
    with progress.stage("comparison"):
        started = time.monotonic()
        sides = [baseline, candidate]
        for warm_up in sides:
            warm_up()
        samples: tuple[list[float], list[float]] = ([], [])
        ratios: list[float] = []
        order = random.SystemRandom()
        while (estimate := stats.early(ratios)) is None:
            if _spent(method, len(ratios), time.monotonic() - started):
                estimate = stats.last(ratios)
                break
            for side in order.sample((0, 1), 2):
                samples[side].append(sides[side]())
            ratio = samples[0][-1] / samples[1][-1]
            ratios.append(1 / ratio if method.higher_is_better else ratio)
            progress.update("comparison", f"comparison: {len(ratios)} pairs")
    if estimate.interval is None:
        _log.warning("a verdict needs %d pairs: raise --budget", stats.MIN_PAIRS)
    return Comparison(
        verdict=estimate.verdict,
        speedup=estimate.speedup,
        interval=estimate.interval,
        confidence=stats.CONFIDENCE,
        metric=method.metric,
        baseline_samples=tuple(samples[0]),
        candidate_samples=tuple(samples[1]),
    )


def _spent(method: Method, pairs: int, elapsed: float) -> bool:
    if pairs < (1 if method.budget and not method.insists else stats.MIN_PAIRS):
        return False
    after_one_more = elapsed * (pairs + 2) / (pairs + 1)
    return pairs >= stats.MAX_PAIRS or after_one_more > (method.budget or DEFAULT_BUDGET)
