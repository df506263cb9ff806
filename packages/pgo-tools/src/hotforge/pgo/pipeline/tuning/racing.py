"""Races the candidates that passed their checks, and measures a winner."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial

from hotforge.core import HotforgeError, cache, progress
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.benchmark import comparison, race
from hotforge.pgo.benchmark.comparison import Comparison
from hotforge.pgo.benchmark.meter import Meter, Method
from hotforge.pgo.pipeline.checks.base import Reference
from hotforge.pgo.pipeline.tuning.search import MIN_REMEDY_GAIN, Trial
from hotforge.pgo.workloads.shell import Installed, Workload


def fastest(
    plain: Reference, runners: Sequence[Trial], leader: Trial | None, seconds: float, rounds: int
) -> Trial | None:
    """Note each runner's speed or failure, and return the best. The `leader` wins a tie."""
    workload, store, meter = plain.workload, plain.store, Meter(plain.method)

    def cost(build: Installed, name: str, timeout: float | None = None) -> float:
        value = build.measure(meter, name, timeout)[0]
        return 1 / value if meter.gauges[0].higher_is_better else value

    def attempt(trial: Trial, build: Installed, timeout: float) -> float | None:
        try:
            return cost(build, "optimised", timeout)
        except HotforgeError as error:
            trial.error = error
            return None

    with ExitStack() as stack:
        reference = stack.enter_context(workload.installed(plain.artifact, store))
        builds = {
            number: stack.enter_context(workload.installed(trial.build.artifact, store))
            for number, trial in enumerate(runners)
            if trial.build
        }
        stack.enter_context(store.exclusive_timing())
        stack.enter_context(progress.stage("race"))
        started = time.monotonic()
        cost(reference, "plain")
        timeout = min(workload.timeout, 30 + 10 * (time.monotonic() - started))
        timers = {n: partial(attempt, runners[n], build, timeout) for n, build in builds.items()}
        incumbent = next((number for number in builds if runners[number] is leader), None)
        timed = race.run(partial(cost, reference, "plain"), timers, seconds, rounds, incumbent)
    return judge(runners, incumbent, *timed)


def judge(
    runners: Sequence[Trial],
    incumbent: int | None,
    base: race.Costs,
    costs: Mapping[int, race.Costs],
    ranking: Sequence[int],
) -> Trial | None:
    """Note each runner's speed, and return the one that leads from now on."""
    if not costs:
        return None
    # The plain build runs in few rounds, so all speeds are relative to a runner that ran in all.
    longest = ranking[0] if ranking else max(costs, key=lambda number: len(costs[number]))
    anchor = incumbent if incumbent is not None and incumbent in costs else longest
    speed = runners[anchor].speedup or race.gain(base, costs[anchor])
    for number, own in costs.items():
        runners[number].add_runs(speed * race.gain(costs[anchor], own), len(own))
    if not ranking:
        return None
    leader, winner = runners[anchor], runners[ranking[0]]
    pair = costs[anchor], costs[ranking[0]]
    if winner.recipe.remedies == leader.recipe.remedies:
        return winner if race.lead(*pair) >= 0.5 else leader
    return winner if race.lead(*pair) >= 1.5 and race.gain(*pair) >= MIN_REMEDY_GAIN else leader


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
        )
