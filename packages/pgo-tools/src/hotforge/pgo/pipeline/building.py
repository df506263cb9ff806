"""Makes builds side by side. This is the only part of the pipeline that knows the job tree."""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from hotforge import jobtree
from hotforge.core import HotforgeError, files
from hotforge.core.errors import DiskFullError
from hotforge.jobtree import Context, Function
from hotforge.jobtree.internal_api import killing, reports
from hotforge.pgo import parallel
from hotforge.pgo.builders.target import Baseline, Built
from hotforge.pgo.pipeline import stages
from hotforge.pgo.pipeline.plan import Work
from hotforge.pgo.pipeline.stages import Build
from hotforge.pgo.toolchains.recipe import Recipe

T = TypeVar("T")

_JOB_STORE = "jobs"


def end_jobs(steps: Path) -> None:
    """A killed run's jobs would go on in the folder in which the project is about to be built."""
    if (steps / _JOB_STORE / "batches").is_dir():
        killing.kill(steps / _JOB_STORE)


def build_plain(work: Work) -> Built:
    (made,) = _fan_out(work, [(work.target.build_plain, math.inf)])
    if not isinstance(made, Built):
        raise made or AssertionError("the plain build has no deadline")
    return made


def build_all(
    work: Work, plain: Baseline, recipes: Sequence[Recipe], deadlines: Sequence[float]
) -> list[Build | HotforgeError | None]:
    """Each build, or why it failed, or None if its turn came after its deadline."""
    makers = [partial(stages.make_candidate, work.for_jobs(), plain, each) for each in recipes]
    return _fan_out(work, list(zip(makers, deadlines, strict=True)))


def _fan_out(
    work: Work, builds: Sequence[tuple[Callable[[], T], float]]
) -> list[T | HotforgeError | None]:
    """A killed run's jobs were for its own plain build, so they are dropped. Their steps stay."""
    if not work.engine:
        return parallel.each(lambda each: _attempt(*each), builds)
    files.remove_tree(folder := work.steps.root / _JOB_STORE)
    try:
        return list(jobtree.run(Function(wave, builds), folder, engine=work.engine, fail_fast=True))
    except jobtree.JobsFailed as failed:
        raise reports.cause(folder, failed) from None


def wave(job: Context, builds: Sequence[tuple[Callable[[], object], float]]) -> list[Any]:
    return [job.add_child(Function(build, *each)) for each in builds]


def build(_: Context, make: Callable[[], object], deadline: float) -> object:
    return _attempt(make, deadline)


def _attempt(make: Callable[[], T], deadline: float) -> T | HotforgeError | None:
    try:
        return make() if time.time() <= deadline else None
    except DiskFullError:
        raise
    except HotforgeError as error:
        return error
