"""The search as jobs: waves of candidates that are built at once, each followed by a race.

A race is the follow-on of its wave, so it never runs beside a build.
"""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

from hotforge import probes
from hotforge.core import HotforgeError, progress
from hotforge.jobtree import Context, Function, Promise
from hotforge.pgo import artifacts, commands, elf, installation, stages, toolchains, wrappers
from hotforge.pgo.artifacts import Artifact
from hotforge.pgo.building import Project
from hotforge.pgo.choosing import fixed_knobs
from hotforge.pgo.recipe import Recipe
from hotforge.pgo.result import Candidate
from hotforge.pgo.tuning import race
from hotforge.pgo.tuning.space import Point, Space

_WIDTH = {False: 5, True: 16}
"""The candidates in a wave: on one machine, and on a cluster."""
_RACE_SHARE = 0.6
"""A race's time, over that of the builds before it."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trial:
    point: Point
    leader: str
    seconds: float = 0
    """That its job took."""
    build: stages.Optimised | None = None
    notes: Sequence[str] = ()
    size: int | None = None
    error: HotforgeError | None = None
    speedup: float | None = None
    runs: int = 0


@dataclass(frozen=True)
class State:
    project: Project
    space: Space
    width: int
    trials: Sequence[Trial] = ()
    best: int | None = None
    spent: float = 0
    """Seconds of work, so that the time between a kill and the next run does not count."""


@dataclass(frozen=True)
class Found:
    recipe: Recipe
    leader: str
    build: stages.Optimised
    notes: Sequence[str]
    candidates: Sequence[Candidate]


def plain(job: Context, project: Project) -> None:
    stages.plain(project)


def search(job: Context, project: Project, has_cluster: bool) -> Promise[Found]:
    plan, fixed = project.plan, fixed_knobs(project.plan.request)
    compilers = [plan.baseline]
    if not plan.request.compiler and plan.baseline.compiler.family in toolchains.FAMILIES:
        compilers += [c for c in toolchains.rivals(plan.baseline) if fixed.keys() <= c.knobs.keys()]
    if not probes.probe("bolt"):
        fixed["bolt"] = "off"
    if plan.system != "wheel":  # A program may export symbols to its plug-ins.
        fixed["visibility"] = "own"
    space = Space(compilers, fixed, wrappers.split_flags(plan.request.cflags, "--cflags"))
    job.add_child(Function(plain, project))
    return _wave(job, State(project, space, _WIDTH[has_cluster]), space.opening())


def _wave(job: Context, state: State, points: Sequence[Point]) -> Promise[Found]:
    started = time.time()
    deadline = started + (state.project.plan.search_seconds - state.spent) / (1 + _RACE_SHARE)
    trials = []
    for number, point in enumerate(points):
        project = state.project.following(state.space.recipe(point))
        limit = deadline if number or state.trials else None  # One must be built, come what may.
        trials.append(job.add_child(Function(candidate, project, point, job.leader, limit)))
    return job.set_follow_on(Function(judge, state, trials, job.leader, started))


def candidate(
    job: Context, project: Project, point: Point, leader: str, deadline: float | None
) -> Trial | None:
    """None if there was no time left for it."""
    if deadline and leader == job.leader and time.time() > deadline:
        return None
    return _attempt(job, project, point)


def _attempt(job: Context, project: Project, point: Point) -> Trial:
    started = time.monotonic()
    _log.info("candidate: %s", point)
    try:
        build = stages.optimised(project, stages.profile(project))
        baseline = stages.plain(project).artifact
        stages.require_complete(project, baseline, build.artifact)
        _require_same_exports(baseline, build.artifact)
        notes = commands.check(project, build.artifact)
    except HotforgeError as error:
        _log.warning("skipping %s: %s", point, error.cause.splitlines()[0].rstrip(":"))
        return Trial(point, job.leader, time.monotonic() - started, error=error)
    size = artifacts.native_size(build.artifact)
    return Trial(point, job.leader, time.monotonic() - started, build, notes, size)


def _require_same_exports(baseline: Artifact, built: Artifact) -> None:
    after = built.binaries()
    for name, content in baseline.binaries().items():
        before = elf.exports(content) if elf.is_library(name) else set()
        before = {each for each in before if each.startswith("PyInit_")} or before
        if before and (lost := before - elf.exports(after[name])):
            raise HotforgeError(f"{name} no longer exports {min(lost)}")


def judge(
    job: Context, state: State, built: Sequence[Trial | None], leader: str, started: float
) -> Promise[Found] | Found:
    new = [trial for trial in built if trial]
    building = time.time() - started if leader == job.leader else sum(t.seconds for t in new)
    left = state.project.plan.search_seconds - state.spent - building
    racing, trials = time.monotonic(), [*state.trials, *new]
    runners = [*range(len(state.trials), len(trials))]
    runners += [] if state.best is None else [state.best]
    for number in runners:
        if (trial := trials[number]).build and not trial.build.artifact.path.exists():  # Pruned.
            project = state.project.following(state.space.recipe(trial.point))
            trials[number] = _attempt(job, project, trial.point)
    best = _race(state, trials, runners, max(min(_RACE_SHARE * building, left), 1e-3))
    if best is None:
        raise next(trial.error for trial in trials if trial.error)
    taken = building + time.monotonic() - racing
    state = replace(state, trials=trials, best=best, spent=state.spent + taken)
    _log.info("best so far: %s, about %.2f times plain", trials[best].point, trials[best].speedup)

    fitting = int((state.project.plan.search_seconds - state.spent) / taken * len(new))
    points = state.space.proposals(trials[best].point, [(t.point, t.speedup) for t in trials])
    if points := points[: max(min(fitting, state.width), 0)]:
        return _wave(job, state, points)
    winner = trials[best]
    assert winner.build
    candidates = [_described(state.space, trial, trial is winner) for trial in trials]
    recipe = state.space.recipe(winner.point)
    return Found(recipe, winner.leader, winner.build, winner.notes, candidates)


def _race(state: State, trials: list[Trial], runners: list[int], seconds: float) -> int | None:
    """Notes each runner's speed or failure in `trials`, and returns the best."""
    plan, store = state.project.plan, state.project.store
    plain_build = stages.plain(state.project).artifact
    with ExitStack() as stack:

        def timer(name: str, artifact: Artifact) -> Callable[[float], float]:
            build = stack.enter_context(installation.installed(artifact, plan, store))

            def cost(timeout: float) -> float:
                value = commands.measure(plan, replace(plan.method, timeout=timeout), name, build)
                return 1 / value if plan.method.higher_is_better else value

            return cost

        def attempt(number: int) -> float | None:
            try:
                return timers[number](patience)
            except HotforgeError as error:
                trials[number] = replace(trials[number], error=error, speedup=None)
                return None

        reference = partial(timer("plain", plain_build), plan.method.timeout)
        builds = {number: build for number in runners if (build := trials[number].build)}
        timers = {number: timer("candidate", build.artifact) for number, build in builds.items()}
        stack.enter_context(store.exclusive_timing())
        stack.enter_context(progress.stage("race"))
        started = time.monotonic()
        reference()
        patience = min(plan.method.timeout, 30 + 10 * (time.monotonic() - started))
        warmed = {number: partial(attempt, number) for number in timers if attempt(number)}
        base, costs, ranking = race.run(reference, warmed, seconds)
    for number, own in costs.items():
        trial, speedup = trials[number], race.gain(base, own)
        runs = trial.runs + len(own)  # One that races again is known by all its runs.
        speedup = speedup ** (len(own) / runs) * (trial.speedup or 1) ** (trial.runs / runs)
        trials[number] = replace(trial, speedup=speedup, runs=runs)
    if not ranking:
        timed = [number for number, trial in enumerate(trials) if trial.speedup]
        return max(timed, key=lambda number: trials[number].speedup or 0, default=None)
    holds = state.best in ranking and race.lead(costs[state.best], costs[ranking[0]]) < 0.5
    return state.best if holds else ranking[0]


def _described(space: Space, trial: Trial, chosen: bool) -> Candidate:
    return Candidate(
        name=str(trial.point),
        recipe=str(space.recipe(trial.point)),
        status="chosen" if chosen else "failed" if trial.error else "beaten",
        speedup=trial.speedup,
        runs=trial.runs,
        size=trial.size,
        build_seconds=trial.build.seconds if trial.build else None,
        problem=trial.error.cause if trial.error else None,
    )
