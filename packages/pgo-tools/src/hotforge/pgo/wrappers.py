"""Puts the compiler wrapper between a build and its compiler."""

import json
import os
import re
import shlex
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hotforge.core import UsageError
from hotforge.pgo import assets
from hotforge.pgo.interpreter import Interpreter
from hotforge.pgo.toolchains.base import Compilation, Toolchain
from hotforge.pgo.toolchains.clang import Clang
from hotforge.pgo.toolchains.rust import Rust

STRIP_LATER = "strip-later"

_NAMES = {"c": ("cc", "gcc", "clang"), "c++": ("c++", "g++", "clang++")}
_REPLACING = {"c": "CFLAGS", "c++": "CXXFLAGS"}
"""setuptools uses these in place of Python's own flags, -O3 included."""
_UNWANTED = re.compile(r"-O.*|--coverage|-fprofile-(arcs|(instr-)?(generate|use)).*")


@dataclass(frozen=True)
class Injection:
    """What the wrapper adds to a project's own flags. The plain build has only a toolchain."""

    toolchain: Toolchain
    flags: tuple[str, ...] = ()
    late_flags: tuple[str, ...] = ()
    runtime: Path | None = None
    """Instrument, and link this object in."""
    profile: Path | None = None
    for_bolt: bool = False
    """Keep relocations and symbols. `STRIP_LATER` then tells that the project strips."""

    def stage_flags(self, profile: Path | None) -> list[str]:
        if not profile:
            return self.toolchain.generate_flags() if self.runtime else []
        flags = self.toolchain.use_flags(profile)
        if self.runtime and isinstance(self.toolchain, Clang):
            flags += self.toolchain.context_flags()
        return flags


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


def install(
    root: Path, injection: Injection, python: Interpreter | None, env: Mapping[str, str]
) -> dict[str, str]:
    """Write the wrappers for a build in the workspace `root`. Returns the build's environment.

    `python` is that of a wheel, and None for an install tree.
    """
    (root / "wrappers").mkdir()
    (root / "notes").mkdir()
    if injection.for_bolt:
        for name in ("strip", "llvm-strip"):
            _script(root / "wrappers" / name, f": >{shlex.quote(str(root / STRIP_LATER))}")
    wrap = _wrap_rustc if isinstance(injection.toolchain, Rust) else _wrap_cc
    return wrap(root, injection, python, dict(env)) | {
        "PATH": f"{root / 'wrappers'}:{env['PATH']}",
        # A compiler cache in front of the wrapper would not see the flags that it adds.
        "CCACHE_DISABLE": "1",
        "SCCACHE_RECACHE": "1",
        # A build may run what it has made, whose counts belong in no profile.
        **injection.toolchain.counting_into(root / "discarded"),
    }


def _script(path: Path, line: str) -> None:
    path.write_text(f"#!/bin/sh\n{line}\n")
    path.chmod(0o755)


def _calling(asset: str, root: Path, *args: str) -> str:
    call = [sys.executable, "-IS", str(assets.FOLDER / asset), str(root / "wrapper.json"), *args]
    return f'exec {shlex.join(call)} "$@"'


def _config(root: Path, injection: Injection) -> dict[str, Any]:
    link_flags = ["-Wl,--emit-relocs"] * injection.for_bolt
    if injection.runtime:
        # -Xlinker: gcc would name a lone source's profile differently beside a second input.
        # nodelete: the runtime's signal handlers must outlive a dlclose.
        link_flags += ["-Xlinker", str(injection.runtime), "-pthread", "-Wl,-z,nodelete"]
    return {
        "records": str(root / "compilations.jsonl"),
        "flags": injection.flags,
        "stage_flags": injection.stage_flags(injection.profile),
        "late_flags": injection.late_flags,
        "link_flags": link_flags,
        "strip_later": injection.for_bolt and str(root / STRIP_LATER),
    }


