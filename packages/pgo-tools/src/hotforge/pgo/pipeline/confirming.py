"""The last word on a leader: the project's own tests, and new timings beside the plain build."""

from dataclasses import replace
from functools import partial

from hotforge.pgo.benchmark import comparison
from hotforge.pgo.builders import testing
from hotforge.pgo.builders.suites import Results
from hotforge.pgo.checks import own_tests
from hotforge.pgo.checks.base import RejectedError
from hotforge.pgo.pipeline import earlier, stages
from hotforge.pgo.pipeline.plain import Plain
from hotforge.pgo.pipeline.plan import Work
from hotforge.pgo.pipeline.stages import Build
from hotforge.pgo.pipeline.standings import Runner
from hotforge.pgo.pipeline.tuning import racing


def confirmed(work: Work, plain: Plain, leader: Runner) -> Runner:
    """Raises `RejectedError` if the leader is out."""
    plan, found, date = work.plan, None, None
    if plan.test_timeout and (suite := plain.build.compiled.suite):

        def run_tests(build: Build, attempt: int = 1) -> Results:
            assert plan.test_timeout
            in_workspace, key = (
                partial(stages.in_workspace, work, build),
                (work.target.key(), attempt),
            )
            return testing.run(
                suite,
                build.artifact,
                in_workspace,
                plan.workload.packages,
                plan.test_timeout,
                work.cache,
                key,
            )

        tests = own_tests.check(
            suite, partial(run_tests, leader.build), partial(run_tests, plain.build)
        )
        leader = replace(leader, findings={**leader.findings, "tests": tests})
    if not leader.has_evidence and not plan.space.only and not plan.space.is_cautious(leader.point):
        raise RejectedError(
            "no output and no test shows that it behaves like the plain build",
            "let --train print or write its results, or give --check",
        )
    if plan.compares:  # The race's timings favour a lucky winner, so none is reused.
        artifacts = plain.build.artifact, leader.build.artifact
        measure = partial(racing.compare, plan.workload, *artifacts, plan.method, work.store)
        found, date = earlier.verdict(work, plain.reference, leader.build.artifact, measure)
    if found and found.verdict != "slower" and (problem := comparison.worsened(found)):
        raise RejectedError(*problem)
    return replace(leader, is_confirmed=True, comparison=found, measured_on=date)
