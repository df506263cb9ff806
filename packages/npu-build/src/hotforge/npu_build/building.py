"""Builds a back end. The caller holds the project's lock."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from hotforge.core import UsageError, files, progress
from hotforge.npu_build import cann, cmake, generation, guard, state, submodules, toolchain, writing
from hotforge.npu_build.commands import IN_PLACE, Commands
from hotforge.npu_build.compiling import runner
from hotforge.npu_build.compiling import state as object_state
from hotforge.npu_build.compiling.commands import Build
from hotforge.npu_build.compiling.scanning import Scanner
from hotforge.npu_build.compiling.state import identities
from hotforge.npu_build.project import Project, files_under


def build(project: Project, *, portable: bool = False) -> state.BuildResult:
    """Build the module in place. With `portable`, also link the form that a wheel ships."""
    if not portable and (result := state.up_to_date(project)):
        return result
    submodules.require_checked_out(project.root)
    cmake.require(project)
    target, tools = project.target, toolchain.find(project.target)
    record = _start(project)
    with ThreadPoolExecutor(1) as pool:  # Both take seconds, on one CPU each.
        flags = pool.submit(toolchain.torch_flags, target)
        _generate_if_needed(project, record)
        flags.result()
    cann.run_stub_script(project)
    if "cmake" in project.settings:
        cmake.build(project)
    configuration = state.configuration(project)
    if not (sources := project.module_sources()):
        raise UsageError(f"there is no .cpp file under {project.csrc}", "add the back end's code")
    sources += project.library_sources()
    external_dirs = target.header_dirs()
    scanner, without_cann = Scanner(external_dirs), Commands(project, tools, cann.Cann())
    scanned = [scanner.scan(without_cann.compilation(p)) for p in sources if os.path.isfile(p)]
    included = {name for source in scanned for name in source.external}
    included |= {_relative(file.path, project) for source in scanned for file in source.files}
    commands = Commands(project, tools, cann.find(project, included))
    external_dirs += map(str, commands.cann.includes)
    folder, links = project.build_dir.resolve(), commands.links(portable)
    with progress.stage("build"):
        compiled = runner.run(Build(project.root, folder, links, external_dirs, not portable))

    extension = project.package_dir / (project.extras.module + target.suffix)
    with files.replacing(extension) as partial:
        shutil.copy(folder / IN_PLACE, partial)
    database = project.root / "compile_commands.json"
    writing.if_changed(database, _compile_commands(commands, sources))
    outputs = [extension, database, guard.write(project), *project.lib_dir.glob("*.so*")]
    record |= {"extension": str(extension), "outputs": identities(outputs)}
    state.save(project, record | {"configuration": configuration})
    return state.BuildResult(extension, tuple(map(Path, compiled)), target.torch.version)


def _relative(path: str, project: Project) -> str:
    """Return a vendored header's path within third_party, and nothing for any other file."""
    return path.partition(f"{project.root}/third_party/")[2]


def _start(project: Project) -> dict[str, Any]:
    """Mark the build as unfinished, and forget all objects if torch has changed."""
    record = state.load(project)
    torch = identities(project.target.torch.identifying_files())
    if record.get("torch") != torch:
        (project.build_dir / object_state.FILE).unlink(missing_ok=True)
    record |= {"extension": None, "torch": torch}
    state.save(project, record)
    return record


def _generate_if_needed(project: Project, record: dict[str, Any]) -> None:
    generation.write_listed_files(project)
    inputs = identities(generation.inputs(project))
    if project.script:
        is_missing = not all(map(os.path.exists, record.get("files", ())))
        if is_missing or inputs != record.get("generator"):
            generation.generate(project)
            inputs = identities(generation.inputs(project))  # A script may rewrite its inputs.
    elif generation.operator_file(project):
        generation.generate(project)
    record |= {"generator": inputs, "files": files_under(project.csrc)}
    state.save(project, record)


def _compile_commands(commands: Commands, paths: list[str]) -> str:
    """Return the database for editors, in which each file stands alone."""
    root, command = str(commands.project.root), commands.compile_command
    entries = [{"directory": root, "file": p, "arguments": [*command, "-c", p]} for p in paths]
    return json.dumps(entries, indent=1) + "\n"
