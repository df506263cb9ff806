"""The build systems, in the order in which they are detected."""

from pathlib import Path

from hotforge.pgo.systems import cargo, cmake, make, meson, wheel
from hotforge.pgo.systems.base import System

_ALL = (wheel.SYSTEM, cargo.SYSTEM, meson.SYSTEM, cmake.SYSTEM, make.AUTOTOOLS, make.MAKE)
SYSTEMS: dict[str, System] = {each.name: each for each in (*_ALL, make.COMMAND)}

UNKNOWN = (
    "has no pyproject.toml, setup.py, Cargo.toml, meson.build, CMakeLists.txt, "
    "configure or Makefile"
)


def detect(folder: Path) -> str | None:
    return next((name for name, system in SYSTEMS.items() if system.detect(folder)), None)


def builds_rust(name: str, folder: Path) -> bool:
    if name == "wheel":
        return wheel.backend_of(folder).builds_rust()
    return name in ("cargo", "command", "make") and cargo.SYSTEM.detect(folder)
