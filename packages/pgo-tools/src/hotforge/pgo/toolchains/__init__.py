"""The compilers that can build with a profile."""

import os
import shlex
from contextlib import suppress
from pathlib import Path

from hotforge.core import MissingError
from hotforge.pgo.toolchains.base import Toolchain
from hotforge.pgo.toolchains.clang import Clang
from hotforge.pgo.toolchains.gcc import Gcc
from hotforge.pgo.toolchains.rust import Rust

FAMILIES: dict[str, type[Toolchain]] = {"rustc": Rust, "gcc": Gcc, "clang": Clang}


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


def alternatives(first: Toolchain) -> list[Toolchain]:
    """A usable compiler of each other family for the same language, with the first's defaults."""
    found = []
    for name, family in FAMILIES.items():
        if family.language == first.language and name != first.compiler.family:
            with suppress(MissingError):
                if other := family.find(name, Path(), instrumenting=True):
                    lacking = first.built_in_defaults() - other.built_in_defaults()
                    found.append(other.with_default_flags(sorted(lacking)))
    return found


def require_lto(toolchain: Toolchain) -> None:
    if "lto" not in toolchain.knobs:
        fix = f"install it (Debian: apt install lld-{toolchain.compiler.version[0]})"
        raise MissingError(f"{toolchain.compiler} needs lld for link-time optimisation", fix)
