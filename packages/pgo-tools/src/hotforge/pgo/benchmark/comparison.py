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
from hotforge.core.credentials import without_credentials
from hotforge.pgo.benchmark import load, stats
from hotforge.pgo.benchmark.meter import Gauge, Meter, Method

DEFAULT_BUDGET = 60.0
_OVERTIME_SECONDS, _OVERTIME_FACTOR = 300.0, 4
"""While a delivery is open, a comparison may take so long in all, or so many times its budget."""
_PLAIN_LOSS = 0.8

Pair = tuple[Sequence[float], Sequence[float]]
"""What one run of the baseline and one of the candidate measured."""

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
    by_command: tuple["Comparison", ...] = ()
    """The same runs for each timed command alone, if there are several."""
    command: str | None = None
    """The command, in a member of `by_command`."""

    @property
    def is_deliverable(self) -> bool:
        """Whether it shows the candidate within 5% of the baseline's speed, and nothing worse."""
        is_near = bool(self.interval and self.interval[0] >= stats.MIN_SPEED)
        return is_near and self.verdict != "slower" and not worsened(self)

    def __str__(self) -> str:
        spread = "too few pairs for an interval"
        if self.interval:
            low, high = self.interval
            spread = f"{self.confidence:.0%} interval {low:.3f} to {high:.3f}"
        return (
            f"{self.verdict}: {self.speedup:.3f} times the baseline's speed "
            f"({spread}; {len(self.baseline_samples)} pairs; metric {self.metric})"
            + (f" in: {self.command}" if self.command else "")
        )


class Compared:
    """A result that may have a comparison, whose figures it then shows as its own."""

    comparison: Comparison | None

    @property
    def verdict(self) -> stats.Verdict | None:
        return self.comparison.verdict if self.comparison else None

    @property
    def speedup(self) -> float | None:
        return self.comparison.speedup if self.comparison else None

    @property
    def interval(self) -> tuple[float, float] | None:
        return self.comparison.interval if self.comparison else None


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
    baseline: Callable[[], Sequence[float]],
    candidate: Callable[[], Sequence[float]],
    meter: Meter,
    commands: Sequence[str] = (),
    *,
    for_delivery: bool = False,
) -> Comparison:
    """Run both in random order, after a warm-up, until the answer is clear or the budget ends.

    Each call gives what `Meter.measure` gives for the `commands`. With `for_delivery`, the runs go
    on past the budget while it is open whether the candidate may be delivered.
    """
    method, sides, order = meter.method, [baseline, candidate], random.SystemRandom()
    pairs: list[Pair] = []
    limit = None  # The seconds allowed in all, once the budget is spent.
    with progress.stage("comparison"):
        started, load_before = time.monotonic(), load.now()
        for warm_up in sides:
            warm_up()
        while True:
            values = {side: sides[side]() for side in order.sample((0, 1), 2)}
            pairs.append((values[0], values[1]))
            progress.update("comparison", f"comparison: {len(pairs)} pairs")
            elapsed = time.monotonic() - started
            pace = elapsed / (len(pairs) + 1)
            if not limit and _is_spent(method, len(pairs), elapsed + pace, for_delivery):
                limit = max(_OVERTIME_SECONDS, _OVERTIME_FACTOR * elapsed)
                found = _compared(pairs, meter, commands, stats.BUDGET_ERROR, pace)
            elif len(pairs) in stats.LOOKS:
                found = _compared(pairs, meter, commands, stats.LOOK_ERROR, pace)
            else:
                continue
            if limit:
                can_look_again = any(len(pairs) < n <= limit / pace for n in stats.LOOKS)
                goes_on = _is_open(found) or (len(pairs) not in stats.LOOKS and _may_be_luck(found))
                if not (for_delivery and can_look_again and goes_on):
                    break
            elif worsened(found) or (_is_clear(found, method) and not _is_open(found)):
                break
        was_busy = load.was_busy(load_before, load.now())
    if found.interval is None:
        _log.warning("a verdict needs %d pairs: raise --budget", stats.MIN_PAIRS)
    return replace(found, was_busy=was_busy)


