"""The project's own tests that pass on the plain build pass on the winner.

They take long, so unlike the checks in `CHECKS` they run on the winner alone.
"""

import shlex
from collections import Counter
from collections.abc import Callable, Sequence

from hotforge.core import CommandError
from hotforge.core.errors import DiskFullError
from hotforge.pgo.builders.suites import Results
from hotforge.pgo.checks.base import Finding, RejectedError
from hotforge.pgo.wording import counted, listed


def check(
    suite: Sequence[str], on_winner: Callable[[int], Results], on_plain: Callable[[], Results]
) -> Finding:
    """`on_winner` takes the number of the attempt, since a test that fails only once is flaky."""
    command = shlex.join(suite)
    try:
        own = on_winner(1)
    except DiskFullError:
        raise
    except CommandError as error:
        return _unverified(f"{command} could not start: {error.cause.splitlines()[0].rstrip(':')}")
    if own.failed or not own.succeeded:
        plain = on_plain()
        lost = _lost(plain, own, command)
        if lost := lost and lost & _lost(plain, on_winner(2), command):
            raise RejectedError(
                f"the project's tests pass on the plain build and fail on this one: {listed(lost)}"
                f"\nLog: {own.log}",
                "mend what the tests find, or give --check other tests, or --no-tests",
            )
    parts = [f"{counted(len(own.passed), 'test')} passed" if own.passed else ""]
    if own.failed:
        parts.append(f"failing on the plain build too, or flaky: {listed({*own.failed})}")
    if own.timed_out:
        parts.append(f"stopped after {own.seconds:.0f} s, before the rest: raise --test-timeout")
    if not own.ran_the_build:
        return _unverified(f"{command} ran none of the build's code")
    if not own.passed and (own.failed or not own.succeeded):
        why = parts[-1] if own.timed_out else "it fails on the plain build too, or is flaky"
        return _unverified(f"{command}: {why}")
    if is_cut := not own.succeeded and not own.failed and not own.timed_out:
        parts.append("the command fails without naming a test, so others may not have run")
    detail = f"{command}: {'; '.join(filter(None, parts)) or 'passed'}"
    return Finding(detail, is_verified=not own.timed_out and not is_cut, is_evidence=True)


def not_run(check_command: str | None, *, were_sought: bool) -> Finding:
    why = "--check was given in their place" if check_command else "--no-tests was given"
    if were_sought:
        why = "none were found; give their command as --check"
    return Finding(f"no tests ran: {why}", is_verified=False)


def _lost(plain: Results, own: Results, command: str) -> set[str]:
    """What goes wrong on the winner alone. A time-out counts if the plain build is far from it."""
    failed = {*Counter(own.failed) - Counter(plain.failed)}
    if plain.timed_out or (own.timed_out and plain.seconds > own.seconds / 2):
        return failed & {*plain.passed}
    # A name may hold a time, so one that is gone counts only if fewer tests pass.
    gone = (
        Counter(plain.passed) - Counter(own.passed) if len(own.passed) < len(plain.passed) else ()
    )
    if plain.succeeded and not own.succeeded:
        return failed or {*gone} or {command}
    return failed or {*gone} or {*own.failed_rules} - {*plain.failed_rules}


def _unverified(problem: str) -> Finding:
    return Finding(
        problem, is_verified=False, warning=f"the project's tests show nothing: {problem}"
    )
