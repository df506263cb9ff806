"""The compiler, and its flags for one project."""

import importlib.util
import os
import shlex
import shutil
import sysconfig
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from hotforge import probes
from hotforge.core import MissingError, UsageError, settings
from hotforge.core.errors import raise_missing
from hotforge.npu_build import state
from hotforge.npu_build.installed import Torch
from hotforge.npu_build.project import Project, switch
from hotforge.probes.internal_api import Unknown, compilers, numbers

_WARNINGS = ("-Wno-sign-compare", "-Wno-deprecated-declarations", "-Wno-return-type")
_CLANG_WARNINGS = ("-Wno-macro-redefined", "-Wno-return-std-move")
_BYTES_PER_JOB = 2 << 30
"""The peak for a unity file, or for the precompiled header, with gcc."""


@dataclass(frozen=True)
class Toolchain:
    launcher: tuple[str, ...]
    """Such as ccache."""
    driver: tuple[str, ...]
    family: str
    identity: object
    shared_flags: tuple[str, ...]
    """Those that name nothing in the project, so that a precompiled header can be shared."""
    link_flags: tuple[str, ...]
    ninja: str


def _words(variable: str) -> list[str]:
    try:
        words = shlex.split(os.environ.get(variable, ""))
    except ValueError as problem:
        raise UsageError(f"cannot read {variable}: {problem}", "correct its quotes") from None
    return [word for word in words if word != "-Wstrict-prototypes"]


def _ninja() -> str | None:
    packaged = importlib.util.find_spec("ninja") and importlib.import_module("ninja").BIN_DIR
    return shutil.which("ninja", path=packaged or None) or shutil.which("ninja")


def find(torch: Torch) -> Toolchain:
    host, words = probes.Host(), _words("CXX") or _words("CC") or ["c++"]
    programs = list(takewhile(lambda word: not word.startswith("-"), words)) or ["c++"]
    path, ninja = host.which(programs[-1]), _ninja()
    include = Path(sysconfig.get_path("include"))
    absent = {
        (f"there is no compiler {programs[-1]!r}", "install g++, or correct CC and CXX"): not path,
        ("there is no ninja", "install hotforge's extra `npu`"): not ninja,
        (f"there is no Python.h in {include}", "install Python's headers"): not (
            include / "Python.h"
        ).exists(),
    }
    raise_missing(MissingError(*problem) for problem, is_so in absent.items() if is_so)
    assert path
    assert ninja
    try:
        compiler = compilers.examine(host, path).value
    except Unknown as why:
        raise MissingError(*why.args) from None
    assert compiler
    driver = [path if "++" in os.path.basename(path) else compiler.cxx or path]
    optimisation = ["-O0", "-g"] if switch("DEBUG") else ["-O2", "-DNDEBUG"]
    flags = [*torch.flags(), "-fPIC", *optimisation, *_WARNINGS]
    flags += _CLANG_WARNINGS if compiler.family == "clang" else ()
    flags += [
        word for folder in (*torch.include_dirs(), include) for word in ("-isystem", str(folder))
    ]
    own = [*_words("CPPFLAGS"), *(_words("CXXFLAGS") or _words("CFLAGS"))]
    link = [*optimisation[: 2 * switch("DEBUG")], *own, *_words("LDFLAGS"), "-lstdc++"]
    ccache = host.which("ccache")
    return Toolchain(
        launcher=tuple(programs[:-1] or filter(None, [ccache])),
        driver=(*driver, *words[len(programs) :]),
        family=compiler.family,
        identity=(compiler.version, state.identities([path, *driver])),
        shared_flags=(*flags, *own),
        link_flags=(*_linker(compiler, [*words, *link]), *link),
        ninja=ninja,
    )


def _linker(compiler: compilers.Compiler, flags: list[str]) -> list[str]:
    if any(flag.startswith(("-fuse-ld", "-flto")) for flag in flags):
        return []
    found = probes.probe("linkers").value
    takes_mold = compiler.family == "clang" or numbers(compiler.version) >= (12, 1)
    names = [name for name in ("mold" * takes_mold, "lld") if getattr(found, name, None)]
    return [f"-fuse-ld={name}" for name in names[:1]]


def own_flags(project: Project, cann_includes: list[Path]) -> list[str]:
    includes = [f"-I{folder}" for folder in (*project.include_dirs(), *cann_includes)]
    return [
        *includes,
        f"-DTORCH_EXTENSION_NAME={project.extras.module}",
        *project.extras.compile_flags,
    ]


def jobs() -> int:
    if not switch("COMPILE_PARALLEL", default=True):
        return 1
    granted = probes.probe_all(["cpus", "memory"])
    limits = [granted["cpus"].value or 1, (granted["memory"].value or 0) // _BYTES_PER_JOB]
    if cap := os.environ.get("MAX_JOBS", "").strip():
        limits.append(settings.convert(settings.count, cap, "MAX_JOBS"))
    return max(int(min(limits)), 1)