def _compared(
    pairs: Sequence[Pair], meter: Meter, commands: Sequence[str], error: float, pace: float
) -> Comparison:
    """One look at the pairs so far, each of which took `pace` seconds."""

    def column(index: int, gauge: Gauge, command: str | None = None) -> Comparison:
        before, after = (tuple(pair[side][index] for pair in pairs) for side in (0, 1))
        found = stats.estimate(_ratios(before, after, gauge.higher_is_better), error)
        needed_pairs = stats.pairs_needed(len(pairs), found)
        return Comparison(
            verdict=found.verdict,
            speedup=found.speedup,
            interval=found.interval,
            confidence=stats.CONFIDENCE,
            metric=gauge.name,
            baseline_samples=before,
            candidate_samples=after,
            unit=gauge.unit or "",
            higher_is_better=gauge.higher_is_better,
            lines_read=() if command else tuple(gauge.lines.values()),
            needed_budget=needed_pairs and (needed_pairs + 2) * pace,
            command=command and without_credentials(command),
        )

    whole, *others = (column(index, gauge) for index, gauge in enumerate(meter.gauges))
    own = enumerate(commands if len(commands) > 1 else (), len(meter.gauges))
    by_command = tuple(column(index, meter.gauges[0], command) for index, command in own)
    return replace(whole, other_metrics=tuple(others), by_command=by_command)


def _ratios(before: Sequence[float], after: Sequence[float], higher_is_better: bool) -> list[float]:
    return [b / a if higher_is_better else a / b for a, b in zip(before, after, strict=True)]


def _is_clear(found: Comparison, method: Method) -> bool:
    return stats.is_clear(stats.Estimate(found.speedup, found.interval), method.min_speedup)


def _is_open(found: Comparison) -> bool:
    """Whether more pairs may change `is_deliverable`. A gain in the sum may hide a part's loss."""
    if found.verdict == "slower" or worsened(found):
        return False
    return not found.is_deliverable or any(
        stats.seems_slower(_ratios(p.baseline_samples, p.candidate_samples, p.higher_is_better))
        for p in (*found.other_metrics, *found.by_command)
    )


def _may_be_luck(found: Comparison) -> bool:
    """The look at the budget's end errs most often, so it refuses no build for a modest loss."""
    return bool(found.interval and _PLAIN_LOSS < found.interval[1] < 1)


def worsened(found: Comparison) -> tuple[str, str] | None:
    """The cause and the fix, if a further metric is worse or a command is over 2% slower."""
    if worse := [each for each in found.other_metrics if each.verdict == "slower"]:
        cause = "; ".join(f"{each.metric} got worse ({each})" for each in worse)
        return cause, "leave out that --metric if it may get worse"
    if worse := [c for c in found.by_command if c.interval and c.interval[1] < 1 / stats.LEVEL]:
        cause = f"a timed command is {'; another is '.join(map(str, worse))}"
        return cause, "train on work like that command's, or give --eval without it"
    return None


def withheld(
    found: Comparison, candidate: str = "the optimised build", baseline: str = "the plain one"
) -> tuple[str, str]:
    """The cause and the fix, where the whole is slower or may be."""
    if found.verdict == "slower":
        return (
            f"{candidate} is slower than {baseline}",
            "do without it, or make --train more like --eval if they differ",
        )
    return (
        f"the runs vary too much to rule out that {candidate} is over "
        f"{1 - stats.MIN_SPEED:.0%} slower than {baseline}",
        "measure on a quiet machine, time longer runs, or raise --budget"
        + (", or give --metric cpu" if found.metric == "wall" else ""),
    )


def shortfall(found: Comparison | None, min_speedup: float | None) -> str | None:
    """Why the comparison does not show `--min-speedup`, or None if it does."""
    if min_speedup is None or (found and found.interval and found.interval[0] >= min_speedup):
        return None
    lower_end = f"{found.interval[0]:.3f}" if found and found.interval else "unknown"
    return f"--min-speedup {min_speedup:g} is not shown: the interval's lower end is {lower_end}"


def _is_spent(method: Method, pairs: int, after_one_more: float, needs_verdict: bool) -> bool:
    if pairs < stats.MIN_PAIRS and (needs_verdict or not method.budget):
        return False
    return pairs >= stats.MAX_PAIRS or after_one_more > (method.budget or DEFAULT_BUDGET)
