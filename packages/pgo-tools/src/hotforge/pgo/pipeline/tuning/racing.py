"""Races the candidates that passed their checks, and compares a winner with the plain build."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

from hotforge.core import HotforgeError, cache, progress
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.benchmark import comparison, race
from hotforge.pgo.benchmark.comparison import Comparison
from hotforge.pgo.benchmark.meter import Meter, Method
from hotforge.pgo.checks.base import Reference
from hotforge.pgo.pipeline.standings import Out, Runner, Standings
from hotforge.pgo.workloads.shell import Installed, Workload

MIN_REMEDY_GAIN = 1.01
"""A remedy has a price, so it must gain this much."""


@dataclass(frozen=True)
class Timings:
    """What a race measured. Runners go by their place in the list that it was given."""

    costs: Mapping[int, race.Costs]
    ranking: Sequence[int]
    """The runners that lasted to the end, the best first."""
    errors: Mapping[int, HotforgeError]


def run(
    plain: Reference,
    runners: Sequence[Runner],
    incumbent: int | None,
    seconds: float,
    rounds: int,
    overtime: float,
) -> Timings:
    """The `incumbent` led before this race, and so takes part in every round."""
    workload, store, meter = plain.workload, plain.store, Meter(plain.method)
    timeout, errors = min(workload.timeout, 30 + 10 * plain.runs[0].evaluation_seconds), {}

    def cost(number: int, build: Installed) -> float | None:
        try:
            value = build.measure(meter, "optimised", timeout)[0]
        except HotforgeError as error:
            errors[number] = error
            return None
        return 1 / value if meter.gauges[0].higher_is_better else value

    with ExitStack() as stack:
        builds = [stack.enter_context(workload.installed(r.build.artifact, store)) for r in runners]
        stack.enter_context(store.exclusive_timing())
        stack.enter_context(progress.stage("race"))
        timers = {number: partial(cost, number, build) for number, build in enumerate(builds)}
        timed = race.run(timers, seconds, rounds, incumbent, overtime)
    return Timings(*timed, errors)


def judge(
    standings: Standings, runners: Sequence[Runner], incumbent: int | None, timings: Timings
) -> Standings:
    """Note each runner's speed or failure, and who leads now. The `incumbent` wins a tie."""
    costs, ranking = timings.costs, timings.ranking
    for number, error in timings.errors.items():
        runner = runners[number]
        standings = standings.updated(Out(recipe=runner.recipe, build=runner.build, reason=error))
    if not costs:
        return standings
    # A race's speeds are relative to a runner that ran in all its rounds.
    longest = ranking[0] if ranking else max(costs, key=lambda number: len(costs[number]))
    anchor = incumbent if incumbent is not None and incumbent in costs else longest
    if not (speed := runners[anchor].speed):  # Nothing ties this race to an earlier one.
        standings, speed = standings.rescaled(None), 1
    for number, own in costs.items():
        timed = runners[number].with_runs(speed * race.gain(costs[anchor], own), len(own))
        standings = standings.updated(timed)
    pair = costs[anchor], costs[longest]
    if runners[longest].recipe.remedies == runners[anchor].recipe.remedies:
        has_won = race.lead(*pair) >= 0.5
    else:
        has_won = race.lead(*pair) >= 1.5 and race.gain(*pair) >= MIN_REMEDY_GAIN
    return replace(standings, leading=runners[longest if has_won else anchor].recipe)


def compare(
    workload: Workload, plain: Artifact, optimised: Artifact, method: Method, store: cache.Cache
) -> Comparison:
    """Time two builds in pairs, while nothing else builds."""
    meter = Meter(method)
    with (
        workload.installed(plain, store) as before,
        workload.installed(optimised, store) as after,
        store.exclusive_timing(),
    ):
        return comparison.in_pairs(
            partial(before.measure, meter, "plain"),
            partial(after.measure, meter, "optimised"),
            meter,
            workload.evaluate,
            for_delivery=True,
        )
