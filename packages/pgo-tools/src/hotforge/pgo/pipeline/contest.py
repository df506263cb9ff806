"""One wave of candidates: build them, check them, and race those that pass against the leader."""

import logging
import math
import pickle
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hotforge.core import HotforgeError, cache, files, progress
from hotforge.core.errors import DiskFullError
from hotforge.pgo import checks
from hotforge.pgo.benchmark import race
from hotforge.pgo.benchmark.comparison import DEFAULT_BUDGET
from hotforge.pgo.checks.base import Subject
from hotforge.pgo.checks.same_inputs import InputsChangedError
from hotforge.pgo.pipeline import building, curing
from hotforge.pgo.pipeline.plain import Plain
from hotforge.pgo.pipeline.plan import Work
from hotforge.pgo.pipeline.space import Point
from hotforge.pgo.pipeline.stages import Build
from hotforge.pgo.pipeline.standings import Out, Runner, Standings, Trial, summary
from hotforge.pgo.pipeline.tuning import racing, search
from hotforge.pgo.remedies import REMEDIES

_SHORT_RACE_ROUNDS, _SHORT_RACE_SECONDS = 24, 20
"""The limits of a race without --tune."""

_log = logging.getLogger(__name__)


def contest(work: Work, plain: Plain, standings: Standings, points: Sequence[Point]) -> Standings:
    """The standings after these points have had their turn. None has a second turn."""
    if not (points := standings.untried(points)):
        return standings
    started, before = time.monotonic(), standings
    while points:
        recipes = [work.plan.space.recipe(point) for point in points]
        attempts = building.build_all(
            work, plain.baseline, recipes, _deadlines(work, before, points)
        )
        unchecked = standings
        for point, attempt in zip(points, attempts, strict=True):
            if attempt:
                standings = standings.updated(_verified(work, plain, standings, point, attempt))
        _warn_of_new_errors(unchecked, standings)  # Before the next builds, which may take long.
        cured = (
            curing.next_point(work.plan.space, plain.build, each)
            for each in standings.trials
            if each.point in points
        )
        points = standings.untried([*filter(None, cured)])
    raced = _raced(work, plain, before, standings, time.monotonic() - started)
    _warn_of_new_errors(standings, raced)
    _discard_losers_workspaces(work, raced)
    return raced


def _warn_of_new_errors(before: Standings, now: Standings) -> None:
    for point, error in now.errors:
        if (point, error) not in before.errors:
            _log.warning("%s is out: %s", point, summary(error))


def _deadlines(work: Work, standings: Standings, points: Sequence[Point]) -> list[float]:
    """A search stops building in time for its race. It builds one candidate whatever the time."""
    if not (budget := work.plan.search_seconds):
        return [math.inf] * len(points)
    deadline = time.time() + (budget - standings.seconds) / (1 + search.RACE_SHARE)
    return [deadline if standings.leader else math.inf, *[deadline] * (len(points) - 1)]


def _verified(
    work: Work, plain: Plain, standings: Standings, point: Point, build: Build | HotforgeError
) -> Trial:
    if isinstance(build, HotforgeError):
        return Out(point=point, build=None, reason=build)
    digest = build.artifact.native_digest()
    for earlier in standings.trials if digest else ():
        if earlier.build and earlier.build.artifact.native_digest() == digest:
            return Out(point=point, build=build, reason=earlier.point)
    added = [
        path
        for name, option in build.recipe.remedies.items()
        for path in REMEDIES[name].files(option)
    ]
    subject = Subject(
        plain=plain.reference,
        artifact=build.artifact,
        inputs=build.inputs,
        tolerances=work.plan.tolerances,
        added=added,
        linked=build.linked,
        compilations=build.compiled.compilations,
        has_other_compiler=point.toolchain.compiler.family
        != work.plan.space.baseline.compiler.family,
    )
    try:
        with progress.stage("checks"):
            findings = checks.judge(subject)
    except (DiskFullError, InputsChangedError):
        raise
    except HotforgeError as error:
        return Out(point=point, build=build, reason=error)
    peak_memory = subject.run.peak_memory if subject.run else None
    return Runner(point=point, build=build, findings=findings, peak_memory=peak_memory)


def _raced(
    work: Work, plain: Plain, before: Standings, now: Standings, building: float
) -> Standings:
    """Race the new runners and the old leader. A killed run's result is not measured again."""
    plan, leader = work.plan, before.leader
    new = [each for each in now.trials[len(before.trials) :] if isinstance(each, Runner)]
    runners, incumbent = ([*new, leader], len(new)) if leader else (new, None)
    if not new or (len(runners) == 1 and not plan.search_seconds):
        return replace(now, seconds=before.seconds + building)
    seconds, rounds = (
        min(plan.method.budget or DEFAULT_BUDGET, _SHORT_RACE_SECONDS),
        _SHORT_RACE_ROUNDS,
    )
    if plan.search_seconds:
        seconds = search.race_seconds(plan.search_seconds, before.seconds, building)
        rounds = race.MAX_ROUNDS
    names = [(str(each.point), each.build.artifact.native_digest()) for each in runners]
    if (saved := work.state / f"race-{cache.key(names)}").exists():
        _log.info("the search resumes from where it stopped, with an earlier race's result")
    else:
        started = time.monotonic()
        timings = racing.run(plain.reference, runners, incumbent, seconds, rounds)
        with files.replacing(saved) as partial:
            partial.write_bytes(pickle.dumps((timings, building + time.monotonic() - started)))
    timings, taken = pickle.loads(saved.read_bytes())
    now = racing.judge(replace(now, seconds=before.seconds + taken), runners, incumbent, timings)
    if plan.search_seconds and now.leader and now.leader.speed:
        _log.info("best so far: %s, about %.2f times plain", now.leader.point, now.leader.speed)
    return now


def _discard_losers_workspaces(work: Work, standings: Standings) -> None:
    """Workspaces are kept for tests and new links, and a long search would fill the disk."""
    if work.plan.search_seconds and standings.leader and not work.target.keeps_build_folder:
        workspaces = {each.build.compiled.workspace for each in standings.trials if each.build}
        for path in map(Path, workspaces - {standings.leader.build.compiled.workspace}):
            if path.name.startswith(work.store.scratch_prefix):
                files.remove_tree(path)
