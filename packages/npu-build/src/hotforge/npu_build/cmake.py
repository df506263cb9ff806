"""Runs a project's CMake build, whose shared libraries go to `<package>/lib`."""

import os
import shutil

from hotforge.core import MissingError, UsageError, cache, files, process, progress
from hotforge.npu_build import placeholders
from hotforge.npu_build.compiling import compiler, runner, state
from hotforge.npu_build.project import Project, inside
from hotforge.npu_build.switches import switch
from hotforge.npu_build.under_cmake import wrapper


def require(project: Project) -> None:
    """Raise an error if the project asks for a CMake build that cannot start."""
    if source := project.settings.get("cmake"):
        if not (project.root / inside(source, "cmake") / "CMakeLists.txt").is_file():
            raise UsageError(f"there is no CMakeLists.txt in {source!r}", "correct npu.cmake")
        require_program(project.target.environment()["PATH"])


def require_program(path: str) -> None:
    if not shutil.which("cmake", path=path):
        raise MissingError("there is no cmake", "install it (Debian: apt install cmake)")


def build(project: Project) -> None:
    folder, torch = project.build_dir / "cmake", project.target.torch
    definitions = {
        "CMAKE_MAKE_PROGRAM": runner.find_ninja(),
        "CMAKE_BUILD_TYPE": "Debug" if switch("DEBUG") else "Release",
        "CMAKE_LIBRARY_OUTPUT_DIRECTORY": project.lib_dir,
        "CMAKE_PREFIX_PATH": torch.root / "share/cmake",
        "CMAKE_BUILD_WITH_INSTALL_RPATH": "ON",
        "CMAKE_INSTALL_RPATH": "$ORIGIN;$ORIGIN/../../torch/lib",
        "Python_EXECUTABLE": project.target.executable,
        "Python3_EXECUTABLE": project.target.executable,
    }
    source = project.root / project.settings["cmake"]
    configure = ["cmake", "-S", str(source), "-B", str(folder), "-G", "Ninja"]
    configure += [f"-D{name}={value}" for name, value in definitions.items()]
    configure += [placeholders.fill(o, project) for o in project.settings.get("cmake-options", ())]
    # CMake remembers options that are no longer given, and reads the variables only once.
    variables = [os.environ.get(name) for name in ("CC", "CXX", "CFLAGS", "CXXFLAGS", "LDFLAGS")]
    stamp = folder / cache.key(configure, variables, state.identities(torch.identifying_files()))
    with (
        progress.stage("cmake"),
        cache.opened() as store,
        store.heavy_work(),
        wrapper.installed(project.target.environment(), project.target, store) as env,
    ):
        log = store.new_log("npu-cmake")
        if not stamp.exists():
            files.remove_tree(folder)
            finished = process.run(configure, cwd=project.root, env=env, log=log)
            finished.check("configuring with CMake", "correct npu.cmake-options or CMakeLists.txt")
            stamp.touch()
        argv = ["cmake", "--build", str(folder), "--parallel", str(compiler.max_jobs())]
        process.run(argv, env=env, log=log).check("the CMake build", "correct the first error")
