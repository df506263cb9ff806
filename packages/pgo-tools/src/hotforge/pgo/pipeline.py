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
from hotforge.core import cache, files, locks
from hotforge.jobtree import Context, Function, Promise, reports
from hotforge.pgo import delivery, stages
from hotforge.pgo.pep517 import Project
from hotforge.pgo.plan import Plan
from hotforge.pgo.result import BuildResult, SlowerError
from hotforge.pgo.training import Profile

_log = logging.getLogger(__name__)


def execute(plan: Plan) -> BuildResult:
    for note in plan.notes:
        _log.warning("%s", note)
    with cache.opened() as store:
        project = stages.prepare(plan, store)
        key = cache.key(project.key(), repr(replace(plan, jobs=0)))
        with job_store(store, key) as folder:
            result = jobtree.run(Function(pgo_build, project), folder, fail_fast=True)
    if result.verdict == "slower":
        raise SlowerError(result)
    return result


@contextmanager
def job_store(store: cache.Cache, key: str) -> Iterator[Path]:
    """A store that outlasts only a run that is interrupted. A job's error is raised as itself."""
    folder = store.root / "entries" / "jobs" / key
    with locks.exclusive(store.root / "locks" / f"jobs-{key}", "another run of the same build"):
        try:
            yield folder
        except jobtree.JobsFailed as failed:
            if not (error := reports.raised(folder, failed.failures[0])):
                raise
            _discard(store, folder)
            raise error from None
        _discard(store, folder)


def _discard(store: cache.Cache, folder: Path) -> None:
    files.remove_tree(folder.rename(store.root / "tmp" / f"jobs-{cache.key(folder.stat())}"))


@dataclass(frozen=True)
class Progress:
    """What the stages have made so far, and under which leader."""

    leader: object
    profile: Profile
    checked: Path | None = None
    notes: Sequence[str] = ()


def pgo_build(job: Context, project: Project) -> Promise[BuildResult]:
    # Only the comparison needs the plain build, so it runs beside all the others.
    made = job.add_child(Function(train if project.plan.bundle else instrument, project))
    if project.plan.evaluate:
        job.add_child(Function(plain, project))
    return job.set_follow_on(Function(compare, project, made))


def plain(job: Context, project: Project) -> None:
    stages.plain(project)


def instrument(job: Context, project: Project) -> Promise[Progress]:
    stages.instrumented(project)
    return job.set_follow_on(Function(train, project))


def train(job: Context, project: Project) -> Promise[Progress]:
    made = Progress(job._leader(), stages.profile(project))
    return job.set_follow_on(Function(optimise, project, made))


def optimise(job: Context, project: Project, made: Progress) -> Promise[Progress] | Progress:
    made, _ = _optimised(job, project, made)
    return job.set_follow_on(Function(check, project, made)) if project.plan.check else made


def check(job: Context, project: Project, made: Progress) -> Progress:
    made, build = _optimised(job, project, made)
    notes = stages.check(project, build.wheel, project.plan.check or "")
    return replace(made, checked=build.wheel.path, notes=notes)


def compare(job: Context, project: Project, made: Progress) -> BuildResult:
    plan, (made, build) = project.plan, _optimised(job, project, made)
    if plan.check and made.checked != build.wheel.path:
        made = check(job, project, made)
    notes = [*build.notes, *made.notes]
    for note in notes:
        _log.warning("%s", note)
    comparison = None
    if plan.evaluate:
        comparison = stages.compare(project, stages.plain(project), build.wheel)
    return delivery.deliver(project, build, comparison, [*plan.notes, *notes])


def _optimised(job: Context, project: Project, made: Progress) -> tuple[Progress, stages.Optimised]:
    if made.leader != job._leader():
        made = replace(made, leader=job._leader(), profile=stages.profile(project))
    return made, stages.optimised(project, made.profile)
