"""The hot sources were compiled again from the files that the plain build had read."""

from hotforge.pgo.checks.base import Finding, Subject
from hotforge.pgo.replacing.preprocessing import InputsChangedError, digest_of
from hotforge.pgo.wording import counted


def check(subject: Subject) -> Finding:
    for path, digest in subject.outside.items():
        if digest_of(path) != digest:
            raise InputsChangedError(path)
    headers = counted(len(subject.outside), "unchanged header")
    return Finding(f"one snapshot of the source, and {headers} outside it")
