"""What an object offers to a link and asks of it, and how a new one may differ in that."""

import functools
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hotforge.pgo.artifacts import objects
from hotforge.pgo.artifacts.objects import Section, Symbol
from hotforge.pgo.artifacts.symbols import stable_name

_ORDINARY_SECTION = re.compile(
    r"\.(text|l?(ro)?data|l?bss|tdata|tbss|gcc_except_table|(init|fini)_array|[cd]tors)(\..*)?"
    r"|\.(eh_frame|sframe|note\.gnu\.property)|__patchable_function_entries|__mcount_loc"
)
_LIST_OF_CONSTRUCTORS = re.compile(r"\.((pre)?init_array|fini_array|[cd]tors)(\.\d+)?")
_STATIC_INITIALISER = re.compile(r"_GLOBAL__(sub_)?[ID]_.*|_sub_[ID]_.*")
_STARTS_STREAMS = re.compile(r"_ZNSt8ios_base4Init[CD]1Ev|__cxa_atexit|__dso_handle|_GLOBAL_\w+")
_MADE_BY_LINKERS = re.compile(
    r"_GLOBAL_OFFSET_TABLE_|_TLS_MODULE_BASE_|__dso_handle|__tls_get_addr"
)
_X86_FEATURES, _ARM_FEATURES = (
    (0xC0000002).to_bytes(4, "little"),
    (0xC0000000).to_bytes(4, "little"),
)


class Definition(NamedTuple):
    binding: int
    kind: int
    visibility: int
    size: int
    """Of data. A function's does not count."""
    is_shared: bool
    """Whether every object that uses it has a copy, as of an inline function or a template."""


