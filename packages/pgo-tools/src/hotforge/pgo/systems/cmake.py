"""CMake."""

import shutil
from pathlib import Path

from hotforge.pgo.systems.base import PREFIX, System, Workspace, has

_DEFAULTS = {
    "CMAKE_BUILD_TYPE": "Release",
    "CMAKE_INSTALL_PREFIX": PREFIX,
    "CMAKE_INSTALL_LIBDIR": "lib",
    "CMAKE_BUILD_RPATH_USE_ORIGIN": "ON",
}


def _build(space: Workspace) -> Path:
    defines = [f"-D{name}={value}" for name, value in _DEFAULTS.items()]
    generator = {"CMAKE_GENERATOR": "Ninja"} if shutil.which("ninja") else {}
    space.run(["cmake", "-S", ".", "-B", space.build, *defines, *space.options], **generator)
    space.run(["cmake", "--build", space.build, "--parallel", str(space.jobs)])
    space.run(["cmake", "--install", space.build], DESTDIR=str(space.destination))
    return space.tree(space.build)


SYSTEM = System(
    name="cmake",
    detect=has("CMakeLists.txt"),
    programs=lambda _: {"cmake": "cmake"} | ({} if shutil.which("ninja") else {"make": "make"}),
    build=_build,
)
