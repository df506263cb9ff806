"""Prepares a folder that CMake has configured, from its compilation database."""

import functools
import json
import os
import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from hotforge.core import cache
from hotforge.npu_build import writing
from hotforge.npu_build.compiling import compiler, headers, state, steps
from hotforge.npu_build.compiling.commands import Compilation
from hotforge.npu_build.compiling.scanning import Scanner, Source
from hotforge.npu_build.under_cmake import launcher

FOLDER = "hotforge"
"""Where hotforge's files are, within CMake's build folder."""
_MIN_USERS = 3
"""Making a header takes as long as compiling two files without it."""


def prepare(build: Path, torch: str, external_dirs: Sequence[str]) -> None:
    """`torch` is a text that changes when the installed torch does."""
    database = build / "compile_commands.json"
    if not database.is_file() or not os.path.isdir(os.environ.get(launcher.PLANS, "")):
        return
    entries = json.loads(os.fsdecode(database.read_bytes()))
    commands = [(_words(each["command"]), each["directory"]) for each in entries]
    stamp = build / FOLDER / "torch"
    if stamp.exists() and stamp.read_text() != torch:
        # make goes by dates, and conda gives a new torch's headers those of its package.
        for argv, cwd in commands:
            if "-o" in argv:
                Path(cwd, argv[argv.index("-o") + 1]).unlink(missing_ok=True)
    writing.if_changed(stamp, torch)
    _plan([launcher.parse(*each) for each in commands], build / FOLDER, external_dirs)


def _plan(compilations: list[Compilation], folder: Path, external_dirs: Sequence[str]) -> None:
    """Tell the launcher which header each compilation may use, and what that rests on."""
    scanner = Scanner(external_dirs)
    sources = {
        each: scanner.scan(each, until_code=True)
        for each in compilations
        if each.can_be_scanned and os.path.isfile(each.path)
    }
    compilers = {name: compiler.identify(name) for name in {c.programs[-1] for c in sources}}
    with cache.opened() as store:
        assigned = headers.assign(sources, compilers, store)
    users = Counter(header.key for header in assigned.values())
    shared = {each.key: each for each in assigned.values() if users[each.key] >= _MIN_USERS}
    recipes = {key: steps.precompile(folder, each) for key, each in shared.items()}
    identity = functools.cache(state.identity)
    for compilation, header in assigned.items():
        if header.key in recipes:
            paths = _paths_that_decide(compilation, sources[compilation], external_dirs)
            plan = {
                "header": str(recipes[header.key].output.parent),
                "cwd": header.cwd,
                "seen": {path: identity(path) for path in paths},
            }
            launcher.plan_file(compilation).write_text(json.dumps(plan))


def _words(command: str) -> list[str]:
    """Split a command of the database, in which CMake leaves the doubled $ of make and ninja."""
    return shlex.split(command.replace("\\$$", "\\$").replace("\\$", "$"))


def _paths_that_decide(
    compilation: Compilation, source: Source, external_dirs: Sequence[str]
) -> list[str]:
    """List what the scan read, and where a header that the build generates would change it."""
    read = [file.path for file in source.files]
    folders = {*map(os.path.dirname, read)}
    folders |= {value for option, value in compilation.options() if option in ("-I", "-iquote")}
    own = [folder for folder in folders if not folder.startswith(tuple(external_dirs))]
    return [*read, *(f"{folder}/{name}" for folder in own for name in source.external)]
