"""Finds the compiler for another processor, and gives a build that processor's other tools."""

import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from hotforge.core import MissingError, UsageError, cache, process
from hotforge.pgo import c_compiler
from hotforge.pgo.cross import Cross
from hotforge.pgo.toolchains.base import Toolchain
from hotforge.pgo.toolchains.clang import Clang
from hotforge.pgo.toolchains.gcc import Gcc

BINUTILS = ("ar", "ranlib", "nm", "strip", "objcopy", "objdump")
"""as and ld stay this machine's own, since a build may compile helper programs for it."""


def find(name: str | None, project: Path, cross: Cross, *, instrumenting: bool) -> Toolchain:
    """gcc and gcc-12 stand for Debian's cross compilers. Any clang serves every target."""
    name = name or c_compiler.from_environment() or "gcc"
    if name == "rustc":
        raise UsageError("--target is for C and C++, and this is Rust", "leave out --target")
    for tool in BINUTILS:
        cross.tool(tool)
    if re.fullmatch(r"g?cc(-\d+)?", name):
        name = cross.tool(re.sub("^cc", "gcc", name))
    found: Toolchain | None = Gcc.find(name, project, instrumenting=instrumenting)
    if not found and (found := Clang.find(name, project, instrumenting=instrumenting)):
        cc, cxx = found.compiler.cc, found.compiler.cxx
        cc, cxx = _for_target(cc, "clang", cross), cxx and _for_target(cxx, "clang++", cross)
        found = replace(found, compiler=replace(found.compiler, cc=cc, cxx=cxx))
    if not found:
        raise MissingError(f"there is no compiler {name!r}", c_compiler.INSTALL)
    compiler = found.compiler
    if not process.run([compiler.cc, "-dumpmachine"]).stdout.startswith(f"{cross.machine}-"):
        cause = f"{compiler.cc} does not compile for {cross.triple}"
        raise UsageError(cause, "give --compiler gcc or clang, or the path of a cross compiler")
    has_fortran = os.path.basename(compiler.fc or "").startswith(cross.machine)
    compiler = compiler if has_fortran else replace(compiler, fc=None)
    return replace(found, compiler=compiler, cross=cross)


def _for_target(clang: str, name: str, cross: Cross) -> str:
    """clang takes its target from the name that it is called by, whatever a build asks it."""

    def fill(folder: Path) -> None:
        (folder / f"{cross.triple}-{name}").symlink_to(clang)

    with cache.opened() as store:
        folder = store.entry("cross-compiler", cache.key(clang, cross.triple), fill)
    return str(folder / f"{cross.triple}-{name}")


def environment(cross: Cross, env: Mapping[str, str]) -> dict[str, str]:
    """A cross build's variables, apart from its compilers."""
    env = cross.with_libraries(env) | {name.upper(): cross.tool(name) for name in BINUTILS}
    of_this_machine = {"CC_FOR_BUILD": shutil.which("cc"), "CXX_FOR_BUILD": shutil.which("c++")}
    return {
        **{name: path for name, path in of_this_machine.items() if path},
        "PKG_CONFIG_LIBDIR": f"/usr/lib/{cross.triple}/pkgconfig:/usr/share/pkgconfig",
        **env,
    }
