"""Asks scorep-config for the subsystem's source and libraries, and links them."""

import os
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hotforge.core import MissingError, UsageError, process, progress
from hotforge.scorep import build_cache, options

_PACKAGES = {"z": "zlib1g-dev", "bfd": "binutils-dev", "iberty": "libiberty-dev"}
_SYMBOLS = {"bfd": r"bfd_\w+", "z": r"(?:gz|inflate|deflate|(?:un)?compress|crc32|adler32)\w*"}


class UnsupportedError(UsageError, ValueError):
    """Score-P does not take an option. It is a `ValueError` too, as in the usual bindings."""


class Linked(NamedTuple):
    inputs: list[str]
    """The files of the installation that the library depends on."""
    preload: list[str]
    """Score-P's libraries that must come before libc, to wrap its functions."""


def _for_this_version(tool: str, selected: Sequence[str]) -> list[str]:
    """Spell --io so that it works in a program that was not linked with Score-P.

    Up to version 8 that takes `runtime:`. Version 9 wraps at run time only, and refuses the word.
    """
    if not any(option.startswith("--io=") for option in selected):
        return list(selected)
    version = process.run([tool, "--version"], timeout=120).check("asking scorep-config").stdout
    major = re.search(r"\d+", version)
    prefix = "runtime:" if major and int(major[0]) < 9 else ""
    return [re.sub(r"^--io=(runtime:|linktime:)?", f"--io={prefix}", each) for each in selected]


def _query(tool: str, selected: Sequence[str], question: str) -> process.Finished:
    return process.run([tool, *selected, "--user", question], timeout=120)


def source(tool: str, selected: Sequence[str]) -> str:
    """Return the subsystem's C source. Raises `UnsupportedError` for a wrong option."""
    fix = "give options that choose what to measure, such as --mpp=mpi; see scorep-config --help"
    if wrong := [option for option in selected if not options.is_scorep_option(option)]:
        raise UnsupportedError(f"{wrong[0]} is not an option for the subsystem", fix)
    spelt = _for_this_version(tool, selected)
    answer = _query(tool, spelt, "--adapter-init")
    if not answer.ok or "scorep_subsystems" not in answer.stdout.lower():
        said = (answer.stderr or answer.stdout).strip()[:600]
        raise UnsupportedError(f"this Score-P does not support {shlex.join(selected)}: {said}", fix)
    if "opari2" in answer.stdout.lower():
        return answer.stdout + Path(__file__).with_name("pomp2_stubs.c").read_text()
    return answer.stdout


def build(tool: str, selected: Sequence[str], target: str) -> Linked:
    """Link the subsystem as `target`."""

    def words(question: str) -> list[str]:
        return shlex.split(_query(tool, selected, question).check("asking scorep-config").stdout)

    folder = Path(target).parent
    (folder / "scorep_init.c").write_text(source(tool, selected))
    selected = _for_this_version(tool, selected)
    compiler = words("--mpicc" if "--mpp=mpi" in selected else "--cc")
    if not compiler or not build_cache.which(compiler[0]):
        raise MissingError(
            f"Score-P was built with the compiler {' '.join(compiler)!r}, which is not on PATH",
            "install it, or load its module",
        )
    management = _query(tool, selected, "--mgmt-libs")
    libraries = words("--libs") + (shlex.split(management.stdout) if management.ok else [])
    flags = words("--ldflags")
    folders = list(dict.fromkeys(word[2:] for word in flags + libraries if word.startswith("-L")))
    found = _require_shared(libraries, folders)
    argv = [*compiler, *words("--cflags"), "-shared", "-fPIC", "scorep_init.c", *flags]
    argv += [word for each in folders for word in ("-Xlinker", f"-rpath={each}")]
    argv += ["-Wl,--disable-new-dtags", "-Wl,-no-as-needed", *libraries, "-o", target]
    with progress.stage("Score-P subsystem"):
        linked = process.run(argv, cwd=folder)
    if missing := re.findall(
        r"(?:cannot find|unable to find library) -l([\w+.-]*\w)", linked.stderr
    ):
        packages = " ".join(_PACKAGES.get(name, f"lib{name}-dev") for name in missing)
        raise MissingError(
            f"Score-P links -l{' and -l'.join(missing)}, which this machine lacks",
            f"install the development package (Debian: apt install {packages})",
        )
    linked.check("linking Score-P's subsystem", "check that Score-P can link a C program here")
    _require_loadable(target)
    inputs = [tool, *filter(None, map(build_cache.which, compiler[:1])), *found]
    return Linked(inputs, words("--preload-libs"))


def _require_shared(libraries: Sequence[str], folders: Sequence[str]) -> list[str]:
    found = []
    for name in (word[2:] for word in libraries if word.startswith("-l")):
        stems = [f"{folder}/lib{name}" for folder in folders]
        shared = [f"{stem}.so" for stem in stems if os.path.exists(f"{stem}.so")]
        if (
            name.startswith("scorep")
            and not shared
            and any(os.path.exists(f"{s}.a") for s in stems)
        ):
            raise MissingError(
                f"this Score-P was built without shared libraries: there is only lib{name}.a",
                "configure Score-P with --enable-shared, and install it again",
            )
        found += shared
    return found


def _require_loadable(library: str) -> None:
    """The loader lists what is missing and stops there, before Score-P would start."""
    probing = {"LD_TRACE_LOADED_OBJECTS": "1", "LD_WARN": "1", "LD_BIND_NOW": "1"}
    env = os.environ | probing | {"LD_PRELOAD": f"./{os.path.basename(library)}"}
    answer = process.run([sys.executable, "-IS", "-c", ""], cwd=Path(library).parent, env=env)
    text = answer.stdout + answer.stderr
    if lost := re.findall(r"(\S+) => not found", text):
        fix = "install it, or load the module that Score-P was built with"
        raise MissingError(
            f"Score-P needs {', '.join(dict.fromkeys(lost))}, which is not found", fix
        )
    for name, pattern in _SYMBOLS.items():
        if symbol := re.search(rf"undefined symbol: ({pattern})", text):
            raise MissingError(
                f"Score-P needs {symbol[1]}, but its link lacks -l{name}",
                f"install {_PACKAGES[name]}, and build Score-P again with LIBS=-l{name}",
            )
