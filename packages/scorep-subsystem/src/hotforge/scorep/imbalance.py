"""How evenly each region's time is spread over the ranks."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass

from hotforge.scorep import calltree


@dataclass(frozen=True)
class Spread:
    """Seconds. A rank that never entered the region counts with none."""

    least: float
    mean: float
    greatest: float
    slowest_rank: int


@dataclass(frozen=True)
class Imbalance:
    name: str
    inclusive: Spread
    exclusive: Spread


def _spread(seconds: Mapping[int, float]) -> Spread:
    slowest = max(seconds, key=seconds.__getitem__)
    values = seconds.values()
    return Spread(min(values), statistics.fmean(values), seconds[slowest], slowest)


def of(trees: Mapping[int, calltree.Node]) -> list[Imbalance]:
    """First comes the region whose slowest rank is furthest above the mean, in exclusive time."""
    if len(trees) < 2:
        return []
    by_rank = {
        rank: {region.name: region for region in calltree.regions(trees[rank])}
        for rank in sorted(trees)
    }
    found = []
    for name in sorted({name for regions in by_rank.values() for name in regions}):
        absent = calltree.Region(name)
        each = {rank: regions.get(name, absent) for rank, regions in by_rank.items()}
        inclusive = _spread({rank: region.inclusive for rank, region in each.items()})
        exclusive = _spread({rank: region.exclusive for rank, region in each.items()})
        found.append(Imbalance(name, inclusive, exclusive))
    return sorted(found, key=lambda each: each.exclusive.mean - each.exclusive.greatest)
