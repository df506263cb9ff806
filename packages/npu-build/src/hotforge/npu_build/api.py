"""The library calls behind the npu tasks.

Each imports its own part, so that a build with nothing to do ends quickly.
"""

from pathlib import Path

from hotforge.npu_build import state
from hotforge.npu_build.project import (
    DEFAULT_PACKAGE,
    Folder,
    Project,
    is_built_by_setup_py,
    root_at,
)


def new(project: Folder, *, package: str = DEFAULT_PACKAGE) -> Path:
    """Write a small, complete back end into a new or empty folder."""
    from hotforge.npu_build import scaffold

    return scaffold.write(Path(project).expanduser().resolve(), package)


def codegen(project: Folder = ".", *, python: Folder | None = None) -> list[Path]:
    """Generate a back end's bindings, and return the files whose content changed.

    `python` names the interpreter whose torch to use. The default is the running one.
    """
    from hotforge.npu_build import generation, submodules

    found = Project.at(project, python)
    submodules.require_checked_out(found.root)
    with found.locked():
        return [*generation.write_listed_files(found), *generation.generate(found)]


def build(project: Folder = ".", *, python: Folder | None = None) -> state.BuildResult:
    """Build a back end, or the extensions of a setup.py, in place.

    `python` names the interpreter to build for. The default is the running one.
    """
    if is_built_by_setup_py(root := root_at(project)):
        from hotforge.npu_build import setup_projects

        return setup_projects.build(root, python)
    found = Project.at(root, python)
    if result := state.up_to_date(found):
        return result
    from hotforge.npu_build import building

    with found.locked():
        return building.build(found)


def wheel(project: Folder = ".", *, out: Folder = "dist", python: Folder | None = None) -> Path:
    """Build a wheel, and deliver it only if its extensions load in a clean process.

    `python` names the interpreter to build for. The default is the running one.
    """
    from hotforge.npu_build import packing, setup_projects

    folder = Path(out).expanduser().resolve()
    if is_built_by_setup_py(root := root_at(project)):
        return setup_projects.wheel(root, python, folder)
    return packing.wheel(Project.at(root, python), folder)


def clean(project: Folder = ".", *, dry_run: bool = False, yes: bool = False) -> list[Path]:
    """Remove what .gitignore matches above its marker line, and return those files."""
    from hotforge.npu_build import cleaning

    return cleaning.clean(Path(project).expanduser().resolve(), dry_run=dry_run, yes=yes)
