"""The candidate installs the same files, and a wheel has the same name, version and tags."""

from hotforge.core import HotforgeError
from hotforge.pgo.checks.base import TRY_ANOTHER, Finding, Subject, counted, listed


def check(subject: Subject) -> Finding:
    before, after = subject.plain.artifact, subject.artifact
    for name, value in before.metadata().items():
        if (own := after.metadata()[name]) != value:
            raise HotforgeError(
                f"the {after.kind}'s {name}: {own}, where the plain build has {value}",
                "make the build give the same metadata every time",
            )
    if lacking := before.files.keys() - after.files.keys():
        cause = f"the optimised build left out {listed(lacking)}, which the plain build has"
        raise HotforgeError(cause, TRY_ANOTHER)
    if extra := after.files.keys() - before.files.keys() - {*subject.added}:
        raise HotforgeError(f"the optimised build adds {listed(extra)}", TRY_ANOTHER)
    for name, kind in before.files.items():
        if after.files[name] != kind or (name in before.native) != (name in after.native):
            cause = f"{name} is not the kind of file that it is in the plain build ({kind})"
            raise HotforgeError(cause, TRY_ANOTHER)
    same = ", ".join([f"the same {counted(len(before.files), 'file')}", *after.metadata()])
    return Finding(f"{same}; remedies add {listed(subject.added)}" if subject.added else same)
