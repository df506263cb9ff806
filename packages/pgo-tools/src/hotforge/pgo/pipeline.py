"""Carries out a plan."""

import logging
from typing import Any

from hotforge.core import cache, parallel
from hotforge.pgo import delivery, stages
from hotforge.pgo.plan import Plan
from hotforge.pgo.result import BuildResult, SlowerError

_log = logging.getLogger(__name__)


def execute(plan: Plan) -> BuildResult:
    for note in plan.notes:
        _log.warning("%s", note)
    with cache.opened() as store:
        project = stages.prepare(plan, store)
        # Only the comparison needs the plain build, so it runs beside all the others.
        chains: list[Any] = [
            lambda: stages.optimised(project, stages.profile(project)),
            lambda: stages.plain(project) if plan.evaluate else None,
        ]
        build, plain = parallel.side_by_side(chains, min(plan.jobs, 2))
        notes = list(build.notes)
        if plan.check:
            notes += stages.check(project, build.wheel, plan.check)
        for note in notes:
            _log.warning("%s", note)
        comparison = stages.compare(project, plain, build.wheel) if plain else None
        result = delivery.deliver(project, build, comparison, [*plan.notes, *notes])
    if result.verdict == "slower":
        raise SlowerError(result)
    return result
