"""The plain build and the candidate were made from the same files."""

import os

from hotforge.core import HotforgeError
from hotforge.pgo.checks.base import Finding, Subject, counted, listed


class InputsChangedError(HotforgeError):
    """No candidate is to blame. The builds that read the old content must be made again."""


def check(subject: Subject) -> Finding:
    builds = [*subject.plain.inputs, *subject.inputs]
    own_output = {path for each in builds for path in each.written}
    changed = {path for each in builds for path in each.changed_files()}
    if changed := {path for path in changed if os.path.realpath(path) not in own_output}:
        raise InputsChangedError(
            f"{listed(changed)} changed while it was being built from",
            "stop what keeps changing it, and run this again",
        )
    if not all(each.is_traced for each in builds):
        return Finding(
            "one snapshot of the source, but what the builds read outside it could not be traced",
            is_verified=False,
        )
    files = {path for each in builds for path in each.regular_files()}
    detail = f"one snapshot of the source, and {counted(len(files), 'unchanged file')} outside it"
    if any(each.used_network for each in builds):
        return Finding(f"{detail}; what came over the network is unknown", is_verified=False)
    return Finding(detail)
