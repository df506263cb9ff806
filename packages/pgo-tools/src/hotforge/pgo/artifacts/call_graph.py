"""Which functions can call themselves again, and how much stack one such round takes."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property

from hotforge.pgo.artifacts.disassembly import Binary
from hotforge.pgo.artifacts.symbols import stable_name

_POINTER = "*"
"""A call through a pointer leads here, and from here to each function whose address is taken."""

Edges = Mapping[str, Mapping[str, int]]
"""For each caller and callee, the bytes of stack that the call takes."""


class CallGraph:
    """The functions of some binaries by name. The parts and copies of a function count as one."""

    def __init__(self, binaries: Iterable[Binary]) -> None:
        self.frames: dict[str, int] = defaultdict(int)
        self.callees: dict[str, set[str]] = defaultdict(set)
        self.last_callees: dict[str, set[str]] = defaultdict(set)
        self.jumps: dict[str, set[str]] = defaultdict(set)
        for binary in binaries:
            names = {address: stable_name(name) for address, name in binary.names.items()}
            taken = binary.pointed_to.union(*(code.addresses for code in binary.functions.values()))
            self.jumps[_POINTER] |= {names[each] for each in taken & names.keys()} - {"main"}
            for address, code in binary.functions.items():
                name = names[address]
                self.frames[name] = max(self.frames[name], code.frame)
                # gcc moves parts of a function into others, and a call of those is no recursion.
                self.callees[name] |= {
                    names.get(each or 0, _POINTER)
                    for each in code.calls
                    if not binary.names.get(each or 0, "").startswith(
                        (f"{name}.part", f"{name}.cold")
                    )
                }
                self.last_callees[name] |= {names.get(e or 0, _POINTER) for e in code.last_calls}
                self.jumps[name] |= {
                    names.get(each, name) if each else _POINTER for each in code.jumps
                }
        self.edges: Edges = {
            name: dict.fromkeys(self.callees[name], self.frames[name])
            | dict.fromkeys(targets - {name}, 0)
            for name, targets in self.jumps.items()
        }

    def round_through(self, name: str, *, by_pointers: bool = True) -> float:
        """The least stack that it takes from a call by this function until the next. May be inf."""
        frame, callees, least = self.frames[name], self.callees[name], math.inf
        if by_pointers:
            to_pointer = min(
                (self._to_pointer.get(each, math.inf) for each in callees), default=math.inf
            )
            least = to_pointer + self._from_pointer.get(name, math.inf)
        direct = _distances(self.edges, callees, goal=name, limit=least)
        return frame + min(least, direct.get(name, math.inf))

    def lost_tail_calls(self, new: "CallGraph") -> Iterator[str]:
        """The functions in a cycle of tail calls that a new build makes call the next one."""
        jumps = {name: dict.fromkeys(targets - {name}, 0) for name, targets in self.jumps.items()}
        jumps_from = cache(
            lambda name: _distances(jumps, jumps.get(name, ()), pointers=True).keys()
        )
        for name in [each for each in jumps if jumps[each] and each in new.frames]:
            last = new.last_callees[name] & new.callees[name]
            lost = jumps[name].keys() & last - new.jumps[name]
            if gained := last - self.callees[name] - lost:
                # A callee may be inlined with its calls, also one that this function jumps to.
                before = (self.callees[each] for each in _distances(jumps, [name]))
                called = set[str]().union(*before)
                called |= {
                    c for each in _distances(self.edges, called) for c in self.edges.get(each, ())
                }
                lost |= gained - called
            if any(each in jumps_from(name) and name in jumps_from(each) for each in lost):
                yield name

    @cached_property
    def _from_pointer(self) -> dict[str, int]:
        return _distances(self.edges, self.edges[_POINTER])

    @cached_property
    def _to_pointer(self) -> dict[str, int]:
        callers: dict[str, dict[str, int]] = defaultdict(dict)
        for caller, callees in self.edges.items():
            for callee, cost in callees.items():
                callers[callee][caller] = cost
        return _distances(callers, [_POINTER], pointers=True)


def _distances(
    edges: Edges,
    starts: Iterable[str],
    goal: str | None = None,
    limit: float = math.inf,
    *,
    pointers: bool = False,
) -> dict[str, int]:
    """Dijkstra's algorithm. It stops at the `goal`, and at distances of `limit`."""
    found, waiting = dict[str, int](), sorted((0, each) for each in starts)
    while waiting and goal not in found and waiting[0][0] < limit:
        distance, name = heapq.heappop(waiting)
        if name not in found and (pointers or name != _POINTER):
            found[name] = distance
            for callee, cost in edges.get(name, {}).items():
                heapq.heappush(waiting, (distance + cost, callee))
    return found
