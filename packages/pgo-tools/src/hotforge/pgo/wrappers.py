"""Puts the compiler wrapper between a build and its compiler."""

import json
import os
import re
import shlex
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from hotforge.core import MissingError, UsageError, cache, files, process
from hotforge.pgo import assets
from hotforge.pgo.interpreter import Interpreter
from hotforge.pgo.toolchains.base import Compilation, Toolchain

_NAMES = {"c": ("cc", "gcc", "clang"), "c++": ("c++", "g++", "clang++")}
_REPLACING = {"c": "CFLAGS", "c++": "CXXFLAGS"}
"""setuptools uses these in place of Python's own flags, -O3 included."""
_UNWANTED = re.compile(r"-O.*|--coverage|-fprofile-(arcs|(instr-)?(generate|use)).*")


@dataclass(frozen=True)
class Injection:
    """What the wrapper adds to a project's own flags. Empty for the plain build."""

    flags: tuple[str, ...] = ()
    runtime: Path | None = None
    """Instrument, and link this object in."""
    profile: Path | None = None


def split_flags(text: str, where: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as problem:
        raise UsageError(f"cannot read {where}: {problem}", "correct its quotes") from None


def inherited(variable: str) -> list[str]:
    """The caller's flags in that variable that every build keeps."""
    words = split_flags(os.environ.get(variable, ""), variable)
    return [word for word in words if not _UNWANTED.fullmatch(word)]


def notes_on_environment() -> list[str]:
    return [
        f"{variable} is set: all builds keep the project's own optimisation level, "
        f"and take {shlex.join(inherited(variable)) or 'nothing'} from it"
        for variable in (*_REPLACING.values(), "CPPFLAGS")
        if os.environ.get(variable, "").strip()
    ]


def runtime_object(store: cache.Cache, toolchain: Toolchain, flags: tuple[str, ...]) -> Path:
    """Compile runtime.c, and prove that this machine can link instrumented code."""
    source, cc = assets.FOLDER / "runtime.c", toolchain.compiler.cc

    def fill(folder: Path) -> None:
        compiled = process.run([cc, "-O1", "-fPIC", "-c", source, "-o", "runtime.o"], cwd=folder)
        compiled.check("compiling hotforge's runtime", "install the C library's headers")
        (folder / "main.c").write_text("int main(void) { return 0; }\n")
        if not (tried := process.run([cc, *flags, "-fsyntax-only", "main.c"], cwd=folder)).ok:
            raise UsageError(
                f"{toolchain.compiler} refuses the flags:\n{tried.stderr.strip()}",
                "correct --cflags",
            )
        link = [cc, *flags, *toolchain.generate_flags(), "main.c", "runtime.o", "-pthread"]
        if not (linked := process.run(link, cwd=folder)).ok:
            raise MissingError(
                f"{toolchain.compiler} cannot link instrumented code:\n{linked.stderr.strip()}",
                toolchain.runtime_fix.replace("-N-", f"-{toolchain.compiler.version[0]}-"),
            )

    name = cache.key(toolchain.compiler.identity(), flags, files.file_digest(source))
    return store.entry("runtime", name, fill) / "runtime.o"


def install(
    root: Path,
    toolchain: Toolchain,
    python: Interpreter,
    injection: Injection,
    env: Mapping[str, str],
) -> dict[str, str]:
    """Write the wrappers for a build in the workspace `root`. Returns the build's environment."""
    folder = root / "wrappers"
    folder.mkdir()
    (root / "notes").mkdir()
    config = root / "wrapper.json"
    config.write_text(json.dumps(_config(root, toolchain, injection)))
    env = {k: v for k, v in env.items() if k not in (*_REPLACING.values(), "OPT", "CPP")}
    for language, driver, linker in (("c", "CC", "LDSHARED"), ("c++", "CXX", "LDCXXSHARED")):
        own = shlex.split(python.variables[driver]) or [_NAMES[language][0]]
        call = [sys.executable, "-IS", assets.FOLDER / "compiler_wrapper.py", config, language]
        known = [name for name in own if not name.startswith("-") and "cache" not in name][:1]
        for name in {*_NAMES[language], *map(os.path.basename, known)}:
            (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join(map(str, call))} "$@"\n')
            (folder / name).chmod(0o755)
        wrapper = str(folder / _driver_name(toolchain, language))
        env[driver] = _with_driver(wrapper, env.get(driver) or python.variables[driver])
        env[linker] = _with_driver(
            wrapper, env.get(linker) or python.variables[linker] or "-shared"
        )
    for variable in env.keys() & {"CPPFLAGS", "LDFLAGS"}:
        env[variable] = shlex.join(inherited(variable))
    return env | {
        "PATH": f"{folder}:{env['PATH']}",
        # A compiler cache in front of the wrapper would not see the flags that it adds.
        "CCACHE_DISABLE": "1",
        "SCCACHE_RECACHE": "1",
        # Configure checks run instrumented programs, whose counts belong in no profile.
        **toolchain.counting_into(root / "discarded"),
    }


def _driver_name(toolchain: Toolchain, language: str) -> str:
    return _NAMES[language][_NAMES["c"].index(toolchain.compiler.family)]


def _with_driver(wrapper: str, command: str) -> str:
    """`ccache gcc -pthread` becomes `WRAPPER -pthread`."""
    words = split_flags(command, repr(command))
    start = next((i for i, word in enumerate(words) if word.startswith("-")), len(words))
    return shlex.join([wrapper, *words[start:]])


def _config(root: Path, toolchain: Toolchain, injection: Injection) -> dict[str, object]:
    stage_flags, link_flags = [], []
    if injection.runtime:
        stage_flags = toolchain.generate_flags()
        # nodelete: the runtime's signal handlers must outlive a dlclose.
        link_flags = ["-x", "none", str(injection.runtime), "-pthread", "-Wl,-z,nodelete"]
    if injection.profile:
        stage_flags = toolchain.use_flags(injection.profile)
    compiler = toolchain.compiler
    return {
        "root": str(root),
        "bin": str(root / "wrappers"),
        "records": str(root / "compilations.jsonl"),
        "notes": str(root / "notes"),
        "compilers": {"c": compiler.cc, "c++": compiler.cxx},
        "cxx_fix": f"install the {_driver_name(toolchain, 'c++')} that goes with {compiler}",
        "inherited": {language: inherited(name) for language, name in _REPLACING.items()},
        "flags": injection.flags,
        "stage_flags": stage_flags,
        "link_flags": link_flags,
        "name_units": toolchain.names_units and bool(stage_flags),
        "profile": injection.profile and str(injection.profile),
    }


def compilations(folder: Path) -> list[Compilation]:
    path = folder / "compilations.jsonl"
    lines = path.read_text().splitlines() if path.exists() else []
    return [Compilation(**json.loads(line)) for line in lines]
