"""Recursion takes about as much stack as in the plain build, so deep inputs still fit."""

import functools
import math
import re
from collections.abc import Collection

from hotforge.core import HotforgeError
from hotforge.pgo.artifacts import disassembly
from hotforge.pgo.artifacts.call_graph import CallGraph
from hotforge.pgo.artifacts.symbols import Functions, stable_name, without_suffix
from hotforge.pgo.checks.base import TRY_ANOTHER, Finding, Subject
from hotforge.pgo.profiles.functions import demangled
from hotforge.pgo.wording import listed

_ALWAYS_ALLOWED_BYTES = 64
"""Saving the registers takes this much, which any compiler may do or not."""
_NEVER_NESTED = re.compile(
    r"<?(core::(fmt::float|num)|std::(backtrace_rs|panicking|rt|sys)|gimli|addr2line|rustc_demangle)"
    r"::|\w+::main(::h\w*)?$"
)
"""Rust's entry, and its code that prints a number or a panic. No input nests them deeply."""

_read = functools.lru_cache(maxsize=8)(disassembly.read)


class DeeperStackError(HotforgeError):
    functions: Collection[str] = ()
    """It would pass with these as the plain build has them."""
    symbols: Collection[str] = ()
    """Their names in the candidate. A generic function in Rust has several."""


def check(subject: Subject) -> Finding:
    pairs = {name: [*map(_read, contents)] for name, contents in subject.with_symbols.items()}
    readable = [pair for pair in pairs.values() if all(pair)]
    before, after = (CallGraph(filter(None, (pair[side] for pair in readable))) for side in (0, 1))
    ratio, grown = subject.tolerances.max_stack_ratio, {}
    for name in after.frames.keys() & before.frames.keys():
        calls_itself = name in after.callees[name]
        if (
            not calls_itself
            and after.frames[name] <= before.frames[name] + _ALWAYS_ALLOWED_BYTES // 2
        ):
            continue
        if (needed := after.round_through(name)) == math.inf:
            continue
        allowed = before.round_through(name)
        # A round through a pointer is a guess, which changes when a compiler resolves the pointer.
        if needed < after.round_through(name, by_pointers=False):
            needed = min(needed, allowed + after.frames[name] - before.frames[name])
        # One compiler may turn a function's call of itself into a loop where another does not.
        if calls_itself and allowed == math.inf and subject.has_other_compiler:
            allowed = 0
        if needed > (allowed and allowed * ratio + _ALWAYS_ALLOWED_BYTES):
            grown[name] = needed, allowed
    grown |= {name: (after.frames[name], 0) for name in before.lost_tail_calls(after)}
    shown = dict(zip(grown, demangled([*grown]), strict=True))
    grown = {name: sizes for name, sizes in grown.items() if not _NEVER_NESTED.match(shown[name])}
    if grown:
        worst = max(grown, key=lambda name: grown[name][0] / (grown[name][1] or 1))
        needed, allowed = grown[worst]
        enough = math.ceil(needed / allowed) if allowed else None
        error = DeeperStackError(
            f"each level of recursion through {shown[worst]} takes {needed} bytes of "
            f"stack, and {allowed} in the plain build, so a deep input could overflow it",
            f"allow it with --max-stack-ratio {enough}" if enough else TRY_ANOTHER,
        )
        error.functions = tuple(grown)
        defined = (Functions(content).defined() for _, content in subject.with_symbols.values())
        error.symbols = {
            without_suffix(n) for each in defined for n in each if stable_name(n) in grown
        }
        raise error
    if unread := [name for name, pair in pairs.items() if not all(pair)]:
        problem = f"cannot read the stack frames of {listed(unread)}, for lack of symbols"
        return Finding(problem, is_verified=False, warning=problem)
    return Finding(f"no recursion takes over {ratio:g} times the stack")
