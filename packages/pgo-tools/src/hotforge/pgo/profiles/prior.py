"""Made-up counts for every branch of a function, to be added to those of the training.

gcc optimises a block for size unless its count is high, even with -fprofile-partial-training, and
it does not vectorise a loop that training hardly ran. These counts are too small to sway the code
that training did run, and make the rest look like ordinary code whose loops turn many times.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

_ENTRY, _EXIT = 0, 1
_TURNS_OF_AN_INNER_LOOP = 2048
"""Shared among the loop's arcs, so that a large loop does not outweigh a short training."""


class Arc(NamedTuple):
    source: int
    target: int
    is_counted: bool
    """gcc works out the counts of the other arcs, since as much flows into a block as out of it."""
    is_fake: bool
    """For a call that may not return, as if it were a way to the function's exit."""


def counts(arcs: Sequence[Arc]) -> list[int]:
    """A count for each counted arc, such that every real arc has some flow."""
    flow = [0] * len(arcs)
    _cover(arcs, range(len(arcs)), _ENTRY, _EXIT, 1, flow)
    loops = _loops(arcs)
    for header, blocks in loops.items():
        inside = [n for n, arc in enumerate(arcs) if arc.source in blocks and arc.target in blocks]
        is_innermost = len(blocks & loops.keys()) == 1
        weight = max(_TURNS_OF_AN_INNER_LOOP // len(inside), 2) if is_innermost else 2
        _cover(arcs, inside, header, header, weight, flow)
    return [count for arc, count in zip(arcs, flow, strict=True) if arc.is_counted]


def _cover(
    arcs: Sequence[Arc], usable: Collection[int], start: int, end: int, weight: int, flow: list[int]
) -> None:
    """For each real arc, send `weight` from `start` through that arc to `end`."""
    ways_in = _shortest_ways(start, [(n, arcs[n].source, arcs[n].target) for n in usable], arcs)
    ways_out = _shortest_ways(end, [(n, arcs[n].target, arcs[n].source) for n in usable], arcs)
    before, after = defaultdict[int, int](int), defaultdict[int, int](int)
    for number in usable:
        source, target, _, is_fake = arcs[number]
        is_on_a_way = (source == start or source in ways_in) and (
            target == end or target in ways_out
        )
        if is_on_a_way and not is_fake:
            flow[number] += weight
            before[source] += weight
            after[target] += weight
    for ways, waiting in ((ways_in, before), (ways_out, after)):
        for block, (number, nearer) in reversed(ways.items()):
            flow[number] += waiting[block]
            waiting[nearer] += waiting[block]


def _shortest_ways(
    root: int, steps: Sequence[tuple[int, int, int]], arcs: Sequence[Arc]
) -> dict[int, tuple[int, int]]:
    """Each block that `root` reaches, the nearest first, with the arc and the block before it.

    A step is an arc's number, where it starts and where it leads. Fake arcs are the last resort.
    """
    leaving = defaultdict(list)
    for number, start, end in steps:
        leaving[start].append((number, end))
    ways: dict[int, tuple[int, int]] = {}
    for may_be_fake in (False, True):
        reached = [root, *ways]
        for block in reached:
            for number, end in leaving[block]:
                if end != root and end not in ways and (may_be_fake or not arcs[number].is_fake):
                    ways[end] = number, block
                    reached.append(end)
    return ways


def _loops(arcs: Sequence[Arc]) -> dict[int, set[int]]:
    """The blocks of each loop, by its header."""
    successors, predecessors = defaultdict(list), defaultdict(list)
    for arc in arcs:
        successors[arc.source].append(arc.target)
        predecessors[arc.target].append(arc.source)
    order, latches = {_ENTRY: 0}, defaultdict(list)
    path, on_path = [(_ENTRY, iter(successors[_ENTRY]))], {_ENTRY}
    while path:
        block, remaining = path[-1]
        if (target := next(remaining, None)) is None:
            on_path.remove(path.pop()[0])
        elif target in on_path:
            latches[target].append(block)
        elif target not in order:
            order[target] = len(order)
            on_path.add(target)
            path.append((target, iter(successors[target])))
    loops = {}
    for header, pending in latches.items():
        blocks = loops[header] = {header}
        for block in pending:
            if block not in blocks and order.get(block, -1) > order[header]:
                blocks.add(block)
                pending += predecessors[block]
    return loops
