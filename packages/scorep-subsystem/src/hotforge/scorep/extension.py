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
_SOURCES = [f"{_FOLDER}/{name}" for name in ("instrumenter.c", "spool.c", "instrumenter.h")]


def path() -> str:
    """Any compiler gives the same result, so a node without one can use another's."""
    facts = sys.version, sys.abiflags, os.uname().machine, build_cache.fingerprint(_SOURCES)
    return f"{build_cache.entry('instrumenter', facts, _compile)}/{_NAME}.so"


def load() -> Any:
    loader = ExtensionFileLoader(_NAME, file := path())
    return loader.create_module(ModuleSpec(_NAME, loader, origin=file))


def _compile(folder: Path) -> list[str]:
    import shlex
    import sysconfig

    from hotforge.core import MissingError, process

    compiler, include = (
        shlex.split(os.environ.get("CC", "")) or ["cc"],
        sysconfig.get_path("include"),
    )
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
    argv = [*compiler, *flags, *_SOURCES[:2], "-ldl", "-o", f"{_NAME}.so"]
    process.run(argv, cwd=folder).check("compiling the instrumenter", "set CC to gcc or clang")
    return []
