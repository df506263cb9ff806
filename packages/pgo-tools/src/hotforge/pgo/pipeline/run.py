"""The one pipeline. Each stage takes values and returns a new frozen one.

A killed run starts again at the top. It repeats the plain build, which shows whether anything has
changed meanwhile, and finds its time profile, compilations, trainings and races among its steps.
"""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from hotforge import jobtree
from hotforge.core import HotforgeError, files
from hotforge.jobtree.internal_api import Engine
from hotforge.pgo.benchmark.comparison import Comparison
from hotforge.pgo.checks.base import RejectedError
from hotforge.pgo.lines.profile import LineProfile
from hotforge.pgo.pipeline import building, confirming, line_views
from hotforge.pgo.pipeline import plain as plain_build
from hotforge.pgo.pipeline.contest import contest
from hotforge.pgo.pipeline.plain import Plain
from hotforge.pgo.pipeline.plan import Work
from hotforge.pgo.pipeline.recipes import next_recipes
from hotforge.pgo.pipeline.standings import Out, Runner, Standings, summary
from hotforge.pgo.reports.result import Candidate
from hotforge.pgo.workloads.time_profile import TimeProfile

_LOCAL_WAVE_SIZE, _CLUSTER_WAVE_SIZE = 5, 16

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Outcome:
    plain: Plain
    winner: Runner
    time_profile: TimeProfile | None
    """The winner's."""
    lines: LineProfile | None
    candidates: Sequence[Candidate]
    gains: Mapping[str, float]
    notes: Sequence[str]
    published: Comparison | None = None
    """With the wheel that the package's maintainers publish."""


def optimise(work: Work) -> Outcome:
    """Find the fastest build that passes every check."""
    plain, standings = plain_build.build_and_run(work), Standings()
    for run in plain.reference.runs[:1]:
        work = replace(
            work, plan=replace(work.plan, workload=replace(work.plan.workload, inputs=run.inputs))
        )
    while True:
        if wave := next_recipes(plain, standings, work.plan.search_seconds, wave_size(work.engine)):
            standings = contest(work, plain, standings, wave)
        elif not (leader := standings.leader):
            raise standings.failure()
        elif not leader.is_confirmed:
            standings = standings.updated(_confirmed(work, plain, leader))
        else:
            return _outcome(work, plain, standings.over_plain(), leader)


@contextmanager
def resumable(steps: Path, *, fresh: bool = False) -> Iterator[None]:
    """The folder outlasts only a run that is interrupted, or that fails in an unforeseen way."""
    building.end_jobs(steps)
    if fresh:
        files.remove_tree(steps)
    steps.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except HotforgeError as error:
        if not isinstance(error, jobtree.JobsFailed):
            files.remove_tree(steps)
        raise
    files.remove_tree(steps)


def wave_size(engine: Engine | None) -> int:
    return _LOCAL_WAVE_SIZE if isinstance(engine, jobtree.Local | None) else _CLUSTER_WAVE_SIZE


def _confirmed(work: Work, plain: Plain, leader: Runner) -> Runner | Out:
    try:
        return confirming.confirmed(work, plain, leader)
    except RejectedError as error:
        _log.warning("%s is out: %s", leader.recipe.name, summary(error))
        return Out(recipe=leader.recipe, build=leader.build, reason=error)


def _outcome(work: Work, plain: Plain, standings: Standings, winner: Runner) -> Outcome:
    plan, runs = work.plan, plain.reference.runs
    notes = [*winner.build.notes, *(f.warning for f in winner.findings.values() if f.warning)]
    if runs and not runs[0].times_delivered:
        notes.append("the timed commands run only programs that the build does not install")
    if winner.build.artifact.native_digest() == plain.build.artifact.native_digest():
        notes.append("every hot source had to keep its plain object, so this is the plain build")
    for note in (*plain.notes, *notes):
        _log.warning("%s", note)
    if not plan.search_seconds:
        notes += [f"{recipe.name} is out: {summary(error)}" for recipe, error in standings.errors]
    time, lines = None, None
    if plain.time_profile:
        time = plain_build.take_time_profile(work, winner.build.artifact, plain.reference)
    if time and work.target.replaces_objects:
        tried = [each.recipe for each in standings.trials if each.build]
        lines = line_views.of_winner(work, plain.baseline, winner.build, tried, time)
    return Outcome(
        plain=plain,
        winner=winner,
        time_profile=time,
        lines=lines,
        candidates=standings.candidates()
        if plan.search_seconds or len(standings.shown) > 1
        else (),
        gains=standings.gains(plain.space.default(plain.space.baseline)),
        notes=[*plain.notes, *notes],
    )
