"""Runs one of CMake's compile commands, with the header that was planned for it."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from hotforge.core import cache, locks
from hotforge.npu_build.compiling import depfiles, precompiled, state
from hotforge.npu_build.compiling.commands import Compilation

PLANS = "HOTFORGE_CMAKE_PLANS"
"""The variable that names the folder of this build's plans."""


def parse(argv: Sequence[str], cwd: str) -> Compilation:
    """Return a command without its outputs, which CMake's database does not give in full."""
    command, source, words = [], "", iter(argv)
    for word in words:
        if word == "-c":
            source = next(words, "")
        elif word in ("-o", "-MT", "-MF"):
            next(words, "")
        elif word != "-MD":
            command.append(word)
    return Compilation(source, tuple(command), os.path.realpath(cwd))


def plan_file(compilation: Compilation) -> Path:
    without_launchers = compilation.command[len(compilation.programs) - 1 :]
    name = cache.key(compilation.cwd, compilation.source, without_launchers)
    return Path(os.environ[PLANS], name)


def main(argv: list[str]) -> int:
    path = plan_file(parse(argv, "."))
    plan = json.loads(path.read_text()) if path.exists() else {}
    is_valid = plan and state.identities(plan["seen"]) == plan["seen"] and "-MF" in argv
    if not (is_valid and _provide(Path(plan["header"]), plan["cwd"])):
        os.execvp(argv[0], argv)
    header = Path(plan["header"], precompiled.NAME)
    env = precompiled.CCACHE_VARIABLES | dict(os.environ)
    if status := subprocess.call([*argv, "-include", str(header)], env=env):
        return status
    # gcc leaves out what the header holds, and make would then miss an upgrade of torch.
    depfile = Path(argv[argv.index("-MF") + 1])
    held = (os.path.join(plan["cwd"], name) for name in depfiles.read(Path(f"{header}.gch.d")))
    names = dict.fromkeys([*depfiles.read(depfile), *held])
    depfiles.replace(depfile, [name for name in names if not precompiled.is_own_file(name)])
    return 0


def _provide(here: Path, cwd: str) -> bool:
    """Make or check the header once in each build, and return whether it can be used."""
    outcome = Path(os.environ[PLANS], cache.key(here))
    with locks.exclusive(outcome.with_suffix(".lock"), ""):
        if not outcome.exists():
            # If it fails, compiling the files without it will show what is wrong.
            finished = subprocess.run(
                precompiled.command(here), cwd=cwd, capture_output=True, check=False
            )
            outcome.write_text(str(finished.returncode))
        return outcome.read_text() == "0"


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
