"""One wave of candidates: build them, check them, and race those that pass against the leader."""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import replace

from hotforge.core import HotforgeError, progress
from hotforge.core.errors import DiskFullError
from hotforge.pgo import checks
from hotforge.pgo.benchmark import race
from hotforge.pgo.benchmark.comparison import DEFAULT_BUDGET
from hotforge.pgo.checks.base import Subject
from hotforge.pgo.pipeline import building, recipes
from hotforge.pgo.pipeline.plain import Plain
from hotforge.pgo.pipeline.plan import Work
from hotforge.pgo.pipeline.stages import Build
from hotforge.pgo.pipeline.standings import Out, Runner, Standings, Trial, summary
from hotforge.pgo.pipeline.tuning import racing, search
from hotforge.pgo.remedies import REMEDIES
from hotforge.pgo.replacing.preprocessing import InputsChangedError
from hotforge.pgo.toolchains.recipe import Recipe

_SHORT_RACE_ROUNDS, _MIN_RACE_SECONDS, _MAX_RACE_SECONDS = 24, 3, 20
"""Without --tune, a race may take half as long as its builds took, within these limits."""
_OVERTIME = 4

_log = logging.getLogger(__name__)


def contest(work: Work, plain: Plain, before: Standings, wave: Sequence[Recipe]) -> Standings:
    """The standings after these recipes have had their turn."""
    started, standings = time.monotonic(), before
    while wave:  # A candidate that must step down does so now, so that one race serves for all.
        attempts = building.build_all(work, plain.baseline, wave, _deadlines(work, before, wave))
        for recipe, attempt in zip(wave, attempts, strict=True):
            if attempt:
                standings = standings.updated(_verified(work, plain, standings, recipe, attempt))
        wave = standings.untried(standings.successors)
    standings = _raced(work, plain, before, standings, time.monotonic() - started)
    for recipe, error in standings.errors:
        if (recipe, error) not in before.errors:
            _log.warning("%s is out: %s", recipe.name, summary(error))
    return standings


def _deadlines(work: Work, standings: Standings, wave: Sequence[Recipe]) -> list[float]:
    """A search stops building in time for its race. It builds one candidate whatever the time."""
    if not (budget := work.plan.search_seconds):
        return [math.inf] * len(wave)
    deadline = time.time() + (budget - standings.seconds) / (1 + search.RACE_SHARE)
    return [math.inf, *[deadline] * (len(wave) - 1)]


def _verified(
    work: Work, plain: Plain, standings: Standings, recipe: Recipe, build: Build | HotforgeError
) -> Trial:
    if isinstance(build, HotforgeError):
        successor = recipes.successor(plain, recipe, None, build)
        return Out(recipe=recipe, build=None, reason=build, successor=successor)
    digest = build.artifact.native_digest()
    # The most cautious recipe may pass where another with the same binaries lacked evidence.
    is_cautious = plain.space.is_cautious(recipe)
    for earlier in (e for e in standings.shown if isinstance(e, Runner) or not is_cautious):
        if earlier.build and earlier.build.artifact.native_digest() == digest:
            return Out(recipe=recipe, build=build, reason=earlier.recipe)
    sources = plain.baseline.hot.sources.values()
    subject = Subject(
        plain=plain.reference,
        artifact=build.artifact,
        tolerances=work.plan.tolerances,
        added=[
            path
            for name, option in build.recipe.remedies.items()
            for path in REMEDIES[name].files(option)
        ],
        linked=(plain.build.linked, build.linked),
        outside={
            path: digest for each in sources for path, digest in each.preprocessed.outside.items()
        },
        has_other_compiler=recipe.toolchain.compiler.family != plain.space.baseline.compiler.family,
    )
    try:
        with progress.stage("checks"):
            findings = checks.judge(subject)
    except (DiskFullError, InputsChangedError):
        raise
    except HotforgeError as error:
        successor = recipes.successor(plain, recipe, build, error)
        return Out(recipe=recipe, build=build, reason=error, successor=successor)
    peak_memory = subject.run.peak_memory if subject.run else None
    return Runner(recipe=recipe, build=build, findings=findings, peak_memory=peak_memory)


def _raced(
    work: Work, plain: Plain, before: Standings, now: Standings, building: float
) -> Standings:
    """Race the new runners and the old leader. A killed run's result is not measured again."""
    plan, leader = work.plan, before.leader
    new = [each for each in now.trials[len(before.trials) :] if isinstance(each, Runner)]
    runners, incumbent = ([*new, leader], len(new)) if leader else (new, None)
    if not new or (len(runners) == 1 and not plan.search_seconds):
        return replace(now, seconds=before.seconds + building)
    seconds = max(building / 2, _MIN_RACE_SECONDS)
    seconds = min(seconds, plan.method.budget or DEFAULT_BUDGET, _MAX_RACE_SECONDS)
    rounds, overtime, is_new = _SHORT_RACE_ROUNDS, _OVERTIME, False
    if plan.search_seconds:
        seconds = search.race_seconds(plan.search_seconds, before.seconds, building)
        rounds, overtime = race.MAX_ROUNDS, 1

    def run() -> tuple[racing.Timings, float]:
        nonlocal is_new
        is_new, started = True, time.monotonic()
        timings = racing.run(plain.reference, runners, incumbent, seconds, rounds, overtime)
        return timings, building + time.monotonic() - started

    builds = [each.build.artifact.native_digest() for each in runners]
    timings, taken = work.steps.value("race", (builds, plan.workload.inputs), run)
    if not is_new:
        _log.info("the search resumes from where it stopped, with an earlier race's result")
    now = racing.judge(replace(now, seconds=before.seconds + taken), runners, incumbent, timings)
    if plan.search_seconds and (best := now.leader) and best.speed:
        _log.info("best so far: %s, %.2f times the first wave's best", best.recipe.name, best.speed)
    return now
