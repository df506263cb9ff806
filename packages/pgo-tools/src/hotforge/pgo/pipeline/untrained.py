"""The code that training never ran, ranked by the time that the held-out commands spend in it."""

import json
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from hotforge.core import cache
from hotforge.pgo.artifacts.symbols import stable_name
from hotforge.pgo.monitor import inputs
from hotforge.pgo.monitor.inputs import Inputs
from hotforge.pgo.monitor.reuse import RunCache
from hotforge.pgo.pipeline.plain import Plain
from hotforge.pgo.profiles import functions
from hotforge.pgo.reports.result import Untrained
from hotforge.pgo.workloads import time_profile
from hotforge.pgo.workloads.time_profile import Share

_MIN_SECONDS = 0.05
"""A shorter evaluation gives too few samples to rank by."""


def find(plain: Plain, counts: Mapping[str, int], run_cache: RunCache) -> tuple[Untrained, ...]:
    """`counts` has each function of the profile, by its symbol."""
    reference = plain.reference
    is_held_out = reference.workload.compared_on == "eval" and bool(plain.time_profile)
    if not is_held_out or reference.runs[0].evaluation_seconds < _MIN_SECONDS:
        return ()
    trained = {*plain.baseline.trained, *reference.runs[0].trained}
    if all(counts.values()) and trained.issuperset(plain.build.artifact.native):
        return ()
    return ranked(_time_of_evaluation(plain, run_cache), counts, trained)


def ranked(
    shares: Sequence[Share], counts: Mapping[str, int], trained_binaries: Collection[str]
) -> tuple[Untrained, ...]:
    """A function that the profile does not list may have been inlined, if its binary was run."""
    totals, found = Counter[str](), dict[str, float]()
    for name, count in counts.items():
        totals[stable_name(name)] += count
    for each in shares:
        name = stable_name(each.name)
        is_judged = name in totals or each.file not in trained_binaries
        if each.kind == "own" and is_judged and not totals[name]:
            found[each.name] = found.get(each.name, 0) + each.share
    symbols = sorted(found, key=lambda symbol: -found[symbol])
    names = functions.demangled(symbols)
    return tuple(Untrained(name, found[each]) for name, each in zip(names, symbols, strict=True))


def _time_of_evaluation(plain: Plain, run_cache: RunCache) -> list[Share]:
    """One sampled run on the plain build, which a later run reuses while its inputs stand."""
    artifact, run, store = plain.build.artifact, plain.reference.runs[0], run_cache.store
    workload = replace(plain.reference.workload, train=())

    def fill(folder: Path) -> Inputs:
        shares = time_profile.by_symbol(workload, artifact, store).shares
        (folder / "shares.json").write_text(json.dumps([vars(each) for each in shares]))
        return inputs.collect(run.usage, [store.root, run.folder], workload.outputs)

    entry = run_cache.entry("held-out-time", cache.key(artifact.run_key(), repr(workload)), fill)
    return [Share(**each) for each in json.loads((entry.folder / "shares.json").read_text())]
