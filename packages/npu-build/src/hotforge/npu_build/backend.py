"""The PEP 517 back end: `build-backend = "hotforge.npu_build.backend"`."""

import functools
import io
import os
import tarfile
from collections.abc import Callable
from pathlib import Path

from hotforge.core.progress import reported
from hotforge.npu_build import api, cleaning, metadata, packing
from hotforge.npu_build.project import Project, files_under

__all__ = ["build_editable", "build_sdist", "build_wheel", "prepare_metadata_for_build_wheel"]


def _hook(body: Callable[[Project, Path], str]) -> Callable[..., str]:
    """Adapt a hook, whose folder front ends pass by position or by name."""

    @functools.wraps(body)
    def hook(*args: str, **kwargs: str) -> str:
        names = ("wheel_directory", "sdist_directory", "metadata_directory")
        folder = args[0] if args else next(kwargs[name] for name in names if name in kwargs)
        with reported():
            return body(Project.at("."), Path(folder).resolve())

    del hook.__wrapped__
    return hook


@_hook
def build_wheel(project: Project, folder: Path) -> str:
    return packing.wheel(project, folder).name


@_hook
def build_editable(project: Project, folder: Path) -> str:
    api.build(project.root)
    content = {f"_{project.package}_editable.pth": os.fsencode(f"{project.root}\n")}
    return packing.write(metadata.describe(project), content, folder).name


@_hook
def prepare_metadata_for_build_wheel(project: Project, folder: Path) -> str:
    distribution = metadata.describe(project)
    for name, data in distribution.files.items():
        path = folder / f"{distribution.stem}.dist-info" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    return f"{distribution.stem}.dist-info"


@_hook
def build_sdist(project: Project, folder: Path) -> str:
    distribution, root = metadata.describe(project), project.root
    ignored = {str(root / name) for name in cleaning.ignored(root)}
    paths = [*files_under(root), *map(str, root.glob(".gitignore"))]
    name = f"{distribution.stem}.tar.gz"
    with tarfile.open(folder / name, "w:gz") as archive:
        for path in (Path(each) for each in paths if each not in ignored):
            if not path.is_relative_to(folder) and path.name != "PKG-INFO":
                archive.add(path, f"{distribution.stem}/{path.relative_to(root)}")
        info = tarfile.TarInfo(f"{distribution.stem}/PKG-INFO")
        info.size = len(distribution.files["METADATA"])
        archive.addfile(info, io.BytesIO(distribution.files["METADATA"]))
    return name
