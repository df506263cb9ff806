"""The compilers that can build with a profile."""

import os
import shlex
from collections.abc import Callable
from contextlib import suppress

from hotforge.core import MissingError
from hotforge.pgo.toolchains import clang, gcc
from hotforge.pgo.toolchains.base import Compiler, Toolchain
from hotforge.probes import Host
from hotforge.probes.builtin import compilers
from hotforge.probes.host import search_path
from hotforge.probes.result import Unknown
from hotforge.probes.text import numbers

FAMILIES: dict[str, Callable[..., Toolchain]] = {"gcc": gcc.around, "clang": clang.around}
"""For C and C++. Each raises `MissingError` if the compiler is too old or lacks a tool."""


def find(name: str | None, *, instrumenting: bool = True) -> Toolchain:
    """The compiler of that name or path. Without one: that of $CC, else gcc, else clang."""
    host = Host()
    words = [word for word in shlex.split(os.environ.get("CC", "")) if not word.startswith("-")]
    names = [name] if name else words[-1:] or ["gcc", "clang", "cc"]
    paths = (compilers.newest(host, n) if n in FAMILIES else host.which(n) for n in names)
    if not (path := next(filter(None, paths), None)):
        raise MissingError(
            f"there is no compiler {names[0]!r}",
            "install gcc or clang (Debian: apt install g++, or clang llvm libclang-rt-dev)",
        )
    try:
        probed = compilers.examine(host, path)
    except Unknown as why:
        raise MissingError(*why.args) from None
    found = probed.value
    if not found or (instrumenting and not found.profile_runtime):
        raise MissingError(probed.reason, "; ".join(probed.fixes))
    compiler = Compiler(found.family, numbers(found.version), path, found.cxx)
    return FAMILIES[found.family](compiler, probed)


def rivals(first: Toolchain) -> list[Toolchain]:
    """The newest usable compiler of each other family."""
    host, found = Host(), []
    for family in FAMILIES.keys() - {first.compiler.family}:
        usable = []
        for name in {
            n for each in search_path(host) for n in host.names(each, rf"{family}(-\d+)?")
        }:
            with suppress(MissingError):
                usable.append(find(name))
        usable = [each for each in usable if each.compiler.family == family]
        found += sorted(usable, key=lambda each: (each.compiler.version, each.compiler.cc))[-1:]
    return found


def require_lto(toolchain: Toolchain) -> None:
    if "lto" not in toolchain.knobs:
        fix = f"install it (Debian: apt install lld-{toolchain.compiler.version[0]})"
        raise MissingError(f"{toolchain.compiler} needs lld for link-time optimisation", fix)
