"""Races the candidates that passed their checks, and measures a winner."""

import time
from collections.abc import Sequence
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
        base, costs, ranking = race.run(partial(cost, reference, "plain"), timers, seconds, rounds)
    ahead = next((own for number, own in costs.items() if runners[number] is leader), None)
    known = leader and leader.speedup
    for number, own in costs.items():
        if ahead and known:  # The plain build runs in few rounds.
            runners[number].add_runs(known * race.gain(ahead, own), len(own))
        else:
            runners[number].add_runs(race.gain(base, own), len(own))
    if not ranking:
        return None
    winner = runners[ranking[0]]
    if not leader or not ahead:
        return winner
    lead, gain = race.lead(ahead, costs[ranking[0]]), race.gain(ahead, costs[ranking[0]])
    if winner.recipe.remedies == leader.recipe.remedies:
        return winner if lead >= 0.5 else leader
    return winner if lead >= 1.5 and gain >= MIN_REMEDY_GAIN else leader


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
