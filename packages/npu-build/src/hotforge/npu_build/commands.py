"""The compile and link commands of a back end."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from hotforge.npu_build import placeholders, toolchain
from hotforge.npu_build.cann import Cann
from hotforge.npu_build.compiling.commands import EXTENSION_NAME, Compilation, Link
from hotforge.npu_build.project import Project
from hotforge.npu_build.toolchain import Toolchain

IN_PLACE, PORTABLE = "in-place.so", "portable.so"
"""The module's two forms in the build folder. Only the first names this machine's torch."""

_TORCH_LIBRARIES = ("c10", "torch", "torch_cpu", "torch_python")


@dataclass(frozen=True)
class Commands:
    project: Project
    tools: Toolchain
    cann: Cann

    @cached_property
    def compile_command(self) -> tuple[str, ...]:
        """The compiler and its flags, without a launcher."""
        project = self.project
        return (
            *self.tools.driver,
            *(f"-I{folder}" for folder in (*project.include_dirs(), *self.cann.includes)),
            f"-D{EXTENSION_NAME}={project.extras.module}",
            *toolchain.torch_flags(project.target),
            *self.tools.compile_flags,
            *self._setting("compile-flags"),
            *project.extras.compile_flags,
        )

    def compilation(self, source: str) -> Compilation:
        command = (*self.tools.launcher, *self.compile_command)
        return Compilation(source, command, str(self.project.root))

    def links(self, portable: bool) -> list[Link]:
        """Return the links of the stubs, the library and the module, in that order."""
        project, links = self.project, []
        for name, source in self.cann.stub_sources.items():
            output = project.build_dir / f"stubs/lib{name}.so"
            links.append(self._link(output, [str(source)], [f"-Wl,-soname,{output.name}"]))
        libraries = [*project.settings.get("libraries", ()), *_TORCH_LIBRARIES]
        libraries += self.cann.libraries
        if library := project.settings.get("library"):
            output = project.lib_dir / f"lib{library}.so"
            flags = self._flags(libraries, ["$ORIGIN", "$ORIGIN/../../torch/lib"])
            flags.append(f"-Wl,-soname,{output.name}")
            links.append(self._link(output, project.library_sources(), flags))
            libraries.insert(0, library)
        run_path = ["$ORIGIN/lib", "$ORIGIN/../torch/lib"]
        run_paths = {IN_PLACE: [*run_path, str(project.target.torch.lib)]}
        if portable:
            run_paths[PORTABLE] = run_path
        for name, folders in run_paths.items():
            flags = self._flags(libraries, folders)
            links.append(self._link(project.build_dir / name, project.module_sources(), flags))
        return links

    def _flags(self, libraries: list[str], run_path: list[str]) -> list[str]:
        project = self.project
        toolkit = [str(self.cann.toolkit_lib)] if self.cann.toolkit_lib else []
        folders = [project.target.torch.lib, project.lib_dir, *toolkit]
        folders += [project.stubs, project.build_dir / "stubs"]
        return [
            *(f"-L{folder}" for folder in folders),
            "-Wl,--no-as-needed",
            *(f"-l{name}" for name in libraries),
            # The older kind of run path also serves the libraries that those in lib/ need.
            *("-Wl,--disable-new-dtags", "-Xlinker", f"-rpath={':'.join(run_path + toolkit)}"),
            *self._setting("link-flags"),
            *project.extras.link_flags,
        ]

    def _link(self, output: Path, sources: list[str], flags: list[str]) -> Link:
        before, after = (*self.tools.driver, "-shared"), (*flags, *self.tools.link_flags)
        compilations = tuple(map(self.compilation, sources))
        return Link(str(output), before, compilations, after, str(self.project.root))

    def _setting(self, key: str) -> list[str]:
        return [
            placeholders.fill(each, self.project) for each in self.project.settings.get(key, ())
        ]
