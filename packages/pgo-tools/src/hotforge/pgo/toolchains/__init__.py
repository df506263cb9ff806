"""The compilers that can build with a profile."""

import os
import platform
import shlex
from contextlib import suppress
from pathlib import Path

from hotforge.core import MissingError
from hotforge.pgo.toolchains.base import Toolchain
from hotforge.pgo.toolchains.clang import Clang
from hotforge.pgo.toolchains.gcc import Gcc
from hotforge.pgo.toolchains.rust import Rust
from hotforge.probes import Host
from hotforge.probes.internal_api import numbers, search_path

FAMILIES: dict[str, type[Toolchain]] = {"rustc": Rust, "gcc": Gcc, "clang": Clang}

_C_COMPILER = rf"(gcc|clang)(-\d+)?|{platform.machine()}-conda-linux-gnu-gcc"


def find(name: str | None, project: Path = Path(), *, instrumenting: bool = True) -> Toolchain:
    """The compiler of that name or path. Without one: that of $CC, else gcc, else clang."""
    words = [word for word in shlex.split(os.environ.get("CC", "")) if not word.startswith("-")]
    names = [name] if name else words[-1:] or ["gcc", "clang", "cc"]
    for each in names:
        for family in FAMILIES.values():
            if found := family.find(each, project, instrumenting=instrumenting):
                return found
    raise MissingError(
        f"there is no compiler {names[0]!r}",
        "install gcc or clang (Debian: apt install g++, or clang llvm libclang-rt-dev)",
    )


def alternatives(first: Toolchain, *, every_version: bool = False) -> list[Toolchain]:
    """A usable compiler of each other family for the same language, with the first's defaults.

    With `every_version`, all others on PATH follow, such as gcc-14 and conda's.
    """
    names = [name for name, family in FAMILIES.items() if family.language == first.language]
    names = [name for name in names if name != first.compiler.family]
    if every_version and first.language == "C":
        host = Host()
        on_path = (name for folder in search_path(host) for name in host.names(folder, _C_COMPILER))
        names += sorted({*on_path}, key=numbers, reverse=True)
    found = {str(first.compiler): first}
    for name in names:
        with suppress(MissingError):
            if str((other := find(name)).compiler) not in found:
                lacking = first.built_in_defaults() - other.built_in_defaults()
                found[str(other.compiler)] = other.with_default_flags(sorted(lacking))
    return list(found.values())[1:]


def require_lto(toolchain: Toolchain) -> None:
    if "lto" not in toolchain.knobs:
        fix = f"install it (Debian: apt install lld-{toolchain.compiler.version[0]})"
        raise MissingError(f"{toolchain.compiler} needs lld for link-time optimisation", fix)
