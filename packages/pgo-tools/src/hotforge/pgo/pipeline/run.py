"""The one pipeline, as a job tree:

    plain build, its run of the workload, and its time profile
    a wave of candidates, each from a recipe
    judge: check each, race those that pass, and then start another wave, such as of the remedies
           that the time profile calls for, or measure the winner afresh

A resumed run trusts nothing that an earlier one made. It asks the cache again, which compares what
each build read with what is there now, and it repeats the checks.
"""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from hotforge import jobtree
from hotforge.core import HotforgeError, cache, files, progress
from hotforge.core.errors import MAKE_ROOM
from hotforge.jobtree import Context, Function, Promise
from hotforge.jobtree.internal_api import Engine, reports
from hotforge.pgo.benchmark import comparison, race
from hotforge.pgo.benchmark.comparison import DEFAULT_BUDGET, Comparison
from hotforge.pgo.builders.target import Target
from hotforge.pgo.monitor.reuse import RunCache
from hotforge.pgo.pipeline import checks, hotspots, stages
from hotforge.pgo.pipeline.checks.base import Finding, Reference, Subject
from hotforge.pgo.pipeline.plan import Plan
from hotforge.pgo.pipeline.result import Candidate
from hotforge.pgo.pipeline.space import Point
from hotforge.pgo.pipeline.stages import Build
from hotforge.pgo.pipeline.tuning import racing, remedies
from hotforge.pgo.pipeline.tuning.search import RACE_SHARE, Search, Trial, summary
from hotforge.pgo.remedies.base import Programs
from hotforge.pgo.sources import listing
from hotforge.pgo.toolchains.recipe import Recipe
from hotforge.pgo.workloads import time_profile
from hotforge.pgo.workloads.time_profile import TimeProfile

_LOCAL_WAVE_SIZE, _CLUSTER_WAVE_SIZE = 5, 16
_SHORT_RACE_ROUNDS, _SHORT_RACE_SECONDS = 24, 20
"""The limits of a race without --tune."""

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
    time_before: TimeProfile | None
    time_after: TimeProfile | None
    gains: Mapping[str, float]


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
    time_profile: TimeProfile | None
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
        steps.append(("time profile", "; ".join(workload.train or workload.evaluate)))
    for recipe in recipes:
        steps += [(each.name, each.description) for each in stages.stages_of(plan, recipe)]
    names = [name for name in checks.CHECKS if name != "command" or workload.check]
    steps.append(("checks", ", ".join(names)))
    if len(recipes) > 1:
        steps.append(("race", f"{len(recipes)} candidates"))
    if optional := [knob for knob, options in plan.space.remedies.items() if options[1:]]:
        steps.append(("remedies", f"if the time profile calls for them: {', '.join(optional)}"))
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
    return job.set_follow_on(Function(first_wave, task, search, made))


def plain(job: Context, task: _Task) -> _Plain:
    plan = task.plan
    build = stages.make_plain(plan, task.target, task.cache(job))
    reference = Reference(
        build.artifact, plan.space.baseline, build.inputs, plan.workload, plan.method, task.store
    )
    if not plan.workload.evaluate:
        return _Plain(build, reference, None, job.leader)
    with progress.stage("plain run"):
        reference.runs.append(reference.observe(build.artifact, "plain"))
    profile = time_profile.take(plan.workload, build.artifact, task.store)
    for sentence in hotspots.advice(profile, build.artifact):
        _log.info("%s", sentence)
    if plan.method.reads_output:
        _log.info(
            "Those shares are of the whole training, and --metric may time only a part of it."
        )
    return _Plain(build, reference, profile, job.leader)


def first_wave(job: Context, task: _Task, search: Search, made: _Plain) -> Promise[Outcome]:
    """Narrow the search by what the plain build has shown, and start it."""
    space, sources = search.space, (s for each in made.build.compilations for s in each.sources)
    if any(Path(source).suffix in listing.FORTRAN for source in sources):
        usable = [each for each in space.toolchains if each.compiler.fc]
        space = replace(space, toolchains=usable or space.toolchains)
    ran = made.time_profile.binaries if made.time_profile else made.build.artifact.native
    if space.only and not space.remedies and not space.only.remedies.binaries:
        remedies = replace(space.only.remedies, binaries=ran)  # Flags may add one to a bundle's.
        space = replace(space, only=replace(space.only, remedies=remedies))
    search.space = replace(space, binaries=ran)
    return _start_wave(job, task, search, made, search.first_wave())


def _start_wave(
    job: Context, task: _Task, search: Search, made: _Plain, wave: Sequence[Point]
) -> Promise[Outcome]:
    started = time.time()
    deadline = started + (search.seconds - search.spent) / (1 + RACE_SHARE)
    trials = []
    for number, point in enumerate(wave):
        is_optional = search.seconds and (number or search.best)
        limit = (job.leader, deadline) if is_optional else None
        recipe = search.space.recipe(point)
        trials.append(job.add_child(Function(candidate, task, point, recipe, limit)))
    return job.set_follow_on(Function(judge, task, search, made, trials, (job.leader, started)))


