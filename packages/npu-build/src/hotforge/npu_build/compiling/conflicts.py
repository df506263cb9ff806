"""Decides whether two C++ files mean the same in one translation unit as they do apart.

A conflict that the compiler reports is dealt with then. This looks for those that it would accept,
and counts whatever it cannot read as a conflict.
"""

import re
from collections.abc import Callable, Collection, Iterator

from hotforge.npu_build.compiling.declarations import Declaration, Kind
from hotforge.npu_build.compiling.scanning import File, Source

_DEPEND_ON_THE_UNIT = frozenset({"__COUNTER__", "__BASE_FILE__", "__INCLUDE_LEVEL__"})
_FOUND_BY_ARGUMENTS = ("std", "at", "c10", "torch", "caffe2", "pybind11")
"""Namespaces whose functions a file can call without naming the namespace."""
_ONLY_ADDS_NAMES = re.compile(r"(ATen|c10)/.*|torch/(script|library|autograd|version)\.h")
_ADDS_CONVERSIONS = re.compile(r".*(pybind|python|torch/extension\.h|torch/torch\.h).*")

IsPrecompiled = Callable[[str], bool]
"""Tells whether the precompiled header of both files holds an external header."""


def between(earlier: Source, later: Source, is_precompiled: IsPrecompiled) -> Iterator[str]:
    """Yield the reasons why `later` cannot follow `earlier` in one translation unit."""
    for source in (earlier, later):
        if not source.is_understood or source.words & _DEPEND_ON_THE_UNIT:
            yield f"{source.file.path} has a pragma, an include or a macro that needs its own unit"
    only_earlier, only_later = _files_unknown_to(later, earlier), _files_unknown_to(earlier, later)
    yield from _in_external_headers(earlier, later, only_earlier, is_precompiled)
    yield from _in_shared_headers(earlier, later, [*only_earlier, *only_later])
    for header in only_earlier:
        # The group restores the macros of the source file itself.
        if header is not earlier.file and {*header.macros, header.guard} & later.words:
            yield f"a macro of {header.path} would reach {later.file.path}"
    for declaration in _visible_to(later, earlier, only_earlier):
        yield f"{declaration} would reach {later.file.path}"
    for declaration in _visible_to(earlier, later, only_later):
        # Templates are instantiated at the end of the unit, where they see later overloads.
        if declaration.kind in (Kind.FUNCTION, Kind.IMPLICIT, Kind.UNKNOWN):
            yield f"{declaration} would reach the templates of {earlier.file.path}"


def _is_unknown(declaration: Declaration, source: Source) -> bool:
    has_macro = not source.macros_with_code.isdisjoint(declaration.signature)
    return declaration.kind == Kind.UNKNOWN or has_macro


def _files_unknown_to(other: Source, source: Source) -> list[File]:
    return [file for file, when in source.files.items() if other.files.get(file) not in ((), when)]


def _in_external_headers(
    earlier: Source, later: Source, only_earlier: Collection[File], is_precompiled: IsPrecompiled
) -> Iterator[str]:
    leaks_macros = any(file.macros for file in only_earlier if file is not earlier.file)
    for name in earlier.external.keys() | later.external.keys():
        if is_precompiled(name):
            continue
        if any(s.macros_before.get(name, frozenset()) & s.file.macros for s in (earlier, later)):
            yield f"a file sets macros for {name}"
        elif earlier.external.get(name) == later.external.get(name):
            if earlier.macros_before[name] != later.macros_before[name]:
                yield f"the files include {name} with different macros"
        elif name in earlier.external and not _ONLY_ADDS_NAMES.fullmatch(name):
            yield f"{name} would reach {later.file.path}"
        elif name in later.external and (leaks_macros or _ADDS_CONVERSIONS.fullmatch(name)):
            yield f"{name} and {earlier.file.path} could affect each other"


def _in_shared_headers(earlier: Source, later: Source, unshared: Collection[File]) -> Iterator[str]:
    """A group reads such a header once, so it must mean the same to both and hold no state."""
    macros = {macro for file in unshared for macro in file.macros}
    for header in earlier.files.keys() & later.files.keys():
        if header.words & macros:
            yield f"{header.path} uses a macro that only one of the files sets"
        if header.may_have_private_state or header.declaration_words & earlier.macros_with_code:
            yield f"{header.path} may give each file a variable of its own"


def _visible_to(other: Source, source: Source, files: Collection[File]) -> Iterator[Declaration]:
    """Yield the declarations in `files` that could change the meaning of `other`."""
    declared = [declaration for file in files for declaration in file.declared]
    private_classes = {each.name for each in declared if each.kind == Kind.CLASS} - other.words
    for each in declared:
        outermost = next(filter(None, each.namespaces), None)
        if outermost and outermost not in other.words and outermost not in _FOUND_BY_ARGUMENTS:
            continue
        if _is_unknown(each, source):
            yield Declaration(Kind.UNKNOWN, each.name, each.namespaces, each.signature)
        elif each.kind == Kind.USING_DIRECTIVE:
            # It applies from where it stands, so only a shared header makes it equal for both.
            yield each
        elif (each.namespaces, each.signature) in other.signatures:
            continue
        elif each.kind == Kind.IMPLICIT:
            if not private_classes.intersection(word.lstrip(":") for word in each.signature):
                yield each
        elif each.name in other.words:
            yield each
