"""Which of two things is faster, and how sure that is."""

import logging
import math
import random
import time
from collections.abc import Callable
from dataclasses import dataclass

from hotforge.core import progress
from hotforge.pgo.benchmark import stats
from hotforge.pgo.benchmark.meter import Meter, Method

DEFAULT_BUDGET = 60.0

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The result of paired runs of a baseline and a candidate."""

    verdict: stats.Verdict
    speedup: float
    """Above 1 when the candidate is better."""
    interval: tuple[float, float] | None
    """None when the budget allowed too few pairs for one."""
    confidence: float
    metric: str
    baseline_samples: tuple[float, ...]
    candidate_samples: tuple[float, ...]
    unit: str = ""
    """The unit of the samples. It is empty for a bare number on stdout."""
    higher_is_better: bool = False
    lines_read: tuple[str, ...] = ()
    """For a metric on stdout, the line that was read from the baseline and from the candidate."""
    needed_budget: float | None = None
    """Without a verdict, the seconds that would likely give one. None if no budget would."""

    def __str__(self) -> str:
        spread = "too few pairs for an interval"
        if self.interval:
            low, high = self.interval
            spread = f"{self.confidence:.0%} interval {low:.3f} to {high:.3f}"
        return (
            f"{self.verdict}: {self.speedup:.3f} times the baseline's speed "
            f"({spread}; {len(self.baseline_samples)} pairs; metric {self.metric})"
        )


def advice(comparison: Comparison) -> str:
    """A sentence on what would give a verdict. It is empty if there is one."""
    if comparison.verdict != "not-significant":
        return ""
    if comparison.needed_budget:
        seconds = math.ceil(comparison.needed_budget)
        return f"A comparison of about {seconds} s would likely give a verdict: raise --budget."
    return (
        f"No budget would give a verdict: any difference is too small for {stats.MAX_PAIRS} pairs."
    )


def in_pairs(
    baseline: Callable[[], float], candidate: Callable[[], float], meter: Meter
) -> Comparison:
    """Run both in random order, after a warm-up, until the answer is clear or the budget ends."""
    method, sides = meter.method, [baseline, candidate]
    samples: tuple[list[float], list[float]] = ([], [])
    ratios: list[float] = []
    order = random.SystemRandom()
    with progress.stage("comparison"):
        started = time.monotonic()
        for warm_up in sides:
            warm_up()
        while (estimate := stats.early(ratios)) is None:
            if _is_spent(method, len(ratios), time.monotonic() - started):
                estimate = stats.final(ratios)
                break
            for side in order.sample((0, 1), 2):
                samples[side].append(sides[side]())
            ratio = samples[0][-1] / samples[1][-1]
            ratios.append(1 / ratio if method.higher_is_better else ratio)
            progress.update("comparison", f"comparison: {len(ratios)} pairs")
        seconds_per_pair = (time.monotonic() - started) / (len(ratios) + 1)
    if estimate.interval is None:
        _log.warning("a verdict needs %d pairs: raise --budget", stats.MIN_PAIRS)
    needed_pairs = stats.pairs_needed(ratios, estimate)
    return Comparison(
        verdict=estimate.verdict,
        speedup=estimate.speedup,
        interval=estimate.interval,
        confidence=stats.CONFIDENCE,
        metric=method.metric,
        baseline_samples=tuple(samples[0]),
        candidate_samples=tuple(samples[1]),
        unit=meter.unit or "",
        higher_is_better=method.higher_is_better,
        lines_read=tuple(meter.lines.values()),
        needed_budget=needed_pairs and (needed_pairs + 2) * seconds_per_pair,
    )


def _is_spent(method: Method, pairs: int, elapsed: float) -> bool:
    needs_verdict = method.require_min_pairs or not method.budget
    if pairs < (stats.MIN_PAIRS if needs_verdict else 1):
        return False
    after_one_more = elapsed * (pairs + 2) / (pairs + 1)
    return pairs >= stats.MAX_PAIRS or after_one_more > (method.budget or DEFAULT_BUDGET)
