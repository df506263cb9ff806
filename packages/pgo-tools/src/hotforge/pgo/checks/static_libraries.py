"""The plain build's compiler and linker can use each static library, with or without LTO."""

import re
from pathlib import Path

from hotforge.core import HotforgeError, process
from hotforge.pgo import c_compiler
from hotforge.pgo.artifacts import ar, elf
from hotforge.pgo.checks.base import TRY_ANOTHER, Finding, Subject, counted, listed

_OF_A_COMPILERS_RUNTIME = re.compile(r"(__kmpc|__llvm|__gcov|__atomic|__mulo|GOMP)_?\w+")


def check(subject: Subject) -> Finding | None:
    before, after = subject.plain.artifact.static_libraries(), subject.artifact.static_libraries()
    assert subject.plain.toolchain
    compiler = subject.plain.toolchain.compiler
    cc = compiler.cc if subject.plain.toolchain.language == "C" else c_compiler.of_system()
    unverified = []
    for name, content in before.items():
        if after.get(name) == content:
            continue
        with subject.plain.store.scratch() as scratch:
            expected, found = (_linked(cc, each, scratch) for each in (content, after.get(name)))
        if expected is None:
            unverified.append(name)
        elif found is None:
            raise HotforgeError(f"{compiler} cannot link {name} without LTO", TRY_ANOTHER)
        elif lost := expected[0] - found[0]:
            raise HotforgeError(f"{name} no longer defines {listed(lost)}", TRY_ANOTHER)
        elif new := {*filter(_OF_A_COMPILERS_RUNTIME.fullmatch, found[1] - expected[1])}:
            cause = f"{name} needs {listed(new)}, from another compiler's runtime"
            raise HotforgeError(cause, TRY_ANOTHER)
    if unverified:
        detail = f"{compiler} cannot link the plain build's own {listed(unverified)} without LTO"
        return Finding(detail, is_verified=False)
    total = counted(len(before), "static library", "static libraries")
    return Finding(f"{compiler} links {total}, with the same symbols") if before else None


def _linked(cc: str, library: bytes | None, scratch: Path) -> tuple[set[str], set[str]] | None:
    """Link all its members into one object. Returns what that defines and needs, or None."""
    if library is None or any(ar.holds_lto_code(data) for _, data in ar.members(library)):
        return None
    (scratch / "library.a").write_bytes(library)
    whole = ["-Wl,--whole-archive,--allow-multiple-definition", "library.a"]
    link = [cc, "-r", "-nostdlib", "-fno-lto", *whole, "-o", "whole.o"]
    if not process.run(link, cwd=scratch).ok:
        return None
    return elf.global_symbols((scratch / "whole.o").read_bytes())
