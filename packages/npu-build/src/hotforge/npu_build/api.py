"""The library calls behind the npu tasks. Each imports its own part, to start quickly."""

import os
from pathlib import Path

from hotforge.npu_build import state
from hotforge.npu_build.project import DEFAULT_PACKAGE, Project

Folder = str | os.PathLike[str]


def new(project: Folder, *, package: str = DEFAULT_PACKAGE) -> Path:
    """Write a small, complete back end into a new or empty folder."""
    from hotforge.npu_build import scaffold

    return scaffold.write(Path(project).expanduser().resolve(), package)


def codegen(project: Folder = ".") -> list[Path]:
    """Generate the bindings. Returns the files whose content changed."""
    from hotforge.npu_build import generation

    found = Project.at(project)
    with found.locked():
        return generation.generate(found)


def build(project: Folder = ".") -> state.BuildResult:
    """Build `<package>._C` in place, generating the bindings first if they are out of date."""
    found = Project.at(project)
    if result := state.up_to_date(found):
        return result
    from hotforge.npu_build import building

    with found.locked():
        return building.build(found)


def wheel(project: Folder = ".", *, out: Folder = "dist") -> Path:
    """Build a wheel, and deliver it only if it imports in a clean process."""
    from hotforge.npu_build import packing

    return packing.wheel(Project.at(project), Path(out).expanduser().resolve())


def clean(project: Folder = ".", *, dry_run: bool = False, yes: bool = False) -> list[Path]:
    """Remove what .gitignore matches above its marker line. Returns what went, or would go."""
    from hotforge.npu_build import cleaning

    return cleaning.clean(Path(project).expanduser().resolve(), dry_run=dry_run, yes=yes)
