"""The candidate's peak memory is near the plain build's."""

import math

from hotforge.core import HotforgeError
from hotforge.pgo.checks.base import Finding, Subject

_ALWAYS_ALLOWED_BYTES = 16_000_000


def check(subject: Subject) -> Finding:
    if not subject.run:
        return Finding("there is no --train or --eval command to measure", is_verified=False)
    own = subject.run.peak_memory
    if own > _limit(subject):
        subject.plain.run_again()  # The plain build's own peak may vary.
    usual = max(each.peak_memory for each in subject.plain.runs)
    detail = f"a peak of {own / 1e6:.1f} MB, where the plain build's is {usual / 1e6:.1f} MB"
    if own > _limit(subject):
        ratio = math.ceil(own / usual * 10 + 1) / 10
        raise HotforgeError(
            f"the build needs {detail}", f"allow it with --max-memory-ratio {ratio}"
        )
    return Finding(detail)


def _limit(subject: Subject) -> float:
    usual = max(each.peak_memory for each in subject.plain.runs)
    return max(usual * subject.tolerances.max_memory_ratio, usual + _ALWAYS_ALLOWED_BYTES)
