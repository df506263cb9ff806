"""The setuptools commands for a back end that keeps a setup.py.

setup(ext_modules=[CppExtension("torch_npu._C")], cmdclass={"build_ext": Build, "clean": Clean})
"""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import setuptools
from setuptools.command.build_ext import build_ext

from hotforge.core.progress import reported
from hotforge.npu_build import api, building, guard, target
from hotforge.npu_build.commands import PORTABLE
from hotforge.npu_build.project import GUARD, Extras, Project, saved_settings

__all__ = ["Build", "Clean", "CppExtension"]


def CppExtension(name: str, sources: Sequence[str] = (), **options: Any) -> setuptools.Extension:
    """Return an extension. Without `sources`, it has every .cpp file under the package's csrc."""
    return setuptools.Extension(name, list(sources), **{"language": "c++", **options})


class Build(build_ext):
    def build_extension(self, ext: Any) -> None:
        package, _, module = ext.name.rpartition(".")
        flags = [f"-I{os.path.abspath(folder)}" for folder in ext.include_dirs]
        flags += [f"-D{k}" if v is None else f"-D{k}={v}" for k, v in ext.define_macros]
        flags += [f"-U{name}" for name in ext.undef_macros] + ext.extra_compile_args
        link = [f"-L{os.path.abspath(folder)}" for folder in ext.library_dirs]
        link += [*map(os.path.abspath, ext.extra_objects), *(f"-l{name}" for name in ext.libraries)]
        link += [f"-Wl,-rpath,{each}" for each in ext.runtime_library_dirs] + ext.extra_link_args
        extras = Extras(module, tuple(map(str, ext.sources)), tuple(flags), tuple(link))
        output, root = Path(self.get_ext_fullpath(ext.name)), Path.cwd()
        output.parent.mkdir(parents=True, exist_ok=True)
        with reported():
            folder = package.replace(".", "/")
            project = Project(root, folder, target.find(), saved_settings(root), extras)
            with project.locked():
                building.build(project, portable=True)
                shutil.copy(project.build_dir / PORTABLE, output)
        init = output.with_name("__init__.py")
        if output.parent.resolve() != project.package_dir and init.exists():
            shutil.copy(project.package_dir / GUARD, output.parent)
            if {"library", "cmake"} & project.settings.keys():
                shutil.copytree(project.lib_dir, output.parent / "lib", dirs_exist_ok=True)
            init.write_bytes(guard.guarded(init.read_bytes()))


class Clean(setuptools.Command):
    description = "remove what .gitignore matches above its NOT-CLEAN-FILES line"
    user_options: ClassVar[list[Any]] = [("yes", None, "go on although there is no such line")]

    def initialize_options(self) -> None:
        self.yes = False

    def finalize_options(self) -> None:
        pass

    def run(self) -> None:
        with reported():
            api.clean(
                dry_run=bool(getattr(self.distribution, "dry_run", False)), yes=bool(self.yes)
            )
