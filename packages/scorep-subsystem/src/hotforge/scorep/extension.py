"""The instrumenter's extension module, compiled on first use."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec

from hotforge.scorep import build_cache

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathlib import Path
    from typing import Any

_NAME = "_hotforge_instrumenter"
_FOLDER = os.path.join(os.path.dirname(__file__), "native")


def python_build() -> str:
    """Return what tells this Python from those that cannot load its extension modules."""
    return f"{sys.version} {sys.abiflags} {os.uname().machine}"


def path() -> str:
    """Return the module's file. The compiler is not in its key, so a node needs none to use it."""
    sources = build_cache.fingerprint(sorted(f"{_FOLDER}/{name}" for name in os.listdir(_FOLDER)))
    key = python_build(), sources
    return f"{build_cache.entry('instrumenter', key, _compile)}/{_NAME}.so"


def load(file: str | None = None) -> Any:
    """Load the module, from a file that `path` gave for this Python if there is one."""
    file = file or path()
    loader = ExtensionFileLoader(_NAME, file)
    return loader.create_module(ModuleSpec(_NAME, loader, origin=file))


def _compile(folder: Path) -> list[str]:
    import shlex
    import sysconfig

    from hotforge.core import MissingError, process

    compiler = shlex.split(os.environ.get("CC", "")) or ["cc"]
    include = sysconfig.get_path("include")
    if not build_cache.which(compiler[0]) or not os.path.exists(f"{include}/Python.h"):
        raise MissingError(
            f"the instrumenter is compiled on first use, which needs {compiler[0]} and Python.h",
            "install a C compiler and Python's headers (Debian: apt install gcc python3-dev)",
        )
    flags = [
        "-O2",
        "-DNDEBUG",
        "-fno-plt",
        "-ftls-model=initial-exec",
        "-fPIC",
        "-shared",
        "-pthread",
        f"-I{include}",
    ]
    argv = [*compiler, *flags, f"{_FOLDER}/module.c", "-ldl", "-o", f"{_NAME}.so"]
    process.run(argv, cwd=folder).check("compiling the instrumenter", "set CC to gcc or clang")
    return []
