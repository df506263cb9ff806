"""Which of two things is faster, and how sure that is."""

import logging
import math
import random
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from hotforge.core import progress
from hotforge.pgo.benchmark import load, stats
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
    """Without a verdict, the seconds that would likely tell more. None if no budget would."""
    other_metrics: tuple["Comparison", ...] = ()
    """The same runs, by each further metric."""
    was_busy: bool = False
    """Whether other programs competed for the processors meanwhile."""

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
    """What would give a verdict, and whether the machine was too busy to trust one."""
    sentences = [_why_no_verdict(comparison)] if comparison.verdict == "not-significant" else []
    if comparison.was_busy and comparison.metric != "cpu":
        sentences.append(
            "Other programs kept every processor busy, so elapsed time cannot decide: "
            "measure again on a quiet machine, or give --metric cpu."
        )
    return " ".join(sentences)


def _why_no_verdict(comparison: Comparison) -> str:
    if stats.is_level(comparison.interval):
        return f"No budget would give a verdict: any difference is under {stats.LEVEL - 1:.0%}."
    if comparison.needed_budget:
        seconds = math.ceil(comparison.needed_budget)
        return (
            f"The interval is too wide to tell. About {seconds} s would narrow it: raise --budget."
        )
    return "The runs vary too much to tell: make each one longer, or quiet the machine."


def figure(value: float, digits: int = 4) -> str:
    """With that many significant digits and no exponent, such as 43,850 or 0.00001234."""
    return f"{Decimal(f'{value:.{digits}g}'):,f}"


def medians(comparison: Comparison) -> str:
    sides = comparison.baseline_samples, comparison.candidate_samples
    before, after = (
        f"{figure(statistics.median(each), 6)} {comparison.unit}".strip() for each in sides
    )
    return f"Median {comparison.metric}: {before} for the baseline, and {after} for the candidate"


def in_pairs(
    baseline: Callable[[], Sequence[float]], candidate: Callable[[], Sequence[float]], meter: Meter
) -> Comparison:
    """Run both in random order, after a warm-up, until the answer is clear or the budget ends.

    Each call gives a value for each of the meter's gauges.
    """
    method, sides = meter.method, [baseline, candidate]
    pairs: list[list[Sequence[float]]] = []
    order = random.SystemRandom()

    def ratios(index: int) -> list[float]:
        power = -1 if meter.gauges[index].higher_is_better else 1
        return [(before[index] / after[index]) ** power for before, after in pairs]

    with progress.stage("comparison"):
        started, load_before = time.monotonic(), load.now()
        for warm_up in sides:
            warm_up()
        while (estimate := stats.early(ratios(0), method.min_speedup)) is None:
            if _is_spent(method, len(pairs), time.monotonic() - started):
                estimate = stats.final(ratios(0))
                break
            values = {side: sides[side]() for side in order.sample((0, 1), 2)}
            pairs.append([values[0], values[1]])
            progress.update("comparison", f"comparison: {len(pairs)} pairs")
        seconds_per_pair = (time.monotonic() - started) / (len(pairs) + 1)
        was_busy = load.was_busy(load_before, load.now())
    if estimate.interval is None:
        _log.warning("a verdict needs %d pairs: raise --budget", stats.MIN_PAIRS)

    def comparison(index: int, found: stats.Estimate) -> Comparison:
        gauge, needed_pairs = meter.gauges[index], stats.pairs_needed(ratios(index), found)
        return Comparison(
            verdict=found.verdict,
            speedup=found.speedup,
            interval=found.interval,
            confidence=stats.CONFIDENCE,
            metric=gauge.name,
            baseline_samples=tuple(before[index] for before, _ in pairs),
            candidate_samples=tuple(after[index] for _, after in pairs),
            unit=gauge.unit or "",
            higher_is_better=gauge.higher_is_better,
            lines_read=tuple(gauge.lines.values()),
            needed_budget=needed_pairs and (needed_pairs + 2) * seconds_per_pair,
        )

    others = (comparison(n, stats.final(ratios(n))) for n in range(1, len(meter.gauges)))
    return replace(comparison(0, estimate), other_metrics=tuple(others), was_busy=was_busy)


def worsened(found: Comparison) -> str | None:
    """Which of the further metrics got significantly worse, or None if none did."""
    worse = (each for each in found.other_metrics if each.verdict == "slower")
    return "; ".join(f"{each.metric} got worse ({each})" for each in worse) or None


def shortfall(found: Comparison | None, min_speedup: float | None) -> str | None:
    """Why the comparison does not show `--min-speedup`, or None if it does."""
    if min_speedup is None or (found and found.interval and found.interval[0] >= min_speedup):
        return None
    lower_end = f"{found.interval[0]:.3f}" if found and found.interval else "unknown"
    return f"--min-speedup {min_speedup:g} is not shown: the interval's lower end is {lower_end}"


def _is_spent(method: Method, pairs: int, elapsed: float) -> bool:
    needs_verdict = method.require_min_pairs or not method.budget
    if pairs < (stats.MIN_PAIRS if needs_verdict else 1):
        return False
    after_one_more = elapsed * (pairs + 2) / (pairs + 1)
    return pairs >= stats.MAX_PAIRS or after_one_more > (method.budget or DEFAULT_BUDGET)
