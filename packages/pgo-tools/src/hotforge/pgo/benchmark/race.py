"""Times several builds against each other, spending the runs on those that may win."""

import math
import random
import statistics
import time
from collections.abc import Callable, Mapping, Sequence

from hotforge.core import progress
from hotforge.pgo.benchmark import stats

MIN_ROUNDS = 5
MAX_ROUNDS = 60
_LARGE_GAP = 1.05

Costs = Sequence[float]
"""A runner's measurement in each round, where lower is better."""


def gain(slow: Costs, fast: Costs) -> float:
    """The speed-up over the rounds that both ran in, since the machine's speed drifts."""
    return stats.estimate(_ratios(slow, fast)).speedup


def lead(slow: Costs, fast: Costs) -> float:
    """The gain in standard errors."""
    return math.log(gain(slow, fast)) / max(stats.standard_error(_ratios(slow, fast)), 1e-9)


def _ratios(slow: Costs, fast: Costs) -> list[float]:
    return [a / b for a, b in zip(slow, fast, strict=False)]


def _is_beaten(costs: Costs, leader: Costs) -> bool:
    """A slow spell of the machine can fake a lead over a few rounds, but not a best run."""
    return lead(costs, leader) >= 3 and min(costs) > min(leader)


def ranked(costs: Mapping[int, Costs]) -> list[int]:
    """Order runners that ran equally many rounds, the best first."""
    usual = [statistics.median(each) for each in zip(*costs.values(), strict=True)]
    return sorted(costs, key=lambda runner: -gain(usual, costs[runner]))


def run(
    runners: Mapping[int, Callable[[], float | None]],
    seconds: float,
    max_rounds: int = MAX_ROUNDS,
    incumbent: int | None = None,
    overtime: float = 1,
) -> tuple[dict[int, Costs], list[int]]:
    """Each runner's costs, and the ranking of those that lasted to the end.

    A runner that gives None has failed, and is in neither. The `incumbent` takes part in every
    round, even once it is out, because the winner is judged against it. While a large gap is not
    yet certain, the race may take `overtime` times its `seconds`.
    """
    started, order = time.monotonic(), random.SystemRandom()
    costs: dict[int, list[float]] = {key: [] for key in runners}
    alive = list(runners)
    rounds = 0
    while alive:
        rounds += 1
        field = [key for key in costs if key in alive or key == incumbent]
        for key in order.sample(field, len(field)):
            if (cost := runners[key]()) is None:
                alive = [each for each in alive if each != key]
                del costs[key]
            else:
                costs[key].append(cost)
        progress.update("race", f"race: round {rounds}, {len(alive)} left")
        if rounds < MIN_ROUNDS or not alive:
            continue
        alive = ranked({key: costs[key] for key in alive})
        spent = (time.monotonic() - started) / seconds
        # Clear losers go at once, and the field narrows to two as the time runs out.
        room = max(2, math.ceil(len(runners) * min(1, 1.4 * (1 - spent))))
        alive = [key for key in alive[:room] if not _is_beaten(costs[key], costs[alive[0]])]
        # The choice no longer matters once no rival can be noticeably faster than the leader.
        rivals = ([cost * stats.LEVEL for cost in costs[key]] for key in alive[1:])
        is_settled = all(_is_beaten(each, costs[alive[0]]) for each in rivals)
        is_open = any(gain(costs[key], costs[alive[0]]) >= _LARGE_GAP for key in alive[1:2])
        if is_settled or spent >= (overtime if is_open else 1) or rounds >= max_rounds:
            break
    return dict(costs), alive
