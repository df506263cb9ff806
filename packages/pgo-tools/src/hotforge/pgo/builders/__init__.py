"""Targets, which build an artifact with a given compiler, and the build systems of projects."""

from pathlib import Path

from hotforge.core import UsageError
from hotforge.pgo.builders import cargo, cmake, make, meson, wheel
from hotforge.pgo.builders.system import System
from hotforge.pgo.sources.snapshot import GO_FIX

SYSTEMS: dict[str, System] = {
    each.name: each
    for each in (  # In the order in which they are detected.
        wheel.SYSTEM,
        cargo.SYSTEM,
        meson.SYSTEM,
        cmake.SYSTEM,
        make.AUTOTOOLS,
        make.MAKE,
        make.COMMAND,
    )
}

NO_BUILD_FILES = (
    "has no pyproject.toml, setup.py, Cargo.toml, meson.build, CMakeLists.txt, "
    "configure or Makefile"
)


def require_supported(folder: Path) -> None:
    """A project of another build system may have Go bindings. A Makefile is usual for Go too."""
    if (folder / "go.mod").is_file() and detect(folder) in (None, make.MAKE):
        raise UsageError(
            f"{folder.name} is a Go project, and Go is not supported, with or without cgo",
            GO_FIX,
        )


def detect(folder: Path) -> System | None:
    """The build system of the project in that folder."""
    return next((system for system in SYSTEMS.values() if system.detect(folder)), None)
