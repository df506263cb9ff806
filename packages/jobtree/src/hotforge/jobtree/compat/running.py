"""Starts or resumes a tree of targets, under jobTree's options."""

import logging
from contextlib import ExitStack
from typing import Any

from hotforge.jobtree import session
from hotforge.jobtree.compat import logs, options
from hotforge.jobtree.compat.target import UNSET, Target, TargetJob
from hotforge.jobtree.failures import JobsFailed
from hotforge.jobtree.protocol import Logs

_log = logging.getLogger("hotforge.jobtree")


def run(
    target: Target | None, given: Any, *, stored_engine: bool = False, stored_retries: bool = False
) -> int:
    """Run the tree, or without a target resume it. Return the number of failed jobs."""
    chosen = options.checked(given)
    job = TargetJob(target, options.rules(chosen)) if target is not None else None
    max_bytes = chosen.maxLogFileSize if chosen.maxLogFileSize < UNSET else None
    with logs.configured(chosen), ExitStack() as stack:
        options.note_needless(chosen)
        try:
            session.run_tree(
                job,
                chosen.jobTree,
                None if stored_engine else options.engine(chosen, stack),
                None if stored_retries else chosen.retryCount,
                fail_fast=False,
                logs=Logs(logs.level_of(chosen), max_bytes),
            )
        except JobsFailed as failed:
            for failure in failed.failures:
                _log.critical("%s\n%s", failure, failure.traceback)
            return len(failed.failures)
    return 0
