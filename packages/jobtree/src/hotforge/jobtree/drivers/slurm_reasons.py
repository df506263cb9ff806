"""Why a Slurm job is pending or has ended, after the reason codes in Slurm's documentation."""

import re

from hotforge.jobtree.protocol import Problem

_INTERRUPTED = {"NODE_FAIL", "BOOT_FAIL", "PREEMPTED"}
FINISHED = {
    "COMPLETED",
    "FAILED",
    "CANCELLED",
    "TIMEOUT",
    "OUT_OF_MEMORY",
    "DEADLINE",
    *_INTERRUPTED,
}

# Limits for a user, an account or a group are absent: they free up when other jobs end.
_NEVER_STARTS = (
    r"Partition(Config|NodeLimit|TimeLimit)",
    r"(Assoc|QOS)Max\w+Per(Job|Node)(Limit)?",
    r"QOSMin\w+",
    r"Invalid(Account|QOS)",
    r"(Account|QOS)NotAllowed",
    r"Job's.(account|QOS).not.permitted.*",
    r"BadConstraints|DeadLine|DependencyNeverSatisfied|MaxMemPerLimit|ReservationDeleted",
)
_NEEDS_A_PERSON = (
    r"JobHeld(Admin|User)|JobHoldMaxRequeue|launch.failed.requeued.held",
    r"Partition(Down|Inactive)|NodeDown|ReqNodeNotAvail.*|Nodes.required.for.job.are.DOWN.*",
    r"(Assoc|QOS)Grp(?!\w*RunMinutes)\w+Minutes(Limit)?|QOSUsageThreshold",
)


def never_starts(reason: str) -> bool:
    return any(re.fullmatch(pattern, reason) for pattern in _NEVER_STARTS)


def needs_a_person(reason: str) -> bool:
    """Return whether the job may wait until somebody releases it, repairs a node or grants time."""
    return any(re.fullmatch(pattern, reason) for pattern in _NEEDS_A_PERSON)


def explain(number: str, state: str, log: str) -> Problem:
    if state == "OUT_OF_MEMORY" or re.search(r"(?i)exceeded .*memory limit|oom[-_]kill", log):
        return Problem("memory", f"killed for memory by Slurm (job {number})")
    if state == "TIMEOUT" or "DUE TO TIME LIMIT" in log:
        return Problem("time", f"killed for time by Slurm (job {number})")
    message = f"Slurm job {number} left no result, and is {state}"
    return Problem("lost", message, is_interruption=state in _INTERRUPTED)
