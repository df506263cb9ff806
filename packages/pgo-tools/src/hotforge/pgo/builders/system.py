"""What a build system is given, and what it must give back."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hotforge.core import process
from hotforge.pgo.artifacts import elf, install_tree
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.artifacts.install_tree import InstallTree
from hotforge.pgo.builders import distributions
from hotforge.pgo.builders.offers import Kind, Offer
from hotforge.pgo.cross import Cross
from hotforge.pgo.monitor.launcher import Monitor, confined_to, with_private_home
from hotforge.pgo.recording.command_line import split_flags

PREFIX = "/usr/local"
"""The prefix that a build is told without --prefix. It installs under DESTDIR, and never there."""

_CONFIGURE_FOLDERS = {"CMakeFiles", "meson-private", ".git"}


@dataclass(frozen=True, kw_only=True)
class Workspace:
    """One build's private folder. Its paths are as hotforge sees them."""

    root: Path
    source: Path
    """A copy of the project, which the build may change."""
    env: Mapping[str, str]
    jobs: int
    options: Sequence[str]
    command: str | None
    monitor: Monitor
    log: Path
    name: str
    """What an error calls this build."""
    fix: str
    """What an error tells the user to do."""
    build_name: str = "build"
    """The folder in `source` for a build system that builds apart from the source."""
    watching: Sequence[str] = ()
    """The monitor's options that make the record."""
    is_confined: bool = False
    """Whether no step may write outside the workspace. The install step never may."""
    top: Path | None = None
    """For a dependency's workspace, the project's, in which it lies."""
    prefix: str | None = None
    """The prefix of a build for a package, which gives the whole of its DESTDIR."""
    also_build: Sequence[str] = ()
    """Further targets, each as the words for one call of the build tool."""
    cross: Cross | None = None
    manylinux_python: str = ""
    """For a manylinux wheel, its Python as cibuildwheel names it, whose settings then apply."""

    @property
    def build(self) -> Path:
        return self.source / self.build_name

    @property
    def destination(self) -> Path:
        return self.root / "destination"

    @property
    def levels(self) -> dict[str, str]:
        """For a package, the variables with the distribution's optimisation level."""
        return distributions.levels() if self.prefix else {}

    def under_prefix(self, tree: Path) -> Path:
        """The folder of a tree that has bin and lib."""
        return tree / (self.prefix or "").lstrip("/")

    def further_targets(self) -> list[list[str]]:
        return [split_flags(each, "--also-build") for each in self.also_build]

    def run(self, argv: Sequence[str | Path], **variables: str) -> process.Finished:
        return self._run(argv, variables, self.is_confined).check(self.name, self.fix)

    def try_install(self, argv: Sequence[str | Path]) -> process.Finished:
        """Run an install step under DESTDIR. It can change nothing outside the workspace."""
        variables = {"DESTDIR": str(self.destination), "PYTHONDONTWRITEBYTECODE": "1"}
        return self._run(argv, variables, is_confined=True)

    def _run(
        self, argv: Sequence[str | Path], variables: Mapping[str, str], is_confined: bool
    ) -> process.Finished:
        env, top = {**self.env, **self.levels, **variables}, self.top or self.root
        options = [*self.watching, *confined_to(top, self.monitor.view) * is_confined]
        env = with_private_home(env, top) if self.is_confined else env
        return self.monitor.run(argv, cwd=self.source, env=env, log=self.log, options=options)

    def install(self, argv: Sequence[str | Path]) -> None:
        finished, fix = self.try_install(argv), self.fix
        if refused := sorted(self.monitor.usage.refused):
            fix = f"make the install step follow DESTDIR: it was kept from changing {refused[0]}"
        finished.check(self.name, fix)

    def installed_tree(self, built_in: Path, since: float = 0) -> Path:
        """What was installed. If that holds no native code, what was linked in `built_in`."""
        top = self.destination
        if install_tree.linked_under(top) or any(top.rglob("*.a")):
            while not self.prefix and len(inside := [*top.iterdir()]) == 1 and inside[0].is_dir():
                if inside[0].name in ("bin", "sbin", "libexec") or inside[0].name[:3] == "lib":
                    break
                top = inside[0]
            return top
        (gathered := self.root / "gathered").mkdir()
        paths = (Path(parent, name) for parent, _, names in os.walk(built_in) for name in names)
        found = (
            path
            for path in paths
            if path.lstat().st_mtime >= since
            and _CONFIGURE_FOLDERS.isdisjoint(path.relative_to(built_in).parts)
            and elf.is_linked(path)
        )
        install_tree.gather(found, self.under_prefix(gathered))
        return gathered


@dataclass(frozen=True, kw_only=True)
class System:
    name: str
    detect: Callable[[Path], bool]
    programs: Callable[[Path], Mapping[str, str]]
    """What that project needs on PATH, each with its Debian package."""
    build: Callable[[Workspace], Path]
    """Builds, and returns the artifact's path."""
    makes: type[Artifact] = InstallTree
    compiler: Callable[[Path], str | None] = lambda folder: None
    """The compiler that a project calls for. None stands for the C compiler."""
    has_own_compiler: bool = False
    """Whether it can use no other compiler than that."""
    requirements: Callable[[Path], Sequence[str]] = lambda folder: ()
    """The Python packages that a project lists for its build."""
    more_requirements: Callable[[Workspace], Sequence[str]] = lambda workspace: ()
    """Those that it asks for once the first are installed."""
    suite: Callable[[Workspace, Artifact], Sequence[str]] = lambda workspace, artifact: ()
    """After a build, the command that runs the project's tests in the build folder, if any."""
    before_tests: Sequence[str] = ()
    """A command that fetches what only the tests need, since those run without a network."""
    offer: Callable[[Path, Sequence[str], Kind], Offer] = lambda folder, names, kind: Offer()
    """Reads from the project's files, which have these names, how to get benchmarks or tests."""
    builds_apart: bool = False
    """Whether it has a build folder of its own."""
    shared_options: Sequence[str] = ()
    """The options that ask a project for shared libraries."""


def free_name(source: Path) -> str:
    """A name for the build folder, where a user would have it."""
    return "hotforge-build" if os.path.lexists(source / "build") else "build"


def has(*names: str) -> Callable[[Path], bool]:
    """A `detect` function for projects that have one of these files."""
    return lambda folder: any((folder / name).is_file() for name in names)
