"""Each binary keeps the protections that it has in the plain build."""

from hotforge.core import HotforgeError
from hotforge.pgo.checks.base import TRY_ANOTHER, Finding, Subject
from hotforge.pgo.wording import listed


def check(subject: Subject) -> Finding:
    for name, (before, after) in subject.interfaces.items():
        if lost := before.hardening - after.hardening:
            cause = f"{name} lacks hardening that the plain build has: {listed(lost)}"
            raise HotforgeError(cause, TRY_ANOTHER)
    kept = {each for before, _ in subject.interfaces.values() for each in before.hardening}
    return Finding(f"kept: {listed(kept)}" if kept else "the plain build has none")
