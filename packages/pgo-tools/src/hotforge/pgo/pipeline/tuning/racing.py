"""Races the candidates that passed their checks."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

from hotforge.core import HotforgeError, progress
from hotforge.pgo.benchmark import race
from hotforge.pgo.benchmark.meter import Meter
from hotforge.pgo.pipeline.checks.base import Reference
from hotforge.pgo.pipeline.tuning.search import Trial
from hotforge.pgo.workloads.shell import Installed


def fastest(
    plain: Reference, runners: Sequence[Trial], leader: Trial | None, seconds: float, rounds: int
) -> Trial | None:
    """Note each runner's speed or failure, and return the best. The `leader` wins a tie."""
    workload, store, meter = plain.workload, plain.store, Meter(plain.method)

    def cost(build: Installed, name: str, timeout: float | None = None) -> float:
        value = build.measure(meter, name, timeout)
        return 1 / value if meter.method.higher_is_better else value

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
    for number, own in costs.items():
        runners[number].add_runs(race.gain(base, own), len(own))
    if not ranking:
        return None
    for number in ranking:
        if runners[number] is leader and race.lead(costs[number], costs[ranking[0]]) < 0.5:
            return leader
    return runners[ranking[0]]
