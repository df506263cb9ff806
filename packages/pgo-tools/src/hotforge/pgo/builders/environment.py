"""The variables that lead a build to another compiler than the one that it would find by itself."""

import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from hotforge.pgo import assets, c_compiler
from hotforge.pgo.recording.command_line import split_flags
from hotforge.pgo.recording.wrapping import write_wrapper
from hotforge.pgo.toolchains import cross_compilers
from hotforge.pgo.toolchains.base import Toolchain

_NAMES = {"CC": ("cc", "gcc"), "CXX": ("c++", "g++"), "FC": ("gfortran",)}


def with_compiler(
    env: Mapping[str, str],
    toolchain: Toolchain,
    folder: Path,
    flags: Sequence[str],
    *,
    sets_all: bool,
) -> dict[str, str]:
    """With `sets_all`, $CC and its kin have values even where the build would find that compiler.

    Many Makefiles name gcc, so the new `folder` on PATH leads that name to the compiler too.
    """
    compiler, cross = toolchain.compiler, toolchain.cross
    paths = {"CC": compiler.cc, "CXX": compiler.cxx, "FC": compiler.fc}
    programs = {variable: path for variable, path in paths.items() if path}
    env = {"CXX": "c++", **env} if sets_all and not compiler.cxx else env
    usual = shutil.which(c_compiler.from_environment() or "cc") or ""
    if os.path.realpath(usual) == os.path.realpath(compiler.cc) and not flags and not cross:
        return {**(programs if sets_all else {}), **env}
    env = cross_compilers.environment(cross, env) if cross else dict(env)
    folder.mkdir()
    for variable, program in programs.items():
        line = shlex.join([program, *flags])
        script = (assets.FOLDER / "behind_runner.sh").read_text() if cross else ""
        for name in _NAMES[variable]:
            write_wrapper(folder / name, f'set -- {line} "$@"\n{script}exec "$@"')
        own = [word for word in split_flags(env.get(variable, ""), variable) if word[0] == "-"]
        words = [str(folder / _NAMES[variable][0])] if cross else [program, *flags]
        env[variable] = shlex.join([*words, *own])
    for name in cross_compilers.BINUTILS if cross else ():
        (folder / name).symlink_to(env[name.upper()])
    return env | {"PATH": f"{folder}:{env['PATH']}"}
