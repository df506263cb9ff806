"""Builds with CMake."""

import shutil
from pathlib import Path

from hotforge.pgo.builders import suites
from hotforge.pgo.builders.system import PREFIX, System, Workspace, has

_DEFAULTS = {
    "CMAKE_BUILD_TYPE": "Release",
    "CMAKE_INSTALL_PREFIX": PREFIX,
    "CMAKE_INSTALL_LIBDIR": "lib",
    "CMAKE_BUILD_RPATH_USE_ORIGIN": "ON",
}


def _build(workspace: Workspace) -> Path:
    defines = [f"-D{name}={value}" for name, value in _DEFAULTS.items()]
    generator = {"CMAKE_GENERATOR": "Ninja"} if shutil.which("ninja") else {}
    workspace.configure(
        ["cmake", "-S", ".", "-B", workspace.build, *defines, *workspace.options], **generator
    )
    workspace.run(["cmake", "--build", workspace.build, "--parallel", str(workspace.jobs)])
    workspace.install(["cmake", "--install", workspace.build])
    return workspace.installed_tree(workspace.build)


SYSTEM = System(
    name="cmake",
    detect=has("CMakeLists.txt"),
    programs=lambda _: {"cmake": "cmake"} | ({} if shutil.which("ninja") else {"make": "make"}),
    build=_build,
    suite=lambda workspace, _: suites.of_cmake(workspace),
)
