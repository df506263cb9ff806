"""Finds the sources that must not be merged with others, or not be compiled again at all.

A call into another object is opaque to a compiler, and correct programs rely on that.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from hotforge.pgo.artifacts import disassembly, objects
from hotforge.pgo.recording.record import Unit
from hotforge.pgo.replacing import interface
from hotforge.pgo.toolchains.recipe import Form

OWN_LTO = "the project's own LTO merges it"

_SIMD_REDUCTION = re.compile(rb"(?i)(#\s*pragma\s+|[!c*]\$)omp\b.*\b(simd|loop)\b.*(reduction|&)")
_OWN_PROFILING = re.compile(
    r"--coverage|-fprofile-(arcs|(instr-)?(generate|use)).*|-fauto-profile.*"
)
_LINKER_SCRIPT = re.compile(
    r"-T(?!text|data|bss).*|--?script(=.*)?|--?allow-multiple-definition|muldefs"
)
_STARTS_THREADS = re.compile(
    r"pthread_create|thrd_create|_ZNSt6thread15_M_start_thread.*|GOMP_parallel"
)
_SWITCHES_STACKS = re.compile(r"(swap|set|make)context|\w*_fcontext")
_IS_CXX_BUT_NO_CONSTRUCTOR = re.compile(r"_Z(?!.*C[12]E)")
_HIDDEN = "__hidden_by_hotforge"
_IS_PER_THREAD = {"pthread_self", "__errno_location", "thrd_current"}
_SETS_FLOATING_POINT = {"fesetround", "fesetenv", "feupdateenv", "fetestexcept", "feclearexcept"}


@dataclass(frozen=True)
class Surroundings:
    """The links that a source goes into."""

    words: Sequence[str]
    symbols: Collection[str]
    """All that their objects refer to."""
    is_library: bool


def of(unit: Unit, plain: bytes, text: bytes, around: Surroundings) -> tuple[Form, str]:
    """The fastest form that a source may have, and why it may have no faster one."""
    flags = [each[0] for each in unit.flags]
    if own := next(filter(_OWN_PROFILING.fullmatch, flags), None):
        return "plain", f"the project compiles it with {own}"
    if any(flag.startswith("-fopenmp") for flag in flags) and _SIMD_REDUCTION.search(text):
        return "plain", "the order of its `omp simd` sums depends on how it is optimised"
    if reason := next(_reasons(unit, plain, around), ""):
        return "alone", reason
    wiper = min(opaque_functions(plain), default=None)
    return "merged", f"{wiper} clears memory, so calls of it stay calls" if wiper else ""


def _reasons(unit: Unit, plain: bytes, around: Surroundings) -> Iterator[str]:
    own = interface.of(plain)
    if unit.lto_switch == "-flto":
        yield OWN_LTO
    if unit.lto_switch or unit.level in ("-O0", "-Og"):
        yield f"the project compiles it with {unit.lto_switch or unit.level}"
    if script := next(filter(_LINKER_SCRIPT.fullmatch, around.words), None):
        yield f"its link has {script}"
    for name in _wrapped(around.words):
        if {name, f"__real_{name}", f"__wrap_{name}"} & {*own.defined, *own.needed}:
            yield f"its link has --wrap={name}"
    yield from (f"it has the section {name}" for name in own.sections)
    if own.constructors and not own.only_starts_streams:
        yield "it has constructors, which run in the order of the link"
    for name, each in own.defined.items():
        if (each.binding == objects.WEAK and not each.is_shared) or "@" in name:
            yield f"the linker may choose another definition of {name}"
        if each.kind == objects.INDIRECT_FUNCTION:
            yield f"the loader chooses the code of {name}"
    if setter := min(_SETS_FLOATING_POINT.intersection(around.symbols), default=None):
        yield f"the program calls {setter}, and arithmetic must stay on its side of such calls"
    # A fiber may go on in another thread. A switch that is written in assembly cannot be seen.
    has_threads = around.is_library or any(map(_STARTS_THREADS.fullmatch, around.symbols))
    has_fibers = any(map(_SWITCHES_STACKS.fullmatch, around.symbols))
    if has_threads and (own.uses_thread_state or (has_fibers and _IS_PER_THREAD & {*own.needed})):
        yield "it uses a thread's own state, whose address must not be kept across a call"
    for name in filter(
        _IS_CXX_BUT_NO_CONSTRUCTOR.match, disassembly.functions_that_only_clear(plain)
    ):
        yield f"{name} clears memory, which a compiler that sees its callers may leave out"


def opaque_functions(plain: bytes) -> frozenset[str]:
    """The C functions that may wipe a secret. Calls of them stay calls, also in a merge."""
    return frozenset(
        n for n in disassembly.functions_that_only_clear(plain) if not n.startswith("_Z")
    )


def hiding(names: Iterable[str]) -> str:
    """A header that makes a source call these functions by names of which LTO sees no code."""
    return "".join(f"#pragma redefine_extname {name} {name}{_HIDDEN}\n" for name in names)


def revealed(merged: bytes) -> bytes:
    """The object with the true names again. Each is cut short where it lies in the string table."""
    return merged.replace(f"{_HIDDEN}\0".encode(), bytes(len(_HIDDEN) + 1))


def _wrapped(words: Sequence[str]) -> Iterator[str]:
    for word, following in pairwise([*words, ""]):
        option, has_value, name = word.partition("=")
        if option in ("--wrap", "-wrap"):
            yield name if has_value else following
