"""For projects that keep a setup.py.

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
from hotforge.npu_build import api, building, guard
from hotforge.npu_build.project import GUARD, Extras, Project
from hotforge.npu_build.steps import PORTABLE

__all__ = ["Build", "Clean", "CppExtension"]


def CppExtension(name: str, sources: Sequence[str] = (), **options: Any) -> setuptools.Extension:
    """Without `sources`, it has every .cpp file under the package's csrc."""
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
        project = Project(Path.cwd(), package.replace(".", "/"), extras)
        target = Path(self.get_ext_fullpath(ext.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        with reported(), project.locked():
            building.build(project, [PORTABLE])
            shutil.copy(project.build_dir / PORTABLE, target)
        if (
            target.parent.resolve() != project.home
            and (init := target.with_name("__init__.py")).exists()
        ):
            shutil.copy(project.home / GUARD, target.parent)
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