def candidate(
    job: Context,
    task: _Task,
    point: Point,
    recipe: Recipe,
    deadline: tuple[str, float] | None = None,
) -> Trial | None:
    """Build one recipe. Returns None if the run that set the deadline has passed it."""
    if deadline and deadline[0] == job.leader and time.time() > deadline[1]:
        return None
    trial, started = Trial(point, recipe, job.leader), time.monotonic()
    if task.plan.search_seconds:
        _log.info("candidate: %s", point)
    try:
        trial.build = stages.make_candidate(task.plan, recipe, task.target, task.cache(job))
        trial.size = trial.build.artifact.native_size()
        trial.digest = trial.build.artifact.native_digest()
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
    search.add(new)
    runners = [each for each in (*new, search.best) if each and _passes(job, task, made, each)]
    search.best = _fastest(task.plan, search, made.reference, runners, building)
    search.best = search.best or _next_best(job, task, search, made)  # All in that race are out.
    for trial in new:
        if trial.error:
            _log.warning("%s is out: %s", trial.point, summary(trial.error))
    taken = building + time.monotonic() - began
    search.spent += taken
    _discard_losers_workspaces(task, search)
    following = _remedy_wave(task, search, made)
    if following := following or search.next_wave(taken / len(new) if new else search.seconds):
        return _start_wave(job, task, search, made, following)
    while search.best:
        found = search.best.comparison = search.best.comparison or _measure(
            task.plan, search.best, made
        )
        if found and found.verdict == "slower" and (others := search.second_attempt()):
            _log.warning("%s is slower than plain, so other code is tried", search.best.point)
            search.best = None
            return _start_wave(job, task, search, made, others)
        if problem := found and comparison.worsened(found):
            search.best.error = HotforgeError(
                problem, "leave out that --metric if it may get worse"
            )
            _log.warning("%s is out: %s", search.best.point, problem)
            search.best = _next_best(job, task, search, made)
        else:
            outcome = _outcome(task, search, made, found)
            task.proof_marker.touch()
            return outcome
    raise search.failure()


def _next_best(job: Context, task: _Task, search: Search, made: _Plain) -> Trial | None:
    by_speed = sorted(search.trials, key=lambda each: -(each.speedup or 0))
    return next((each for each in by_speed if _passes(job, task, made, each)), None)


def _discard_losers_workspaces(task: _Task, search: Search) -> None:
    """They are kept for new links, and a long search would fill the disk with them."""
    if search.seconds and search.best and not task.plan.workload.mentions("HOTFORGE_BUILD"):
        workspaces = {each.build.workspace for each in search.trials if each.build}
        assert search.best.build
        for path in map(Path, workspaces - {search.best.build.workspace}):
            if path.name.startswith(task.store.scratch_prefix):
                files.remove_tree(path)


def _remedy_wave(task: _Task, search: Search, made: _Plain) -> list[Point]:
    """The first leader, with each remedy that the time profile calls for."""
    best, space = search.best, search.space
    if not best or search.without_remedies or not made.time_profile:
        return []
    search.without_remedies = best
    proposals = remedies.propose(
        space.remedies,
        Programs(made.build.artifact, task.target.source_folders),
        made.time_profile,
        partial(_time_profile_of, task, best),
        is_thorough=bool(search.seconds),
    )
    search.notes += proposals.notes
    return [space.with_options(best.point, change) for change in proposals.changes]


def _time_profile_of(task: _Task, trial: Trial) -> TimeProfile:
    assert trial.build
    if not trial.time_profile:
        trial.time_profile = time_profile.take(task.plan.workload, trial.build.artifact, task.store)
    return trial.time_profile


def _passes(job: Context, task: _Task, made: _Plain, trial: Trial) -> bool:
    """Run the checks on a candidate, unless this run has done so."""
    if trial.same_as:
        return False
    if trial.run != job.leader:
        again = candidate(job, task, trial.point, trial.recipe)
        assert again
        trial.run, trial.build, trial.error = again.run, again.build, again.error
        trial.findings = trial.time_profile = trial.comparison = None
    if trial.build and not trial.error and trial.findings is None:
        build = trial.build
        subject = Subject(
            made.reference, build.artifact, build.inputs, task.plan.tolerances, build.added
        )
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
    if not runners or (len(runners) == 1 and (runners[0].speedup or not search.seconds)):
        return runners[0] if runners else None
    if not search.seconds:
        seconds = min(plan.method.budget or DEFAULT_BUDGET, _SHORT_RACE_SECONDS)
        return racing.fastest(reference, runners, search.best, seconds, _SHORT_RACE_ROUNDS)
    seconds = search.race_seconds(building)
    best = racing.fastest(reference, runners, search.best, seconds, race.MAX_ROUNDS)
    if best:
        _log.info("best so far: %s, about %.2f times plain", best.point, best.speedup)
    return best


def _measure(plan: Plan, winner: Trial, made: _Plain) -> Comparison | None:
    """Measure the winner afresh. The race's timings favour a lucky winner, so none is reused."""
    if not plan.compares:
        return None
    assert winner.build
    artifacts = made.build.artifact, winner.build.artifact
    return racing.compare(plan.workload, *artifacts, plan.method, made.reference.store)


def _outcome(task: _Task, search: Search, made: _Plain, found: Comparison | None) -> Outcome:
    winner, runs = search.best, made.reference.runs
    assert winner
    assert winner.build
    assert winner.findings
    notes = [*winner.build.notes, *(each.warning for each in winner.findings.values())]
    if runs and not runs[0].times_delivered:
        notes.append("the timed commands run only programs that the build does not install")
    for note in filter(None, notes):
        _log.warning("%s", note)
    if not search.seconds:
        notes += [f"{t.point} is out: {summary(t.error)}" for t in search.trials if t.error]
    return Outcome(
        recipe=winner.recipe,
        build=winner.build,
        plain=made.build,
        findings=winner.findings,
        peak_memory=winner.peak_memory,
        plain_peak_memory=max((each.peak_memory for each in runs), default=None),
        comparison=found,
        candidates=search.candidates() if search.seconds or len(search.trials) > 1 else (),
        notes=[note for note in (*notes, *search.notes) if note],
        time_before=made.time_profile,
        time_after=made.time_profile and _time_profile_of(task, winner),
        gains=search.gains(),
    )