@dataclass(frozen=True)
class Interface:
    defined: Mapping[str, Definition] = field(default_factory=dict)
    needed: Mapping[str, int] = field(default_factory=dict)
    """With the binding of each."""
    functions: frozenset[str] = frozenset()
    """The static ones too."""
    sections: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The sections that the source has named, each with its data in order."""
    constructors: Sequence[str] = ()
    """With the destructors, in order."""
    only_starts_streams: bool = False
    """Whether its one constructor is that of <iostream>, whose place in the order is free."""
    uses_thread_state: bool = False
    protections: frozenset[str] = frozenset()


class Difference(NamedTuple):
    description: str
    symbol: str = ""


@functools.lru_cache(maxsize=4096)
def of(content: bytes) -> Interface:
    """An object that holds only LTO code shows nothing."""
    try:
        sections = objects.sections(content)
    except ValueError:
        return Interface()
    symbols = objects.symbols(content, sections)
    shown = [each for each in symbols if each.binding != objects.LOCAL]
    constructors = [*_constructors(content, sections, symbols)]
    return Interface(
        defined={each.name: _definition(each, sections) for each in shown if each.section},
        needed={each.name: each.binding for each in shown if not each.section},
        functions=frozenset(
            stable_name(each.name)
            for each in symbols
            if each.section and each.kind == objects.FUNCTION
        ),
        sections={
            section.name: [
                f"{stable_name(each.name)} of {each.size} bytes"
                for each in sorted(symbols, key=lambda each: each.value)
                if each.section == number and each.kind == objects.DATA
            ]
            for number, section in enumerate(sections)
            if section.is_loaded and section.size and not _ORDINARY_SECTION.fullmatch(section.name)
        },
        constructors=[
            f"{section}: {'an initialiser' if _STATIC_INITIALISER.fullmatch(f.name) else f.name}"
            for section, f in constructors
        ],
        only_starts_streams=len(constructors) == 1
        and _starts_streams(content, sections, symbols, constructors[0][1]),
        uses_thread_state=any(each.kind == objects.THREAD_LOCAL for each in symbols),
        protections=frozenset(_protections(content, sections)),
    )


def _definition(symbol: Symbol, sections: Sequence[Section]) -> Definition:
    is_data = symbol.kind in (objects.DATA, objects.THREAD_LOCAL)
    is_shared = symbol.section < len(sections) and sections[symbol.section].is_in_group
    binding = objects.COMMON if symbol.section == objects.COMMON else symbol.binding
    return Definition(binding, symbol.kind, symbol.visibility, symbol.size * is_data, is_shared)


def _constructors(
    content: bytes, sections: Sequence[Section], symbols: Sequence[Symbol]
) -> Iterator[tuple[str, Symbol]]:
    lists = [(s.name, n) for n, s in enumerate(sections) if _LIST_OF_CONSTRUCTORS.fullmatch(s.name)]
    at = {(s.section, s.value): s for s in symbols if lists and s.kind == objects.FUNCTION}
    for name, number in sorted(lists):
        for entry in sorted(objects.relocations(content, sections, number)):
            target = symbols[entry.symbol]
            yield name, at.get((target.section, target.value + entry.addend), target)


def _starts_streams(
    content: bytes, sections: Sequence[Section], symbols: Sequence[Symbol], function: Symbol
) -> bool:
    used = {
        (symbols[each.symbol].name, each.addend)
        for each in objects.relocations(content, sections, function.section)
        if function.value <= each.offset < function.value + function.size
    }
    others = [name for name, _ in used if not _STARTS_STREAMS.fullmatch(name)]
    return len(others) == 1 and any("ios_base4Init" in name for name, _ in used)


def _protections(content: bytes, sections: Sequence[Section]) -> Iterator[str]:
    for section in sections:
        if section.name == ".note.GNU-stack" and not section.is_code:
            yield "a stack that is not executable"
        if section.name == ".note.gnu.property":
            data = objects.data_of(content, section)
            for kind in filter(data.__contains__, (_X86_FEATURES, _ARM_FEATURES)):
                yield f"control-flow protection {data[data.index(kind) + 8] & 3}"


def differences(
    plain: Sequence[Interface],
    new: Interface,
    is_provided: Callable[[str], bool],
    is_relied_on: Callable[[str], bool],
) -> Iterator[Difference]:
    """How a new object differs from the plain ones that it replaces, other than in what may differ.

    These may: the code; which shared copies it has, unless another binary `is_relied_on` to find
    one here; and which symbols it needs, of those that the link `is_provided` with.
    """
    defined = {name: each for one in plain for name, each in one.defined.items()}
    needed = {
        name: min(e.needed[name] for e in plain if name in e.needed)
        for one in plain
        for name in one.needed
    }
    for name, was in defined.items():
        now = new.defined.get(name)
        if not now and (not was.is_shared or is_relied_on(name)):
            yield Difference(f"it would no longer define {name}", name)
        elif now and now != was and not _is_same_copy(was, now):
            yield Difference(f"it would define {name} in another way", name)
    for name, now in new.defined.items():
        is_variable = now.size and name.startswith("_ZZ") and now.kind != objects.FUNCTION
        # gcc's debug information has such symbols.
        is_anchor = now[:3] == (objects.WEAK, objects.NO_TYPE, objects.HIDDEN)
        if name not in defined and not is_anchor and (not now.is_shared or is_variable):
            yield Difference(f"it would also define {name}", name)
    for name, binding in new.needed.items():
        is_known = name in needed or _MADE_BY_LINKERS.fullmatch(name) or is_provided(name)
        is_gone = name in defined and name not in new.defined
        if is_gone or not is_known or binding < needed.get(name, binding):
            yield Difference(f"it would need {name}", name)
    yield from _in_layout(plain, new)


def _is_same_copy(was: Definition, now: Definition) -> bool:
    """Only gcc marks a shared variable as unique, and it keeps that mark when it compiles again."""
    return was.is_shared and now.is_shared and was[1:] == now[1:] and now.binding == objects.WEAK


def _in_layout(plain: Collection[Interface], new: Interface) -> Iterator[Difference]:
    sections = {name: data for each in plain for name, data in each.sections.items()}
    for name in {*sections, *new.sections}:
        if sections.get(name) != new.sections.get(name):
            yield Difference(f"its section {name} would hold other data, or in another order")
    constructors = [name for each in plain for name in each.constructors]
    is_free = all(each.only_starts_streams for each in plain if each.constructors)
    if new.constructors != constructors and not (is_free and constructors):
        yield Difference("it would have other constructors, or run them in another order")
    for name in frozenset.intersection(*(each.protections for each in plain)) - new.protections:
        yield Difference(f"it would lack {name}")
