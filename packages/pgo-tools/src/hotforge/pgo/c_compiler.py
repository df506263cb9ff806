"""The C compiler that is used where the settings name none."""

import os
import shlex
import shutil

from hotforge.core import MissingError

INSTALL = "install gcc or clang (Debian: apt install g++, or clang llvm libclang-rt-dev)"


def from_environment() -> str | None:
    """The program in $CC, without a launcher such as ccache and without flags."""
    words = [word for word in shlex.split(os.environ.get("CC", "")) if not word.startswith("-")]
    return words[-1] if words else None


def of_system() -> str:
    """The name of the machine's own compiler, which also compiles hotforge's C files."""
    for name in ("gcc", "clang", "cc", from_environment()):
        if name and shutil.which(name):
            return name
    raise MissingError("there is no C compiler", INSTALL)