def _wrap_rustc(
    root: Path, injection: Injection, python: Interpreter | None, env: dict[str, str]
) -> dict[str, str]:
    config, wrapper = _config(root, injection), root / "wrappers" / "rustc-wrapper"
    # cargo must know of LTO, since the libraries are then compiled differently.
    if kinds := [flag for flag in injection.flags if flag.startswith("-Clto")]:
        env["CARGO_PROFILE_RELEASE_LTO"] = kinds[-1].partition("=")[2] or "fat"
        config["flags"] = [flag for flag in injection.flags if flag not in kinds]
    (root / "wrapper.json").write_text(json.dumps(config))
    _script(wrapper, _calling("rustc_wrapper.py", root))
    # In a target folder that the user shares between builds, nothing would be compiled.
    env.pop("CARGO_BUILD_BUILD_DIR", None)
    return env | {
        "RUSTC": injection.toolchain.compiler.cc,
        "RUSTC_WRAPPER": str(wrapper),
        "CARGO_TARGET_DIR": str(root / "src" / "target"),
        "CARGO_INCREMENTAL": "0",
        "CARGO_PROFILE_RELEASE_BUILD_OVERRIDE_OPT_LEVEL": "0",
    }


def _wrap_cc(
    root: Path, injection: Injection, python: Interpreter | None, env: dict[str, str]
) -> dict[str, str]:
    toolchain, folder, config = injection.toolchain, root / "wrappers", _config(root, injection)
    if not python:  # So that a program finds its own libraries wherever the tree is put.
        config["link_flags"] += ["-Wl,-rpath,$ORIGIN/../lib"]
    config |= {
        "root": str(root),
        "bin": str(folder),
        "notes": str(root / "notes"),
        "compilers": {"c": toolchain.compiler.cc, "c++": toolchain.compiler.cxx},
        "cxx_fix": f"install the {_driver_name(toolchain, 'c++')} of {toolchain.compiler}",
        "inherited": {language: inherited(name) for language, name in _REPLACING.items()},
        "name_units": toolchain.names_units and bool(config["stage_flags"]),
        "profile": injection.profile and str(injection.profile),
    }
    (root / "wrapper.json").write_text(json.dumps(config))
    if isinstance(toolchain, Clang) and any(flag.startswith("-flto") for flag in injection.flags):
        _link_archivers(Path(os.path.realpath(toolchain.profdata)).parent, folder)
    env = {k: v for k, v in env.items() if k not in (*_REPLACING.values(), "OPT", "CPP")}
    usual = python.variables if python else {}
    for language, driver, linker in (("c", "CC", "LDSHARED"), ("c++", "CXX", "LDCXXSHARED")):
        own = shlex.split(usual.get(driver, ""))
        known = [name for name in own if not name.startswith("-") and "cache" not in name][:1]
        for name in {*_NAMES[language], *map(os.path.basename, known)}:
            _script(folder / name, _calling("compiler_wrapper.py", root, language))
        wrapper = str(folder / _driver_name(toolchain, language))
        env[driver] = _with_driver(wrapper, env.get(driver) or usual.get(driver, ""))
        if python:
            env[linker] = _with_driver(wrapper, env.get(linker) or usual[linker] or "-shared")
    for variable in env.keys() & {"CPPFLAGS", "LDFLAGS"}:
        env[variable] = shlex.join(inherited(variable))
    return env


def _link_archivers(tools: Path, folder: Path) -> None:
    """Objects are bitcode under LTO, which the tools of another LLVM version cannot read."""
    for name in ("ar", "ranlib", "nm"):
        if (own := tools / f"llvm-{name}").exists():
            for alias in (name, own.name):
                _script(folder / alias, f'exec {shlex.quote(str(own))} "$@"')


def _driver_name(toolchain: Toolchain, language: str) -> str:
    return _NAMES[language][_NAMES["c"].index(toolchain.compiler.family)]


def _with_driver(wrapper: str, command: str) -> str:
    """`ccache gcc -pthread` becomes `WRAPPER -pthread`."""
    words = split_flags(command, repr(command))
    start = next((i for i, word in enumerate(words) if word.startswith("-")), len(words))
    return shlex.join([wrapper, *words[start:]])


def compilations(folder: Path) -> list[Compilation]:
    path = folder / "compilations.jsonl"
    lines = path.read_text().splitlines() if path.exists() else []
    return [Compilation(**json.loads(line)) for line in lines]
