"""The compilers that can build with a profile."""

import os
import shlex

from hotforge.core import MissingError
from hotforge.pgo.toolchains.base import Compiler, Toolchain
from hotforge.pgo.toolchains.clang import Clang
from hotforge.pgo.toolchains.gcc import Gcc
from hotforge.probes import Host
from hotforge.probes.builtin import compilers
from hotforge.probes.result import Unknown
from hotforge.probes.text import numbers

FAMILIES: dict[str, type[Toolchain]] = {"gcc": Gcc, "clang": Clang}


def find(name: str | None, *, lto: bool = False, instrumenting: bool = True) -> Toolchain:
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
    return FAMILIES[found.family].around(compiler, probed, lto)
