"""Carries out a plan as a job tree.

The stages' products live in the cache, and a run that resumes looks them up there again. So it
never trusts a product whose inputs have changed, or that was pruned, since the kill.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from hotforge import jobtree
from hotforge.core import HotforgeError, cache, files, locks
from hotforge.jobtree import Context, Function, Promise, reports
from hotforge.jobtree.engines import Engine
from hotforge.pgo import commands, delivery, repair, stages, wheels
from hotforge.pgo.building import Project
from hotforge.pgo.choosing import fixed_knobs
from hotforge.pgo.plan import Plan
from hotforge.pgo.recipe import compose
from hotforge.pgo.result import BuildResult, Candidate, SlowerError
from hotforge.pgo.training import Profile
from hotforge.pgo.tuning import jobs as tuning

_log = logging.getLogger(__name__)


def execute(plans: Sequence[Plan], engine: Engine | None = None) -> BuildResult:
    for note in plans[0].notes:
        _log.warning("%s", note)
    results: list[BuildResult] = []
    for plan in plans:
        made = [each.artifact for each in results if each.artifact]
        if serving := next((path for path in made if wheels.serves(path, plan.python)), None):
            _log.info("%s serves Python %s too", serving.name, plan.python.version)
            continue
        results.append(result := _execute(plan, engine))
        if result.verdict == "slower":
            raise SlowerError(replace(result, others=tuple(results[:-1])))
    return replace(results[0], others=tuple(results[1:]))


def _execute(plan: Plan, engine: Engine | None) -> BuildResult:
    with cache.opened() as store:
        project = stages.prepare(plan, store)
        plan, usual = project.plan, project.plan.baseline
        try:
            return _run(project, engine)
        except HotforgeError as error:
            if plan.recipe.toolchain == usual:
                raise
            why = error.cause.splitlines()[0].rstrip(":")
        note = f"using {usual.compiler}, since with {plan.recipe.toolchain.compiler} {why}"
        _log.warning("%s", note)
        recipe = compose(usual, fixed_knobs(plan.request))
        plan = replace(plan, recipe=recipe, notes=(*plan.notes, note))
        return _run(replace(project, plan=plan), engine)


def _run(project: Project, engine: Engine | None) -> BuildResult:
    plan = project.plan
    spelt_alike = replace(plan.request, source="", out="", python=(), train=(), profile=None)
    key = cache.key(project.key(), repr(replace(plan, jobs=0, request=spelt_alike)))
    with _job_store(project.store, key) as folder:
        root = Function(pgo_build, project, engine is not None)
        return jobtree.run(root, folder, engine=engine, fail_fast=True)


@contextmanager
def _job_store(store: cache.Cache, key: str) -> Iterator[Path]:
    """A store that outlasts a run that is interrupted. A job's error is raised as itself."""
    folder = store.root / "entries" / "jobs" / key
    with locks.exclusive(store.root / "locks" / f"jobs-{key}", "another run of the same build"):
        try:
            yield folder
        except jobtree.JobsFailed as failed:
            error = reports.cause(folder, failed)
            if error is not failed and not isinstance(error, OSError):  # A full disk passes.
                _discard(store, folder)
            raise error from None
        _discard(store, folder)


def _discard(store: cache.Cache, folder: Path) -> None:
    files.remove_tree(folder.rename(store.root / "tmp" / f"jobs-{cache.key(folder.stat())}"))


@dataclass(frozen=True)
class Progress:
    """What the stages have made so far, and under which leader."""

    leader: str
    profile: Profile
    checked: Path | None = None
    notes: Sequence[str] = ()


def pgo_build(job: Context, project: Project, has_cluster: bool) -> Promise[BuildResult]:
    if project.plan.search_seconds:
        found = job.add_child(Function(tuning.search, project, has_cluster))
        return job.set_follow_on(Function(prove, project, found))
    # Only the comparison needs the plain build, so it runs beside all the others.
    made = job.add_child(Function(train if project.plan.bundle else instrument, project))
    if project.plan.evaluate:
        job.add_child(Function(tuning.plain, project))
    return job.set_follow_on(Function(compare, project, made))


def instrument(job: Context, project: Project) -> Promise[Progress]:
    stages.instrumented(project)
    return job.set_follow_on(Function(train, project))


def train(job: Context, project: Project) -> Promise[Progress]:
    made = Progress(job.leader, stages.profile(project))
    return job.set_follow_on(Function(optimise, project, made))


def optimise(job: Context, project: Project, made: Progress) -> Promise[Progress] | Progress:
    made, _ = _optimised(job, project, made)
    return job.set_follow_on(Function(check, project, made)) if project.plan.request.check else made


def check(job: Context, project: Project, made: Progress) -> Progress:
    made, build = _optimised(job, project, made)
    notes = commands.check(project, build.artifact)
    return replace(made, checked=build.artifact.path, notes=notes)


def prove(job: Context, project: Project, found: tuning.Found) -> BuildResult:
    """The search's own timings favour a lucky winner, so none of them is used again."""
    made = Progress(found.leader, found.build.profile, found.build.artifact.path, found.notes)
    return compare(job, project.following(found.recipe), made, found.candidates)


def compare(
    job: Context, project: Project, made: Progress, candidates: Sequence[Candidate] = ()
) -> BuildResult:
    plan, (made, build) = project.plan, _optimised(job, project, made)
    if made.checked != build.artifact.path:
        made = replace(made, notes=commands.check(project, build.artifact))
    notes = [*build.notes, *made.notes]
    for note in notes:
        _log.warning("%s", note)
    plain = stages.plain(project) if plan.evaluate else None
    comparison = stages.compare(project, plain.artifact, build.artifact) if plain else None
    build = replace(build, notes=[*plan.notes, *notes])
    return delivery.deliver(project, plain, build, comparison, candidates)


def _optimised(job: Context, project: Project, made: Progress) -> tuple[Progress, stages.Optimised]:
    if made.leader != job.leader:
        made = replace(made, leader=job.leader, profile=stages.profile(project))
    build = stages.optimised(project, made.profile)
    if project.plan.request.repair:
        build = replace(build, artifact=repair.repaired(project, build.artifact))
    return made, build
