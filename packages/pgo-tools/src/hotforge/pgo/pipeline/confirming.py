"""The last word on a leader: the project's own tests, and new timings beside the plain build."""

from dataclasses import replace

from hotforge.pgo.benchmark import comparison
from hotforge.pgo.builders import testing
from hotforge.pgo.builders.suites import Results
from hotforge.pgo.checks import own_tests
from hotforge.pgo.checks.base import Finding, RejectedError
from hotforge.pgo.monitor.launcher import UnconfinedError
from hotforge.pgo.pipeline.plain import Plain
from hotforge.pgo.pipeline.plan import Work
from hotforge.pgo.pipeline.stages import Build
from hotforge.pgo.pipeline.standings import Runner
from hotforge.pgo.pipeline.tuning import racing


def confirmed(work: Work, plain: Plain, leader: Runner) -> Runner:
    """Raises `RejectedError` if the leader is out."""
    plan, found = work.plan, None
    if plan.test_timeout and plain.build.built.assembly.recorded.suite:
        tests = _tested(work, plain.build, leader.build, plan.test_timeout)
        leader = replace(leader, findings={**leader.findings, "tests": tests})
    if (
        not leader.has_evidence
        and not plain.space.only
        and not plain.space.is_cautious(leader.recipe)
    ):
        raise RejectedError(
            "no output and no test shows that it behaves like the plain build",
            "let --train print or write its results, or give --check",
        )
    if plan.compares:  # The race's timings favour a lucky winner, so none is reused.
        artifacts = plain.build.artifact, leader.build.artifact
        found = racing.compare(plan.workload, *artifacts, plan.method, work.store)
    if found and found.verdict != "slower" and (problem := comparison.worsened(found)):
        raise RejectedError(*problem)
    return replace(leader, is_confirmed=True, comparison=found)


def _tested(work: Work, plain: Build, leader: Build, timeout: float) -> Finding:
    def run(build: Build) -> Results:
        arguments = build.built, build.artifact, work.plan.workload.packages, timeout
        try:
            return testing.run(*arguments, is_confined=True)
        except UnconfinedError:
            if not work.plan.tests_unconfined:
                raise
            return testing.run(*arguments, is_confined=False)

    try:
        suite = plain.built.assembly.recorded.suite
        return own_tests.check(suite, lambda attempt: run(leader), lambda: run(plain))
    except UnconfinedError:
        problem = (
            "no tests ran: this machine allows neither ptrace nor Landlock, so they could write "
            "anywhere; give --tests to run them even so"
        )
        return Finding(problem, is_verified=False, warning=problem)
