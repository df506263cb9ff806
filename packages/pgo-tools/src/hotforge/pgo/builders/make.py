"""Builds in the source folder: Make, autotools, and the user's own command."""

import os
import platform
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from hotforge.core import process
from hotforge.pgo.builders import offers, suites
from hotforge.pgo.builders.offers import Kind, Offer
from hotforge.pgo.builders.system import PREFIX, System, Workspace, has
from hotforge.pgo.monitor.launcher import UnconfinedError

_MAKEFILES = "GNUmakefile", "makefile", "Makefile"
_GOAL = re.compile(r"(?m)^(\w[\w.+-]*)[ \t]*:(?!:?=)")
_FEATURE = re.compile(r"AC_ARG_ENABLE\(\s*\[?([\w-]+)")
_EXTRA_PROGRAMS = re.compile(r"(?m)^(?:EXTRA|check)_PROGRAMS\s*\+?=((?:\\\n|.)*)")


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
    tree = workspace.installed_tree(workspace.source, started)
    for words in workspace.further_targets():
        workspace.run(["make", f"-j{workspace.jobs}", *variables, *words])
    return tree


def _arguments(workspace: Workspace) -> list[str]:
    """Makefiles spell the prefix in either way."""
    names = ("PREFIX", "prefix") if workspace.prefix else ()
    return [*(f"{name}={workspace.prefix}" for name in names), *workspace.options]


def _autotools(workspace: Workspace) -> Path:
    first = ["autoreconf", "--force", "--install"]
    if (workspace.source / "configure").is_file():
        first = ["chmod", "755", "configure"]
    options = [f"--prefix={workspace.prefix or PREFIX}"]
    if workspace.cross:
        options += [f"--build={platform.machine()}-linux-gnu", f"--host={workspace.cross.triple}"]
    workspace.run(first)
    workspace.run(["./configure", *options, *workspace.options])
    return _make(workspace, ())


def _command(workspace: Workspace) -> Path:
    started = _now(workspace)
    (prefix := workspace.under_prefix(workspace.destination)).mkdir(parents=True, exist_ok=True)
    variables = {"PREFIX": workspace.monitor.view.seen(prefix), "JOBS": str(workspace.jobs)}
    workspace.run(process.shell(workspace.command or ""), **variables)
    return workspace.installed_tree(workspace.source, started)


def _suite_of_command(workspace: Workspace, _: object) -> list[str]:
    if found := min(workspace.source.glob("*/CTestTestfile.cmake"), default=None):
        return ["cmake", "-E", "chdir", found.parent.name, "ctest"]
    if not MAKE.detect(workspace.source) or not shutil.which("make"):
        return []
    try:
        return suites.of_make(workspace)
    except UnconfinedError:  # Even a dry run starts some commands, so the Makefile is only read.
        goals = _offer_of_make(workspace.source, os.listdir(workspace.source), "tests").also_build
        return ["make", "--keep-going", *goals] if goals else []


def _run_goal(goal: str) -> str:
    return f'make -s -C "$HOTFORGE_BUILD" {goal}'


def _offer_of_make(folder: Path, names: Sequence[str], kind: Kind) -> Offer:
    text = dict(offers.build_files(folder, names, *_MAKEFILES, "Makefile.am")).get("", "")
    goals = [goal for goal in _GOAL.findall(text) if not re.search(r"clean|install|\.", goal)]
    if kind == "tests":
        found = [goal for goal in ("check", "test", "tests") if goal in goals]
    else:
        found = sorted(filter(offers.BENCHMARK.search, goals), key=len)
    return Offer((), (found[0],), (_run_goal(found[0]),)) if found else Offer()


def _offer_of_autotools(folder: Path, names: Sequence[str], kind: Kind) -> Offer:
    script = dict(offers.build_files(folder, names, "configure.ac", "configure.in")).get("", "")
    defaults = {name: f"--disable-{name}" in script for name in _FEATURE.findall(script)}
    flipped = offers.switches_to_flip(defaults, kind)
    option = tuple(f"--enable-{name}" for name, is_on in flipped.items() if is_on)
    texts = dict(offers.build_files(folder, names, "Makefile.am"))
    if kind == "tests" and texts:  # Automake then builds the tests, and runs none.
        return Offer(option, ("check TESTS=",), (_run_goal("check"),))
    programs = tuple(
        shlex.join(["-C", place, name] if place else [name])
        for place, text in texts.items()
        for listed in _EXTRA_PROGRAMS.findall(text)
        for name in listed.split()
        if re.fullmatch(r"\w[\w./+-]*", name) and offers.BENCHMARK.search(f"{place} {name}")
    )
    own = _offer_of_make(folder, names, kind)
    return Offer(option, programs or own.also_build, own.commands)


def _autotools_programs(folder: Path) -> dict[str, str]:
    generators = {"autoreconf": "autoconf", "aclocal": "automake"}
    return {"make": "make"} | ({} if (folder / "configure").is_file() else generators)


MAKE = System(
    name="make",
    detect=has(*_MAKEFILES),
    programs=lambda _: {"make": "make"},
    build=lambda workspace: _make(workspace, _arguments(workspace)),
    compiler=_compiler,
    suite=lambda workspace, _: suites.of_make(workspace, _arguments(workspace)),
    offer=_offer_of_make,
)
AUTOTOOLS = System(
    name="autotools",
    detect=has("configure", "configure.ac", "configure.in"),
    programs=_autotools_programs,
    build=_autotools,
    suite=lambda workspace, _: suites.of_make(workspace),
    offer=_offer_of_autotools,
    shared_options=("--enable-shared",),
)
COMMAND = System(
    name="command",
    detect=lambda _: False,
    programs=lambda _: {},
    build=_command,
    suite=_suite_of_command,
    compiler=_compiler,
)
