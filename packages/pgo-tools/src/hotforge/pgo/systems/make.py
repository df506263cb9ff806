"""Builds in the source folder: Make, autotools, and the user's own command."""

import os
from collections.abc import Sequence
from pathlib import Path

from hotforge.core import process
from hotforge.pgo import tree
from hotforge.pgo.systems.base import PREFIX, System, Workspace, has


def _outdate_products(space: Workspace) -> float:
    """Make would keep a program from the user's own last build. Returns the file system's time."""
    (mark := space.root / "started").touch()
    now = mark.stat().st_mtime
    for path in space.source.rglob("*"):
        if path.suffix in tree.NATIVE and not path.is_symlink():
            os.utime(path, (now, now))
    return now


def _make(space: Workspace, arguments: Sequence[str]) -> Path:
    started = _outdate_products(space)
    space.run(["make", f"-j{space.jobs}", *arguments])
    variables = [each for each in arguments if "=" in each]
    install = ["make", "install", *variables, f"DESTDIR={space.destination}"]
    # A makefile that ignores DESTDIR would install into the machine's own folders.
    rehearsal = space.attempt([*install, "--dry-run"])
    if rehearsal.ok and f"{space.destination}/" in rehearsal.stdout.replace("'", ""):
        space.run(install)
    return space.tree(space.source, started)


def _autotools(space: Workspace) -> Path:
    if not (space.source / "configure").is_file():
        space.run(["autoreconf", "--force", "--install"])
    (space.source / "configure").chmod(0o755)
    space.run(["./configure", f"--prefix={PREFIX}", *space.options])
    return _make(space, ())


def _command(space: Workspace) -> Path:
    started = _outdate_products(space)
    space.destination.mkdir()
    variables = {"PREFIX": str(space.destination), "JOBS": str(space.jobs)}
    space.run(process.shell(space.command or ""), **variables)
    return space.tree(space.source, started)


def _autotools_programs(folder: Path) -> dict[str, str]:
    generators = {"autoreconf": "autoconf", "aclocal": "automake"}
    return {"make": "make"} | ({} if (folder / "configure").is_file() else generators)


MAKE = System(
    name="make",
    detect=has("GNUmakefile", "makefile", "Makefile"),
    programs=lambda _: {"make": "make"},
    build=lambda space: _make(space, space.options),
)
AUTOTOOLS = System(
    name="autotools",
    detect=has("configure", "configure.ac", "configure.in"),
    programs=_autotools_programs,
    build=_autotools,
)
COMMAND = System(name="command", detect=lambda _: False, programs=lambda _: {}, build=_command)
