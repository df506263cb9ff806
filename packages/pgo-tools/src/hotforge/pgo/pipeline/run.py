"""The one pipeline, as a job tree:

    plain build, and its run of the workload  |  a wave of candidates, each from a recipe
    judge: check each, race those that pass, and then start another wave or
           measure the winner afresh

A resumed run trusts nothing that an earlier one made. It asks the cache again, which compares what
each build read with what is there now, and it repeats the checks.
"""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hotforge import jobtree
from hotforge.core import HotforgeError, cache, files, progress
from hotforge.core.errors import MAKE_ROOM
from hotforge.jobtree import Context, Function, Promise
from hotforge.jobtree.internal_api import Engine, reports
from hotforge.pgo.benchmark import comparison, race
from hotforge.pgo.benchmark.comparison import DEFAULT_BUDGET, Comparison
from hotforge.pgo.benchmark.meter import Meter
from hotforge.pgo.builders.target import Target
from hotforge.pgo.monitor.reuse import RunCache
from hotforge.pgo.pipeline import checks, stages
from hotforge.pgo.pipeline.checks.base import Finding, Reference, Subject
from hotforge.pgo.pipeline.plan import Plan
from hotforge.pgo.pipeline.result import Candidate
from hotforge.pgo.pipeline.space import Point
from hotforge.pgo.pipeline.stages import Build
from hotforge.pgo.pipeline.tuning import racing
from hotforge.pgo.pipeline.tuning.search import RACE_SHARE, Search, Trial, summary
from hotforge.pgo.toolchains.recipe import Recipe

