"""Makes builds side by side. This is the only part of the pipeline that knows the job tree."""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from hotforge import jobtree
from hotforge.core import HotforgeError, files
from hotforge.core.errors import DiskFullError
from hotforge.jobtree import Context, Function
from hotforge.jobtree.internal_api import reports
from hotforge.pgo.pipeline import stages
from hotforge.pgo.pipeline.plan import Work
from hotforge.pgo.pipeline.stages import Baseline, Build
from hotforge.pgo.toolchains.recipe import Recipe

Attempt = Build | HotforgeError | None
"""A build, or why it failed, or None if its turn came after the deadline."""


def build_plain(work: Work) -> Build:
    (made,) = _fan_out(work, [(partial(stages.make_plain, work.for_jobs()), math.inf)])
    if not isinstance(made, Build):
        raise made or AssertionError("the plain build has no deadline")
    return made


def build_all(
    work: Work, plain: Baseline, recipes: Sequence[Recipe], deadlines: Sequence[float]
) -> list[Attempt]:
    """No build starts after its deadline, which is in seconds since 1970."""
    makers = [partial(stages.make_candidate, work.for_jobs(), plain, each) for each in recipes]
    return _fan_out(work, list(zip(makers, deadlines, strict=True)))


def _fan_out(work: Work, builds: Sequence[tuple[Callable[[], Build], float]]) -> list[Attempt]:
    """A killed run's tree is finished first. That only fills the cache, which checks its inputs."""
    folder, run = work.state / "jobs", None
    if not work.engine and len(builds) == 1 and not folder.exists():
        return [_attempt(*builds[0])]
    engine = work.engine or jobtree.Local(reuse_workers=True)
    while run != work.cache.run:
        root = Function(wave, work.cache.run, builds)
        try:
            run, attempts = jobtree.run(root, folder, engine=engine, fail_fast=True)
        except jobtree.JobsFailed as failed:
            raise reports.cause(folder, failed) from None
        files.remove_tree(folder)
    return list(attempts)


def wave(
    job: Context, run: str, builds: Sequence[tuple[Callable[[], Build], float]]
) -> tuple[str, list[Any]]:
    return run, [job.add_child(Function(build, *each)) for each in builds]


def build(_: Context, make: Callable[[], Build], deadline: float) -> Attempt:
    return _attempt(make, deadline)


def _attempt(make: Callable[[], Build], deadline: float) -> Attempt:
    try:
        return make() if time.time() <= deadline else None
    except DiskFullError:
        raise
    except HotforgeError as error:
        return error
