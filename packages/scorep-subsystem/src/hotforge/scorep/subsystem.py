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
_LAYOUT = 2
"""Of a cache entry. Raise it when the same options give other files."""
_PRELOAD = "preload"
_MARKER = ".made-by-hotforge"
_MPI_COMPILER_VARIABLES = ("OMPI_CC", "MPICH_CC", "I_MPI_CC")


def gen_subsystem_lib_name() -> str:
    return "libscorep_init_subsystem-{}.{}.so".format(*sys.version_info)


def library(options: Sequence[str] = ()) -> str:
    """The path of the cached library for the Score-P on PATH. Other processes wait for one."""
    tool, selected = _tool(), with_defaults(options)

    def make(folder: os.PathLike[str]) -> list[str]:
        from hotforge.scorep import linking

        linked = linking.build(tool, selected, os.path.join(folder, gen_subsystem_lib_name()))
        with open(os.path.join(folder, _PRELOAD), "wb") as stream:
            stream.write(os.fsencode("\0".join(linked.preload)))
        return linked.inputs

    # PATH counts by the compilers that it leads to, which `make` names by their paths.
    compilers = [build_cache.which(name) for name in ("cc", "gcc", "clang", "mpicc")]
    variables = [os.environ.get(name) for name in _MPI_COMPILER_VARIABLES]
    installation = build_cache.fingerprint([tool]), compilers, variables
    key = _LAYOUT, installation, selected, sys.version, os.uname().machine
    return f"{build_cache.entry('subsystem', key, make)}/{gen_subsystem_lib_name()}"


def libraries_to_preload(subsystem: str) -> list[str]:
    """Return what `LD_PRELOAD` must name for a result of `library`, itself included."""
    with open(os.path.join(os.path.dirname(subsystem), _PRELOAD), "rb") as stream:
        return [*filter(None, os.fsdecode(stream.read()).split("\0")), subsystem]


def generate_subsystem_code(config: Sequence[str] = ()) -> str:
    """The C source. Raises `ValueError` for options that Score-P does not support."""
    from hotforge.scorep import linking

    return linking.source(_tool(), with_defaults(config))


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


def with_defaults(options: Sequence[str]) -> list[str]:
    """Return the options with hotforge's defaults, in an order that does not depend on theirs."""
    given = {option.partition("=")[0].replace("--no", "--") for option in options}
    defaults = {"--mpp": "--mpp=none", "--thread": "--thread=pthread", "--compiler": "--nocompiler"}
    selected = [*options, *(option for name, option in defaults.items() if name not in given)]
    return sorted(
        (each for each in selected if each != "--user"), key=lambda o: o.partition("=")[0]
    )
