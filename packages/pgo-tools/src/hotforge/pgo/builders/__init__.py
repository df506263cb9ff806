"""Targets, which build an artifact with a given compiler, and the build systems of projects."""

from pathlib import Path

from hotforge.pgo.builders import cargo, cmake, make, meson, wheel
from hotforge.pgo.builders.system import System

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


def detect(folder: Path) -> System | None:
    """The build system of the project in that folder."""
    return next((system for system in SYSTEMS.values() if system.detect(folder)), None)
