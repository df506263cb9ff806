"""What a build system is given, and what it must give back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hotforge.core import process
from hotforge.pgo import install_trees

PREFIX = "/usr/local"
"""What a build is told. It installs under DESTDIR, and never there."""

_OWN_CHECKS = {"CMakeFiles", "meson-private", ".git"}


@dataclass(frozen=True, kw_only=True)
class Workspace:
    """One build's private folder, laid out alike in every stage."""

    root: Path
    source: Path
    """A copy of the project, which the build may change."""
    env: Mapping[str, str]
    """With the compiler wrappers in place."""
    jobs: int
    options: Sequence[str]
    command: str | None
    what: str
    log: Path

    @property
    def build(self) -> Path:
        return self.root / "build"

    @property
    def destination(self) -> Path:
        return self.root / "destination"

    def attempt(self, argv: Sequence[str | Path], **variables: str) -> process.Finished:
        return process.run(argv, cwd=self.source, env={**self.env, **variables}, log=self.log)

    def run(self, argv: Sequence[str | Path], **variables: str) -> process.Finished:
        fix = "read the log, and check that the project builds without hotforge"
        return self.attempt(argv, **variables).check(self.what, fix)

    def tree(self, built_in: Path, since: float = 0) -> Path:
        """What was installed; if that holds no binary, what was linked in `built_in`."""
        top = self.destination
        if install_trees.linked_under(top):
            while len(inside := [*top.iterdir()]) == 1 and inside[0].is_dir():
                if inside[0].name in ("bin", "sbin", "libexec") or inside[0].name[:3] == "lib":
                    break
                top = inside[0]
            return top
        (gathered := self.root / "gathered").mkdir()
        found = (
            path
            for path in install_trees.linked_under(built_in)
            if path.stat().st_mtime >= since
            and _OWN_CHECKS.isdisjoint(path.relative_to(built_in).parts)
        )
        install_trees.gather(found, gathered)
        return gathered


@dataclass(frozen=True, kw_only=True)
class System:
    name: str
    detect: Callable[[Path], bool]
    programs: Callable[[Path], Mapping[str, str]]
    """What that project needs on PATH, each with its Debian package."""
    build: Callable[[Workspace], Path]
    """Returns a wheel, or the top of an install tree."""


def has(*names: str) -> Callable[[Path], bool]:
    return lambda folder: any((folder / name).is_file() for name in names)
