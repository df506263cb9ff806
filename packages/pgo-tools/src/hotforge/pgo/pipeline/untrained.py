"""The code that training never ran, ranked by the time that the held-out commands spend in it."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from hotforge.pgo.artifacts.symbols import stable_name
from hotforge.pgo.pipeline.plain import Plain
from hotforge.pgo.profiles import functions
from hotforge.pgo.reports.result import Untrained
from hotforge.pgo.workloads import time_profile
from hotforge.pgo.workloads.time_profile import Share

_MIN_SECONDS = 0.05
"""A shorter evaluation gives too few samples to rank by."""


def find(plain: Plain, counts: Mapping[str, int]) -> tuple[Untrained, ...]:
    """`counts` has each function of the profile, by its symbol."""
    reference = plain.reference
    is_held_out = reference.workload.compared_on == "eval" and bool(plain.time_profile)
    if not is_held_out or reference.runs[0].evaluation_seconds < _MIN_SECONDS:
        return ()
    assert plain.time_profile
    sampled = {symbol: 1 for _, symbol in plain.time_profile.by_function}
    workload = replace(reference.workload, train=())
    shares = time_profile.by_symbol(workload, plain.build.artifact, reference.store).shares
    in_hot_sources = {
        name for each in plain.baseline.hot.sources.values() for name in each.functions
    }
    return ranked(
        shares, {**counts, **sampled}, in_hot_sources if plain.baseline.hot.sources else None
    )


def ranked(
    shares: Sequence[Share], counts: Mapping[str, int], instrumented: Collection[str] | None
) -> tuple[Untrained, ...]:
    """An instrumented function that the profile does not list may have been inlined.

    Without a list of those, all functions were instrumented.
    """
    totals, found = Counter[str](), dict[str, float]()
    for name, count in counts.items():
        totals[stable_name(name)] += count
    for each in shares:
        name = stable_name(each.name)
        is_judged = name in totals or (instrumented is not None and name not in instrumented)
        if each.kind == "own" and is_judged and not totals[name]:
            found[each.name] = found.get(each.name, 0) + each.share
    symbols = sorted(found, key=lambda symbol: -found[symbol])
    names = functions.demangled(symbols)
    return tuple(Untrained(name, found[each]) for name, each in zip(names, symbols, strict=True))
