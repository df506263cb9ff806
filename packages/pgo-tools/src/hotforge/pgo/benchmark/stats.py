"""From paired timings to a verdict.

The interval is the Hodges-Lehmann one, from Wilcoxon's signed-rank test on the logarithms of the
ratios. Each pair runs in random order, so for equal commands each sign is a coin toss whatever
the noise looks like, and the test's error rate holds without assuming a distribution.

Looking at the data again and again would spoil that rate. So there are few looks, fixed in
advance, and each spends its own share of the allowed error.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

Verdict = Literal["faster", "slower", "not-significant"]

LOOKS = (12, 18, 27, 40, 60, 90, 135, 200, 300, 450, 675, 1000, 1500)
"""The numbers of pairs at which the data is looked at. One more look comes when the budget ends."""
MAX_PAIRS = 300
"""The budget counts as spent after so many."""
MIN_PAIRS = 8
"""The fewest pairs that can give an interval when the budget ends."""

LOOK_ERROR = 0.01 / len(LOOKS)
BUDGET_ERROR = 0.01
CONFIDENCE = 1 - LOOK_ERROR * len(LOOKS) - BUDGET_ERROR

LEVEL = 1.02
MIN_SPEED = 0.95
"""A build is delivered only if it is shown to have this share of the plain build's speed."""
_TIGHT = math.log(1.01)
_ROUGH_ERROR = 0.2


@dataclass(frozen=True)
class Estimate:
    speedup: float
    interval: tuple[float, float] | None

    @property
    def verdict(self) -> Verdict:
        if self.interval and self.interval[0] > 1:
            return "faster"
        if self.interval and self.interval[1] < 1:
            return "slower"
        return "not-significant"


def is_clear(found: Estimate, threshold: float | None) -> bool:
    """Whether it shows a gain, a loss or no difference, and lies on one side of `threshold`."""
    if not found.interval or found.interval[0] < (threshold or 0) <= found.interval[1]:
        return False
    return found.verdict != "not-significant" or is_level(found.interval)


def seems_slower(ratios: Sequence[float]) -> bool:
    """Whether more pairs may well show a loss that matters."""
    rough = estimate(ratios, _ROUGH_ERROR)
    return rough.verdict == "slower" and rough.speedup < MIN_SPEED


def standard_error(ratios: Sequence[float]) -> float:
    """That of the speed-up's logarithm, from the width of its 80% interval.

    A few disturbed runs would inflate a standard deviation, though they hardly move the estimate.
    """
    if (interval := estimate(ratios, _ROUGH_ERROR).interval) is None:
        return math.inf
    if math.isclose(*interval):  # A coarse metric has so many ties that ranks show no spread.
        return statistics.stdev(map(math.log, ratios)) / math.sqrt(len(ratios))
    return math.log(interval[1] / interval[0]) / (2 * statistics.NormalDist().inv_cdf(0.9))


def is_level(interval: tuple[float, float] | None) -> bool:
    """Whether the interval leaves room for no difference that anyone would notice."""
    return bool(interval and interval[0] >= 1 / LEVEL and interval[1] <= LEVEL)


def pairs_needed(pairs: int, found: Estimate) -> int | None:
    """How many pairs would likely tell more than these. None if no number would."""
    if is_clear(found, None) or pairs >= MAX_PAIRS:
        return None
    if found.interval is None:
        return LOOKS[0]
    margin = math.log(found.interval[1] / found.interval[0]) / 2
    difference = max(abs(math.log(found.speedup)), _TIGHT)
    # The margin shrinks with the square root of the pairs, and should end well inside the gap.
    return min(math.ceil(pairs * max(1.3 * margin / difference, 1.2) ** 2), MAX_PAIRS)


def estimate(ratios: Sequence[float], error: float = BUDGET_ERROR) -> Estimate:
    logs = [math.log(ratio) for ratio in ratios]
    means = sorted((a + b) / 2 for index, a in enumerate(logs) for b in logs[index:])
    centre = math.exp(statistics.median(means))
    if (cut := _critical_rank(len(logs), error)) < 0:
        return Estimate(centre, None)
    return Estimate(centre, (math.exp(means[cut]), math.exp(means[-1 - cut])))


@cache
def _critical_rank(pairs: int, error: float) -> int:
    """The largest rank sum whose two tails hold at most `error`; -1 if there is none."""
    middle = pairs * (pairs + 1) // 4
    if pairs > 100:  # The normal tail is the heavier one here, so this errs on the safe side.
        spread = math.sqrt(pairs * (pairs + 1) * (2 * pairs + 1) / 24)
        return math.floor(middle + statistics.NormalDist().inv_cdf(error / 2) * spread - 0.5)
    ways = [1] + [0] * middle
    for rank in range(1, pairs + 1):
        ways[rank:] = [a + b for a, b in zip(ways[rank:], ways, strict=False)]
    allowed = error / 2 * 2**pairs
    for total, count in enumerate(ways):
        allowed -= count
        if allowed < 0:
            return total - 1
    return middle
