"""Builds in the source folder: Make, autotools, and the user's own command."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from hotforge.core import process
from hotforge.pgo.builders import suites
from hotforge.pgo.builders.system import PREFIX, System, Workspace, has


def _now(workspace: Workspace) -> float:
    """The time by the file system's clock."""
    (mark := workspace.root / "make-started").touch()
    return mark.stat().st_mtime


def _compiler(folder: Path) -> str | None:
    return "rustc" if (folder / "Cargo.toml").is_file() else None


def _make(workspace: Workspace, arguments: Sequence[str]) -> Path:
    started = _now(workspace)
    workspace.run(["make", f"-j{workspace.jobs}", *arguments])
    variables = [each for each in arguments if "=" in each]
    install = ["make", "install", *variables, f"DESTDIR={workspace.destination}"]
    dry_run = workspace.try_install([*install, "--dry-run"])
    follows_destdir = dry_run.ok and f"{workspace.destination}/" in dry_run.stdout.replace("'", "")
    if follows_destdir and not workspace.try_install(install).ok:
        # A line that ignores DESTDIR may fail for that reason, and the others must still run.
        workspace.install(
            [*install, "--ignore-errors"] if workspace.monitor.usage.refused else install
        )
    return workspace.installed_tree(workspace.source, started)


def _autotools(workspace: Workspace) -> Path:
    first = ["autoreconf", "--force", "--install"]
    if (workspace.source / "configure").is_file():
        first = ["chmod", "755", "configure"]
    workspace.configure(first, ["./configure", f"--prefix={PREFIX}", *workspace.options])
    return _make(workspace, ())


def _command(workspace: Workspace) -> Path:
    started = _now(workspace)
    workspace.destination.mkdir()
    variables = {"PREFIX": str(workspace.destination), "JOBS": str(workspace.jobs)}
    workspace.run(process.shell(workspace.command or ""), **variables)
    return workspace.installed_tree(workspace.source, started)


def _suite_of_command(workspace: Workspace, _: object) -> list[str]:
    if found := min(workspace.source.glob("*/CTestTestfile.cmake"), default=None):
        return ["cmake", "-E", "chdir", found.parent.name, "ctest"]
    return (
        suites.of_make(workspace) if MAKE.detect(workspace.source) and shutil.which("make") else []
    )


def _autotools_programs(folder: Path) -> dict[str, str]:
    generators = {"autoreconf": "autoconf", "aclocal": "automake"}
    return {"make": "make"} | ({} if (folder / "configure").is_file() else generators)


MAKE = System(
    name="make",
    detect=has("GNUmakefile", "makefile", "Makefile"),
    programs=lambda _: {"make": "make"},
    build=lambda workspace: _make(workspace, workspace.options),
    compiler=_compiler,
    suite=lambda workspace, _: suites.of_make(workspace, workspace.options),
)
AUTOTOOLS = System(
    name="autotools",
    detect=has("configure", "configure.ac", "configure.in"),
    programs=_autotools_programs,
    build=_autotools,
    suite=lambda workspace, _: suites.of_make(workspace),
)
COMMAND = System(
    name="command",
    detect=lambda _: False,
    programs=lambda _: {},
    build=_command,
    suite=_suite_of_command,
    compiler=_compiler,
)
