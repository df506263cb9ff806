"""The compilers that can build with a profile."""

import os
import re
import shlex
import shutil

from hotforge.core import MissingError, process
from hotforge.pgo.toolchains.base import Compiler, Toolchain
from hotforge.pgo.toolchains.clang import Clang
from hotforge.pgo.toolchains.gcc import Gcc

FAMILIES: dict[str, type[Toolchain]] = {"gcc": Gcc, "clang": Clang}


def find(name: str | None) -> Toolchain:
    """The compiler of that name or path. Without one: that of $CC, else gcc, else clang."""
    words = [word for word in shlex.split(os.environ.get("CC", "")) if not word.startswith("-")]
    names = [name] if name else words[-1:] or ["gcc", "clang", "cc"]
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        raise MissingError(
            f"there is no compiler {names[0]!r}",
            "install gcc or clang (Debian: apt install g++, or clang llvm libclang-rt-dev)",
        )
    path = os.path.abspath(path)
    answer = process.run([path, "-dM", "-E", "-x", "c", os.devnull], timeout=60)
    macros = dict(re.findall(r"^#define (\w+) (\d+)$", answer.stdout, re.MULTILINE))
    if "__clang_major__" in macros:
        family, parts = "clang", ("__clang_major__", "__clang_minor__", "__clang_patchlevel__")
    elif "__GNUC__" in macros:
        family, parts = "gcc", ("__GNUC__", "__GNUC_MINOR__", "__GNUC_PATCHLEVEL__")
    else:
        raise MissingError(f"{path} is neither gcc nor clang", "use --compiler gcc or clang")
    version = tuple(int(macros[part]) for part in parts)
    return FAMILIES[family].around(Compiler(family, version, path, _cxx_beside(path)))


def _cxx_beside(cc: str) -> str | None:
    folder, name = os.path.split(cc)
    cxx = re.sub(
        r"clang|gcc|cc", lambda m: {"clang": "clang++", "gcc": "g++", "cc": "c++"}[m[0]], name
    )
    return (shutil.which(os.path.join(folder, cxx)) or shutil.which(cxx)) if cxx != name else None
