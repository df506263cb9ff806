"""The one pipeline. Each stage takes values and returns a new frozen one.

A killed run starts again at the top. It finds its builds in the cache, which compares what each
build read with what is there now, and its races in `Work.state`. It repeats the checks.
"""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from hotforge import jobtree
from hotforge.core import HotforgeError, UsageError, files
from hotforge.jobtree.internal_api import Engine
from hotforge.pgo.checks.base import ProjectError, RejectedError
from hotforge.pgo.checks.same_inputs import InputsChangedError
from hotforge.pgo.pipeline import confirming, earlier
from hotforge.pgo.pipeline import plain as plain_build
from hotforge.pgo.pipeline.contest import contest
from hotforge.pgo.pipeline.plain import Plain
from hotforge.pgo.pipeline.plan import Work
from hotforge.pgo.pipeline.space import Point
from hotforge.pgo.pipeline.standings import Out, Runner, Standings, summary
from hotforge.pgo.pipeline.tuning import search
from hotforge.pgo.reports.result import Candidate
from hotforge.pgo.toolchains.base import usual_level
from hotforge.pgo.workloads.time_profile import TimeProfile
from hotforge.pgo.workloads.training import ProfileError

T = TypeVar("T")

_LOCAL_WAVE_SIZE, _CLUSTER_WAVE_SIZE = 5, 16
_LAST_KNOBS = 6

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Outcome:
    plain: Plain
    winner: Runner
    time_profile: TimeProfile | None
    """The winner's."""
    candidates: Sequence[Candidate]
    gains: Mapping[str, float]
    notes: Sequence[str]


def optimise(work: Work, deliver: Callable[[Outcome], T]) -> T:
    """Find the fastest build that passes every check, and hand it to `deliver`."""
    with _resumable(work.state):
        plain = plain_build.build_and_run(work)
        standings = contest(work, plain, Standings(), plain.first_wave)
        # This repeats only if the leader turns out to be wrong or slow when it is confirmed.
        while not (winner := standings.leader) or not winner.is_confirmed:
            standings = _fall_back_if_all_are_out(work, plain, standings)
            standings = _try_remedies(work, plain, standings)
            standings = _search(work, plain, standings)
            standings = _confirm(work, plain, standings)
            standings = _try_other_code_if_slower(work, plain, standings)
        if not winner.comparison or winner.comparison.is_deliverable:
            earlier.save_winner(work, winner.point)
        return deliver(_outcome(work, plain, standings, winner))


def once_more_if_inputs_change(task: Callable[[Work], T], work: Work) -> T:
    """The cache then keeps all that did not read the changed file."""
    try:
        return task(work)
    except InputsChangedError as error:
        _log.warning("%s, so what read it is made again", error.cause)
        return task(replace(work, cache=replace(work.cache, run=f"{work.cache.run}, again")))


@contextmanager
def _resumable(state: Path) -> Iterator[None]:
    """The folder outlasts only a run that is interrupted, or that fails in an unforeseen way."""
    state.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except HotforgeError as error:
        if not isinstance(error, jobtree.JobsFailed):
            files.remove_tree(state)
        raise
    files.remove_tree(state)


def _fall_back_if_all_are_out(work: Work, plain: Plain, standings: Standings) -> Standings:
    """Try ever more cautious recipes until one passes. Raises if none does."""
    space = work.plan.space
    for point in standings.untried([*plain.defaults, space.most_cautious, *space.fallbacks()]):
        own = [error for each, error in standings.errors if each.toolchain == space.baseline]
        is_hopeless = own and isinstance(own[-1], ProjectError | ProfileError | UsageError)
        if not standings.leader and not is_hopeless:
            standings = contest(work, plain, standings, [point])
    if not standings.leader:
        raise standings.failure()
    return standings


def _try_remedies(work: Work, plain: Plain, standings: Standings) -> Standings:
    """Each remedy is added to the leader, so those that win add up."""
    for name, option in plain.remedies.items():
        if leader := standings.leader:
            point = replace(leader.point, remedies={**leader.point.remedies, name: option})
            standings = contest(work, plain, standings, [point])
    return standings


def wave_size(engine: Engine | None) -> int:
    return _LOCAL_WAVE_SIZE if isinstance(engine, jobtree.Local | None) else _CLUSTER_WAVE_SIZE


def _search(work: Work, plain: Plain, standings: Standings) -> Standings:
    plan, size = work.plan, 0 if plain.is_silent else wave_size(work.engine)
    while points := standings.untried(
        search.next_wave(plan.space, standings, plan.search_seconds, size)
    ):
        standings = contest(work, plain, standings, points)
    return standings


def _confirm(work: Work, plain: Plain, standings: Standings) -> Standings:
    if not (leader := standings.leader) or leader.is_confirmed:
        return standings
    try:
        return standings.updated(confirming.confirmed(work, plain, leader))
    except RejectedError as error:
        _log.warning("%s is out: %s", leader.point, summary(error))
        return standings.updated(Out(point=leader.point, build=leader.build, reason=error))


def _try_other_code_if_slower(work: Work, plain: Plain, standings: Standings) -> Standings:
    """Once, turn the last knobs, which take back what a profile does. A search has tried them."""
    slower = [
        each
        for each in standings.trials
        if isinstance(each, Runner) and each.comparison and each.comparison.verdict == "slower"
    ]
    if slower != [standings.leader] or work.plan.search_seconds or plain.is_silent:
        return standings
    if points := standings.untried(work.plan.space.with_other_code(slower[0].point)[-_LAST_KNOBS:]):
        _log.warning("%s is slower than plain, so other code is tried", slower[0].point)
    return contest(work, plain, standings, points)


def _outcome(work: Work, plain: Plain, standings: Standings, winner: Runner) -> Outcome:
    plan, runs = work.plan, plain.reference.runs
    notes = [*winner.build.notes, *(f.warning for f in winner.findings.values() if f.warning)]
    if winner.measured_on:
        notes.append(
            f"the binaries are as they were on {winner.measured_on}, so that verdict stands"
        )
    if runs and not runs[0].times_delivered:
        notes.append("the timed commands run only programs that the build does not install")
    for note in (*plain.notes, *notes):
        _log.warning("%s", note)
    if not plan.search_seconds:
        notes += [f"{point} is out: {summary(error)}" for point, error in standings.errors]
    had_a_choice = plan.search_seconds or len(standings.trials) > 1
    return Outcome(
        plain=plain,
        winner=winner,
        time_profile=plain.time_profile
        and plain_build.take_time_profile(work, winner.build.artifact),
        candidates=standings.candidates(plan.space.recipe) if had_a_choice else (),
        gains=standings.gains(
            winner, Point(plan.space.baseline), usual_level(plain.build.compiled.compilations)
        ),
        notes=[*plain.notes, *notes],
    )
