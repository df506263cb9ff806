"""Builds with CMake."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from hotforge.pgo.builders import offers, suites
from hotforge.pgo.builders.offers import Kind, Offer
from hotforge.pgo.builders.system import PREFIX, System, Workspace, has

_OPTION = re.compile(r'(?i)\boption\s*\(\s*(\w+)\s+"(?:[^"\\]|\\.)*"\s*([^\s)]*)')
_PROGRAM = re.compile(r"(?i)\badd_executable\s*\(\s*([\w.+-]+)\s([^)]*)")
_LEFT_OUT_FOLDER = re.compile(r'(?i)\badd_subdirectory\s*\(\s*"?([\w./+-]+)[^)]*EXCLUDE_FROM_ALL')


def _build(workspace: Workspace) -> Path:
    defaults = {
        "CMAKE_BUILD_TYPE": "None" if workspace.levels else "Release",
        "CMAKE_INSTALL_PREFIX": workspace.prefix or PREFIX,
        "CMAKE_BUILD_RPATH_USE_ORIGIN": "ON",
        # Without its type, a project's own copy of GNUInstallDirs makes it an absolute path.
        **({} if workspace.prefix else {"CMAKE_INSTALL_LIBDIR:PATH": "lib"}),
    }
    if cross := workspace.cross:
        defaults |= {"CMAKE_SYSTEM_NAME": "Linux", "CMAKE_SYSTEM_PROCESSOR": cross.machine}
        defaults |= {f"CMAKE_{name}": workspace.env[name] for name in ("AR", "RANLIB", "STRIP")}
        defaults |= (
            {"CMAKE_CROSSCOMPILING_EMULATOR": ";".join(cross.runner)} if cross.runner else {}
        )
    defines = [f"-D{name}={value}" for name, value in defaults.items()]
    generator = {"CMAKE_GENERATOR": "Ninja"} if shutil.which("ninja") else {}
    folder = workspace.build_name
    workspace.run(["cmake", "-S", ".", "-B", folder, *defines, *workspace.options], **generator)
    build = ["cmake", "--build", folder, "--parallel", str(workspace.jobs)]
    workspace.run(build)
    workspace.install(["cmake", "--install", folder])
    tree = workspace.installed_tree(workspace.build)
    for words in workspace.further_targets():
        workspace.run([*build, "--target", *words])
    return tree


def _offer(folder: Path, names: Sequence[str], kind: Kind) -> Offer:
    texts = dict(offers.build_files(folder, names, "CMakeLists.txt"))
    defaults = {
        name: value.upper() in ("ON", "TRUE", "YES", "1")
        for name, value in _OPTION.findall(texts.get("", ""))
    }
    flipped = offers.switches_to_flip(defaults, kind)
    left_out = tuple(
        os.path.normpath(os.path.join(place, name)) + "/"
        for place, text in texts.items()
        for name in _LEFT_OUT_FOLDER.findall(text)
    )
    wanted = offers.TEST if kind == "tests" else offers.BENCHMARK
    targets = [
        name
        for place, text in texts.items()
        for name, rest in _PROGRAM.findall(text)
        if "EXCLUDE_FROM_ALL" in rest or f"{place}/".startswith(left_out)
        if wanted.search(f"{place} {name} {rest}")
    ]
    return Offer(
        option=tuple(f"-D{name}={'ON' if is_on else 'OFF'}" for name, is_on in flipped.items()),
        also_build=(" ".join(targets),) if targets else (),
        commands=('ctest --test-dir "$HOTFORGE_BUILD" --quiet',) if kind == "tests" else (),
    )


SYSTEM = System(
    name="cmake",
    detect=has("CMakeLists.txt"),
    programs=lambda _: {"cmake": "cmake"} | ({} if shutil.which("ninja") else {"make": "make"}),
    build=_build,
    suite=lambda workspace, _: suites.of_cmake(workspace),
    offer=_offer,
    builds_apart=True,
    shared_options=("-DBUILD_SHARED_LIBS=ON",),
)
