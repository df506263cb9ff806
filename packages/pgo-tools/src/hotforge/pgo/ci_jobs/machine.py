"""The container for a CI job. A profile fits one compiler, so it has this machine's compilers."""

import platform
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hotforge.core import MissingError
from hotforge.pgo import toolchains
from hotforge.pgo.builders.system import System
from hotforge.pgo.sources import listing
from hotforge.pgo.toolchains.base import Compiler

_DEFAULT_RELEASE = "bookworm"
_OLDEST = {"debian": 12, "ubuntu": 24}
"""The first releases with a Python that runs hotforge."""
_FOR_ALL = (
    "build-essential",
    "ca-certificates",
    "git",
    "pkg-config",
    "python3-dev",
    "python3-venv",
)
_FOR_SYSTEM = {
    "autotools": ("autoconf", "automake", "libtool"),
    "cmake": ("cmake", "ninja-build"),
    "meson": ("meson", "ninja-build"),
    "command": ("autoconf", "automake", "cmake", "libtool", "meson", "ninja-build"),
}


@dataclass(frozen=True)
class Machine:
    image: str
    packages: tuple[str, ...]
    has_rust: bool


def for_project(folder: Path, system: System, compiler: str | None) -> Machine:
    release, compilers = _release(), _compilers(compiler or system.compiler(folder), folder)
    rust = next((each for each in compilers if each.family == "rustc"), None)
    packages = {*_FOR_ALL, *_FOR_SYSTEM.get(system.name, ())}
    if any(Path(name).suffix in listing.FORTRAN for name in listing.source_files(folder)):
        packages.add("gfortran")
    debian = release[1] if release and release[0] == "debian" else _DEFAULT_RELEASE
    if rust:
        image = f"rust:{'.'.join(map(str, rust.version))}-{debian}"
    elif system.makes.is_for_python:
        image = f"python:{platform.python_version().rpartition('.')[0]}-{debian}"
    else:
        image = ":".join(release or ("debian", debian))
    if release and image.endswith(release[1]):  # Another release has other versions.
        packages.update(name for each in compilers for name in _packages_of(each))
    return Machine(image, tuple(sorted(packages)), bool(rust))


def _release() -> tuple[str, str] | None:
    """This machine's distribution and its code name, if the job can run on the same."""
    with suppress(OSError, LookupError, ValueError):
        about = platform.freedesktop_os_release()
        name, code_name = about["ID"], about["VERSION_CODENAME"]
        if int(about["VERSION_ID"].partition(".")[0]) >= _OLDEST[name] and code_name.isalpha():
            return name, code_name
    return None


def _compilers(name: str | None, folder: Path) -> list[Compiler]:
    try:
        first = toolchains.find(name, folder, instrumenting=False)
    except MissingError:
        if name == "rustc":
            raise
        return []
    return [each.compiler for each in (first, *(() if name else toolchains.alternatives(first)))]


def _packages_of(compiler: Compiler) -> Iterator[str]:
    """Only a compiler in /usr/bin is known to be one of the distribution's packages."""
    major = compiler.version[0]
    if re.match(r"(/usr)?/bin/", compiler.cc):
        if compiler.family == "gcc":
            yield from (f"gcc-{major}", f"g++-{major}")
        elif compiler.family == "clang":
            yield from (f"{name}-{major}" for name in ("clang", "lld", "llvm"))
            yield f"libclang-rt-{major}-dev"
