"""The compilers that can build with a profile."""

import platform
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hotforge.core import MissingError
from hotforge.pgo import c_compiler
from hotforge.pgo.cross import Cross
from hotforge.pgo.toolchains import cross_compilers, processor
from hotforge.pgo.toolchains.base import Toolchain
from hotforge.pgo.toolchains.clang import Clang
from hotforge.pgo.toolchains.gcc import Gcc
from hotforge.pgo.toolchains.rust import Rust
from hotforge.probes import Host
from hotforge.probes.internal_api import numbers, search_path

FAMILIES: dict[str, type[Toolchain]] = {"rustc": Rust, "gcc": Gcc, "clang": Clang}

_C_COMPILER = rf"(gcc|clang)(-\d+)?|{platform.machine()}-conda-linux-gnu-gcc"


def find(
    name: str | None,
    project: Path = Path(),
    *,
    instrumenting: bool = True,
    cross: Cross | None = None,
) -> Toolchain:
    """The compiler of that name or path. Without one: that of $CC, else gcc, else clang."""
    if cross:
        return cross_compilers.find(name, project, cross, instrumenting=instrumenting)
    name = name or c_compiler.from_environment() or c_compiler.of_system()
    for family in FAMILIES.values():
        if found := family.find(name, project, instrumenting=instrumenting):
            return replace(found, pads_jumps=processor.has_jump_erratum())
    raise MissingError(f"there is no compiler {name!r}", c_compiler.INSTALL)


def alternatives(first: Toolchain, *, every_version: bool = False) -> list[Toolchain]:
    """A usable compiler of each other family for the same language.

    A newer gcc than the first follows, such as gcc-14. With `every_version`, all on PATH do.
    """
    names = [name for name, family in FAMILIES.items() if family.language == first.language]
    names = [name for name in names if name != first.compiler.family]
    if first.language == "C":
        host = Host()
        on_path = (name for folder in search_path(host) for name in host.names(folder, _C_COMPILER))
        others = sorted({*on_path}, key=lambda name: (_version_in(name), name), reverse=True)
        own, major = f"{first.compiler.family}-", first.compiler.version[:1]
        newer = [name for name in others if name.startswith(own) and _version_in(name) > major]
        names += others if every_version else newer[:1]
    found = {str(first.compiler): first}
    for name in names:
        with suppress(MissingError):
            found.setdefault(str((other := find(name)).compiler), other)
    return list(found.values())[1:]


def _version_in(name: str) -> tuple[int, ...]:
    return numbers(name.rpartition("-")[2])


def require_lto(toolchain: Toolchain) -> None:
    if "lto" not in toolchain.knobs:
        fix = f"install it (Debian: apt install lld-{toolchain.compiler.version[0]})"
        raise MissingError(f"{toolchain.compiler} needs lld for link-time optimisation", fix)
