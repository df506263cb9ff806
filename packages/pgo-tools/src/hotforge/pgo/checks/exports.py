"""Each binary exports the same symbols, with the same versions, under the same soname."""

from hotforge.core import HotforgeError
from hotforge.pgo.artifacts import elf
from hotforge.pgo.checks.base import TRY_ANOTHER, Finding, Subject
from hotforge.pgo.wording import counted, listed


def check(subject: Subject) -> Finding:
    for name, (before, after) in subject.interfaces.items():
        if before.soname != after.soname:
            cause = f"the soname of {name} is {after.soname}, and was {before.soname}"
            raise HotforgeError(cause, TRY_ANOTHER)
        if lost := before.exports - after.exports:
            raise HotforgeError(f"{name} no longer exports {listed(lost)}", TRY_ANOTHER)
        # What a program exports beyond need depends on its linker, and nothing links against it.
        is_library = elf.is_library(name) or before.soname
        if is_library and (new := after.exports - before.exports):
            cause = f"{name} exports {listed(new)}, which the plain build does not"
            raise HotforgeError(cause, TRY_ANOTHER)
    # Weak copies of inline code may go, unless another of the build's binaries relies on them.
    before_all, after_all = (
        [pair[side] for pair in subject.interfaces.values()] for side in (0, 1)
    )
    gone = {n for each in before_all for n in each.defined}.difference(
        *(e.defined for e in after_all)
    )
    for name, (_, after) in subject.interfaces.items():
        if needed := after.imports & gone:
            raise HotforgeError(
                f"{name} needs {listed(needed)}, which the build no longer has", TRY_ANOTHER
            )
    total = sum(len(before.exports) for before, _ in subject.interfaces.values())
    return Finding(f"the same {counted(total, 'exported symbol')}, versions and sonames")
