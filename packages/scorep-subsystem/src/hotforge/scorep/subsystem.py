"""The library that starts Score-P in Python's process. It is compiled once, and then cached."""

from __future__ import annotations

import os
import sys

from hotforge.core.errors import MissingError
from hotforge.scorep import build_cache

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

__all__ = ["clean_up", "gen_subsystem_lib_name", "generate", "generate_subsystem_code", "library"]

_VARIABLE = "SCOREP_PYTHON_BINDINGS_TEMP_DIR"
_MARKER = ".made-by-hotforge"
_MPI_COMPILER_VARIABLES = ("OMPI_CC", "MPICH_CC", "I_MPI_CC")


def gen_subsystem_lib_name() -> str:
    return "libscorep_init_subsystem-{}.{}.so".format(*sys.version_info)


def library(options: Sequence[str] = ()) -> str:
    """The path of the cached library for the Score-P on PATH. Other processes wait for one."""
    tool, selected = _tool(), _with_defaults(options)

    def make(folder: os.PathLike[str]) -> list[str]:
        from hotforge.scorep import linking

        return linking.build(tool, selected, os.path.join(folder, gen_subsystem_lib_name()))

    # PATH counts by the compilers that it leads to, which `make` names by their paths.
    compilers = [build_cache.which(name) for name in ("cc", "gcc", "clang", "mpicc")]
    variables = [os.environ.get(name) for name in _MPI_COMPILER_VARIABLES]
    facts = (
        build_cache.fingerprint([tool]),
        selected,
        compilers,
        variables,
        sys.version,
        os.uname().machine,
    )
    return f"{build_cache.entry('subsystem', facts, make)}/{gen_subsystem_lib_name()}"


def generate_subsystem_code(config: Sequence[str] = ()) -> str:
    """The C source. Raises `ValueError` for options that Score-P does not support."""
    from hotforge.scorep import linking

    return linking.source(_tool(), _with_defaults(config))


def generate(scorep_config: Sequence[str] = (), keep_files: bool = False) -> tuple[str, str]:
    """The library's name, and a new folder with a copy of it that is the caller's to remove."""
    import shutil
    import tempfile

    cached = os.path.dirname(library(scorep_config))
    folder = tempfile.mkdtemp(prefix="scorep.")
    for name in (gen_subsystem_lib_name(), "scorep_init.c"):
        shutil.copy(f"{cached}/{name}", folder)
    with open(f"{folder}/{_MARKER}", "wb") as marker:
        marker.write(os.fsencode(folder))
    os.environ[_VARIABLE] = folder
    if keep_files:
        print(f"Score-P files are kept in {folder}", file=sys.stderr)
    return gen_subsystem_lib_name(), folder


def clean_up(keep_files: bool = True) -> None:
    """Remove the folder of the last `generate`, and nothing that hotforge did not make."""
    folder = os.environ.get(_VARIABLE, "")
    if keep_files or not folder or not os.path.isfile(f"{folder}/{_MARKER}"):
        return
    import shutil

    with open(f"{folder}/{_MARKER}", "rb") as marker:
        if marker.read() == os.fsencode(folder):
            shutil.rmtree(folder, ignore_errors=True)
            del os.environ[_VARIABLE]


def _tool() -> str:
    if not (path := build_cache.which("scorep-config")):
        fix = (
            "build Score-P with --enable-shared and put its bin folder on PATH, or load its module"
        )
        raise MissingError("there is no scorep-config on PATH", fix)
    return path


def _with_defaults(options: Sequence[str]) -> list[str]:
    given = {option.partition("=")[0].replace("--no", "--") for option in options}
    defaults = {"--mpp": "--mpp=none", "--thread": "--thread=pthread", "--compiler": "--nocompiler"}
    selected = [*options, *(option for name, option in defaults.items() if name not in given)]
    return sorted(
        (each for each in selected if each != "--user"), key=lambda o: o.partition("=")[0]
    )
