"""Stands in front of `cmake`, and gives each folder that it configures hotforge's launcher."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from hotforge.core import cache
from hotforge.npu_build import writing
from hotforge.npu_build.compiling import state
from hotforge.npu_build.target import Target
from hotforge.npu_build.under_cmake import launcher, planning

_LAUNCHER = "CMAKE_CXX_COMPILER_LAUNCHER"
_OTHER_MODES = (
    *("-E", "-P", "-N", "-h", "--help", "--version", "--install", "--open", "--find-package"),
    *("--system-information", "--preset", "--list-presets", "--workflow"),
)
"""The options with which cmake does not configure, or not a folder that its arguments name."""
_TAKE_A_VALUE = ("-S", "-B", "-C", "-D", "-U", "-G", "-T", "-A", "--toolchain", "--install-prefix")


@contextmanager
def installed(
    env: Mapping[str, str], target: Target, store: cache.Cache
) -> Iterator[dict[str, str]]:
    """Give the environment for one build, with this wrapper as its cmake."""
    if not (cmake := shutil.which("cmake", path=env["PATH"])):
        yield dict(env)
        return
    torch = cache.key(state.identities(target.torch.identifying_files()))
    setup = json.dumps([os.path.abspath(cmake), torch, target.header_dirs()])
    script = f'exec {shlex.join([sys.executable, "-P", "-m", __name__, setup])} "$@"'
    folder = store.entry("cmake", cache.key(script), lambda f: _write_script(f / "cmake", script))
    with store.scratch() as plans:
        yield {**env, "PATH": f"{folder}:{env['PATH']}", launcher.PLANS: str(plans)}


def main(setup: str, *arguments: str) -> int:
    cmake, torch, external_dirs = json.loads(setup)
    argv = [cmake, *arguments]
    if len(arguments) > 1 and arguments[0] == "--build":
        planning.prepare(Path(arguments[1]).resolve(), torch, external_dirs)
    elif (folder := build_folder(arguments)) and ";" not in str(folder):  # CMake would split it.
        argv += [f"-D{_LAUNCHER}={_write_launcher(folder, arguments)}"]
        argv += ["-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
        if not (status := subprocess.call(argv, close_fds=False)):
            planning.prepare(folder, torch, external_dirs)
        return status
    return subprocess.call(argv, close_fds=False)  # make's job server is an open file.


def build_folder(arguments: Sequence[str]) -> Path | None:
    """Return the folder that cmake would configure, if it would configure one."""
    given = dict(_options(arguments))
    if not given.keys() & {"", "-S", "-B"} or given.keys() & {"--build", *_OTHER_MODES}:
        return None
    if "-B" in given:
        return Path(given["-B"]).resolve()
    is_configured = "" in given and Path(given[""], "CMakeCache.txt").exists()
    return Path(given[""] if is_configured else ".").resolve()


def _options(arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield (option, value), and ("", path) for a path."""
    words = iter(arguments)
    for word in words:
        if word in _TAKE_A_VALUE:
            yield word, next(words, "")
        elif word.startswith("--"):
            yield "--help" if word.startswith("--help") else word.partition("=")[0], ""
        elif word.startswith("-"):
            yield word[:2], word[2:].removeprefix("=")
        else:
            yield "", word


def _write_launcher(folder: Path, arguments: Sequence[str]) -> Path:
    """Write the launcher. It stays in CMake's cache, so it must also work without hotforge."""
    chosen = os.environ.get(_LAUNCHER, "ccache" if shutil.which("ccache") else "")
    for option, value in _options(arguments):
        if option == "-D" and value.startswith((f"{_LAUNCHER}=", f"{_LAUNCHER}:")):
            chosen = value.partition("=")[2]
    command = f'{shlex.join(filter(None, chosen.split(";")))} "$@"'
    ours = shlex.join([sys.executable, "-P", "-m", launcher.__name__])
    script = f'[ -d "${launcher.PLANS}" ] || exec {command}\nexec {ours} {command}'
    _write_script(path := folder / planning.FOLDER / "launcher", script)
    return path


def _write_script(path: Path, text: str) -> None:
    writing.if_changed(path, f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