_LOCAL_WAVE_SIZE, _CLUSTER_WAVE_SIZE = 5, 16
_SHORT_RACE_ROUNDS = 9
"""Without --tune. A difference that so few rounds miss is not worth more."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """The winner, with all that is known about it."""

    recipe: Recipe
    build: Build
    plain: Build
    findings: Mapping[str, Finding]
    peak_memory: int | None
    plain_peak_memory: int | None
    comparison: Comparison | None
    candidates: Sequence[Candidate]
    notes: Sequence[str]


@dataclass(frozen=True)
class _Task:
    plan: Plan
    target: Target
    store: cache.Cache

    @property
    def proof_marker(self) -> Path:
        """A file that shows that the winner was measured in this run."""
        return self.store.run_folder("proof") / "measured"

    def cache(self, job: Context) -> RunCache:
        return RunCache(self.store, job.leader, self.plan.fresh)


@dataclass(frozen=True)
class _Plain:
    build: Build
    reference: Reference
    run: str


def optimise(
    plan: Plan, target: Target, store: cache.Cache, jobs: Path, engine: Engine | None = None
) -> Outcome:
    """Find the fastest build that passes every check. An interrupted run goes on in `jobs`."""
    engine = engine or jobtree.Local(reuse_workers=True)  # Each new worker would import all this.
    wave_size = _LOCAL_WAVE_SIZE if isinstance(engine, jobtree.Local) else _CLUSTER_WAVE_SIZE
    search = Search(plan.space, plan.search_seconds, wave_size)
    task = _Task(plan, target, store)
    root = Function(pgo, task, search)
    try:
        outcome = jobtree.run(root, jobs, engine=engine, fail_fast=True)
        if not task.proof_marker.exists():  # The tree had finished before, on older inputs.
            files.remove_tree(jobs)
            outcome = jobtree.run(root, jobs, engine=engine, fail_fast=True)
        task.proof_marker.unlink()
        return outcome
    except jobtree.JobsFailed as failed:
        raise reports.cause(jobs, failed) from None


def describe(plan: Plan) -> dict[str, str]:
    """The stages that a run would go through, each with what it does."""
    search, workload = Search(plan.space, plan.search_seconds, 0), plan.workload
    recipes = [plan.space.recipe(point) for point in search.first_wave()]
    steps = [(each.name, each.description) for each in stages.plain_stages(plan)]
    if workload.evaluate:
        commands = dict.fromkeys([*workload.train, *workload.evaluate])
        steps.append(("plain run", "; ".join(commands)))
    for recipe in recipes:
        steps += [(each.name, each.description) for each in stages.stages_of(plan, recipe)]
    names = [name for name in checks.CHECKS if name != "command" or workload.check]
    steps.append(("checks", ", ".join(names)))
    if len(recipes) > 1:
        steps.append(("race", f"{len(recipes)} candidates"))
    if plan.search_seconds:
        steps.append(("search", f"more waves of recipes, for {plan.search_seconds:.0f} s"))
    if plan.compares:
        steps.append(("comparison", f"{'; '.join(workload.evaluate)} ({plan.method.metric})"))
    described: dict[str, str] = {}
    for name, what in steps:
        if described.get(name, what) != what:
            name = f"{name}, again"
        described.setdefault(name, what)
    return described


def pgo(job: Context, task: _Task, search: Search) -> Promise[Outcome]:
    """The root job. A mistake in the project or the commands shows in `plain`, and ends the run."""
    made = job.add_child(Function(plain, task))
    if task.target.builds_in_parallel:
        return _start_wave(job, task, search, made, search.first_wave())
    return job.set_follow_on(Function(_start_wave, task, search, made, search.first_wave()))


def plain(job: Context, task: _Task) -> _Plain:
    plan = task.plan
    build = stages.make_plain(plan, task.target, task.cache(job))
    reference = Reference(
        build.artifact, plan.space.baseline, build.inputs, plan.workload, plan.method, task.store
    )
    if plan.workload.evaluate:
        with progress.stage("plain run"):
            reference.runs.append(reference.observe(build.artifact, "plain"))
    return _Plain(build, reference, job.leader)


def _start_wave(
    job: Context, task: _Task, search: Search, made: _Plain | Promise[_Plain], wave: Sequence[Point]
) -> Promise[Outcome]:
    started = time.time()
    deadline = started + (search.seconds - search.spent) / (1 + RACE_SHARE)
    trials = []
    for number, point in enumerate(wave):
        is_optional = search.seconds and (number or search.best)
        limit = (job.leader, deadline) if is_optional else None
        trials.append(job.add_child(Function(candidate, task, point, limit)))
    return job.set_follow_on(Function(judge, task, search, made, trials, (job.leader, started)))


def candidate(
    job: Context, task: _Task, point: Point, deadline: tuple[str, float] | None = None
) -> Trial | None:
    """Build one recipe. Returns None if the run that set the deadline has passed it."""
    if deadline and deadline[0] == job.leader and time.time() > deadline[1]:
        return None
    trial, started = Trial(point, job.leader), time.monotonic()
    if task.plan.search_seconds:
        _log.info("candidate: %s", point)
    try:
        recipe = task.plan.space.recipe(point)
        trial.build = stages.make_candidate(task.plan, recipe, task.target, task.cache(job))
        trial.size = trial.build.artifact.native_size()
    except HotforgeError as error:
        if error.fix == MAKE_ROOM:
            raise
        trial.error = error
    trial.seconds = time.monotonic() - started
    return trial


def judge(
    job: Context,
    task: _Task,
    search: Search,
    made: _Plain,
    wave: Sequence[Trial | None],
    started: tuple[str, float],
) -> Promise[Outcome] | Outcome:
    """The follow-on of a wave, so that a race never runs beside a build."""
    new, began = [trial for trial in wave if trial], time.monotonic()
    building = time.time() - started[1] if started[0] == job.leader else sum(t.seconds for t in new)
    if made.run != job.leader:
        made = plain(job, task)
    search.trials += new
    runners = [each for each in (*new, search.best) if each and _passes(job, task, made, each)]
    search.best = _fastest(task.plan, search, made.reference, runners, building)
    for trial in sorted(search.trials, key=lambda each: -(each.speedup or 0)):
        if not search.best and _passes(job, task, made, trial):  # All in that race are out.
            search.best = trial
    for trial in new:
        if trial.error:
            _log.warning("%s is out: %s", trial.point, summary(trial.error))
    taken = building + time.monotonic() - began
    search.spent += taken
    if following := search.next_wave(taken / len(new) if new else search.seconds):
        return _start_wave(job, task, search, made, following)
    if not search.best:
        raise search.failure()
    outcome = _prove(task.plan, search, made)
    task.proof_marker.touch()
    return outcome


def _passes(job: Context, task: _Task, made: _Plain, trial: Trial) -> bool:
    """Run the checks on a candidate, unless this run has done so."""
    if trial.run != job.leader:
        again = candidate(job, task, trial.point)
        assert again
        trial.run, trial.build, trial.error = again.run, again.build, again.error
        trial.findings = None
    if trial.build and not trial.error and trial.findings is None:
        build = trial.build
        subject = Subject(made.reference, build.artifact, build.inputs, task.plan.tolerances)
        try:
            with progress.stage("checks"):
                trial.findings = checks.judge(subject)
            trial.peak_memory = subject.run.peak_memory if subject.run else None
        except HotforgeError as error:
            trial.error = error
    return not trial.error


def _fastest(
    plan: Plan, search: Search, reference: Reference, runners: Sequence[Trial], building: float
) -> Trial | None:
    if not runners or (len(runners) == 1 and not search.seconds):
        return runners[0] if runners else None
    if not search.seconds:
        seconds = (plan.method.budget or DEFAULT_BUDGET) / 3
        return racing.fastest(reference, runners, None, seconds, _SHORT_RACE_ROUNDS)
    seconds = max(min(RACE_SHARE * building, search.seconds - search.spent - building), 1e-3)
    best = racing.fastest(reference, runners, search.best, seconds, race.MAX_ROUNDS)
    if best:
        _log.info("best so far: %s, about %.2f times plain", best.point, best.speedup)
    return best


def _prove(plan: Plan, search: Search, made: _Plain) -> Outcome:
    """Measure the winner afresh. The race's timings favour a lucky winner, so none is reused."""
    winner, workload, store = search.best, plan.workload, made.reference.store
    assert winner
    assert winner.build
    assert winner.findings
    found = None
    if plan.compares:
        meter = Meter(plan.method)
        with (
            workload.installed(made.build.artifact, store) as before,
            workload.installed(winner.build.artifact, store) as after,
            store.exclusive_timing(),
        ):
            found = comparison.in_pairs(
                partial(before.measure, meter, "plain"),
                partial(after.measure, meter, "optimised"),
                meter,
            )
    notes = [*winner.build.notes, *(each.warning for each in winner.findings.values())]
    for note in filter(None, notes):
        _log.warning("%s", note)
    if not search.seconds:
        notes += [f"{t.point} is out: {summary(t.error)}" for t in search.trials if t.error]
    return Outcome(
        recipe=plan.space.recipe(winner.point),
        build=winner.build,
        plain=made.build,
        findings=winner.findings,
        peak_memory=winner.peak_memory,
        plain_peak_memory=max((each.peak_memory for each in made.reference.runs), default=None),
        comparison=found,
        candidates=search.candidates() if search.seconds or len(search.trials) > 1 else (),
        notes=[note for note in notes if note],
    )
