"""The project's own flags mean the same for the candidate's compiler as for the plain one."""

from collections import defaultdict
from collections.abc import Sequence

from hotforge.core import HotforgeError
from hotforge.pgo.checks.base import Finding, Subject, listed
from hotforge.pgo.toolchains.base import Compilation, usual_level

_CAUTIOUS = {"-fwrapv", "-fno-strict-aliasing", "-fno-strict-overflow", "-fexceptions"}
_CAUTIOUS |= {"-fno-delete-null-pointer-checks", "-ffp-contract=off"}
"""A correct program computes the same with these, so the candidate alone may have them."""


def check(subject: Subject) -> Finding:
    assert subject.plain.compiled
    plain = subject.plain.compiled.compilations
    before, after = _by_source(plain), _by_source(subject.compilations)
    for path in sorted(before.keys() & after.keys()):
        for flags, to in (
            (after[path] - before[path] - _CAUTIOUS, "this compiler and not to the plain build's"),
            (before[path] - after[path], "the plain build's compiler and not to this one"),
        ):
            if flags:
                raise HotforgeError(
                    f"for {path}, the project gives {listed(flags)} to {to}",
                    "make it give both the same, or name one with --compiler",
                )
    if (was := usual_level(plain)) != (level := usual_level(subject.compilations)):
        warning = (
            f"the project gives {level} to this compiler and {was} to the plain build's, "
            "which may explain more of the difference than anything that hotforge did"
        )
        return Finding(warning, warning=warning)
    return Finding("the project's own flags mean the same")


def _by_source(compilations: Sequence[Compilation]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = defaultdict(set)
    for each in compilations:
        for path in each.paths:
            found[path].update(each.semantics)
    return found
