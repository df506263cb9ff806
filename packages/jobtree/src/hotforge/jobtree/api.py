"""Starting and resuming a tree."""

import os
from typing import Any, TypeVar, cast

from hotforge.jobtree.context import require_job
from hotforge.jobtree.engines import Engine, Local
from hotforge.jobtree.jobs import Job

T = TypeVar("T")


def run(
    job: Job[T],
    store: "str | os.PathLike[str]",
    *,
    engine: Engine | None = None,
    retries: int = 0,
    fail_fast: bool = False,
) -> T:
    """Run `job` and all that it adds, and return its result.

    If the folder `store` holds a tree already, that one resumes, with its own arguments, and its
    failed jobs are tried again. Raises `JobsFailed` when all that can run has run, or, with
    `fail_fast`, at the first failure. The default engine is `Local()`.
    """
    from hotforge.jobtree import session

    require_job(job)
    return cast(T, session.run_tree(job, store, engine or Local(), retries, fail_fast))


def resume(
    store: "str | os.PathLike[str]",
    *,
    engine: Engine | None = None,
    retries: int | None = None,
    fail_fast: bool = False,
) -> Any:
    """Resume the tree in `store`, by default with the engine and retries that it last had."""
    from hotforge.jobtree import session

    return session.run_tree(None, store, engine, retries, fail_fast)
