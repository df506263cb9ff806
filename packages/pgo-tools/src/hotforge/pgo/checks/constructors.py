"""Each binary runs its constructors and destructors in the plain build's order."""

from hotforge.core import HotforgeError
from hotforge.pgo.artifacts import constructors
from hotforge.pgo.checks.base import TRY_ANOTHER, CurableError, Finding, Subject, listed


class OtherOrderError(CurableError):
    cures = ({"lto": "off"},)


def check(subject: Subject) -> Finding:
    unread = set()
    for name, contents in subject.with_symbols.items():
        for what, section in (("constructors", ".init_array"), ("destructors", ".fini_array")):
            before, after = (constructors.in_order(each, section) for each in contents)
            if before is None or after is None:
                unread.add(name)
                continue
            # Compilers differ in which objects they can initialise without running code.
            common = set(before) & set(after)
            expected, found = (
                [each for each in side if each in common] for side in (before, after)
            )
            if (constructors.MERGED in before) != (constructors.MERGED in after):
                expected, found = before, after
            if expected != found and len(before) + len(after) > 2:
                is_curable = constructors.MERGED not in before
                raise (OtherOrderError if is_curable else HotforgeError)(
                    f"{name} would run its {what} in another order than in the plain build:\n"
                    f"  plain:     {', '.join(expected)[:300]}\n"
                    f"  optimised: {', '.join(found)[:300]}",
                    TRY_ANOTHER,
                )
    if unread := {name for name in unread if subject.interfaces[name][0].has_constructors}:
        problem = f"cannot read the order of constructors in {listed(unread)}, for lack of symbols"
        return Finding(problem, is_verified=False, warning=problem)
    return Finding("the same order")
