"""Packs a back end's wheel, and checks that it imports."""

import fnmatch
import glob
import os
import shutil
import sys
import zipfile
from collections.abc import Mapping
from itertools import takewhile
from pathlib import Path

from hotforge.core import cache, files, process, progress, wheelfile
from hotforge.npu_build import building, cann, guard, metadata, stubs, submodules
from hotforge.npu_build.commands import PORTABLE
from hotforge.npu_build.project import Project, files_under, inside

_NOT_SHIPPED = ("csrc/*", "*.pyc", "*.o", "*.a", "*.orig", "*~", "_C.*.so")
_IMPORT_CHECK = (
    "import importlib, sys; folder, package, module, *rest = sys.argv[1:];"
    "sys.path[:0] = [folder, *rest];"
    "found = importlib.import_module(package + '.' + module).__file__;"
    "assert found.startswith(folder), found"
)


def wheel(project: Project, out: Path) -> Path:
    submodules.require_checked_out(project.root)
    distribution = metadata.describe(project)
    with project.locked(), cache.opened() as store, store.scratch() as scratch:
        extension = building.build(project, portable=True).extension
        content = _package_files(project) | _listed_files(project)
        content[f"{project.package}/{extension.name}"] = (project.build_dir / PORTABLE).read_bytes()
        packed = write(distribution, content, scratch)
        with progress.stage("import check"):
            _check_import(project, packed, scratch / "site")
        return deliver(packed, out)


def deliver(packed: Path, out: Path) -> Path:
    """Copy a finished wheel into the folder `out`."""
    out.mkdir(parents=True, exist_ok=True)
    with files.replacing(out / packed.name) as partial:
        shutil.copyfile(packed, partial)
    return out / packed.name


def _listed_files(project: Project) -> dict[str, bytes]:
    """Return the files of `wheel-files`. Each keeps its path below its pattern's fixed part."""
    content = {}
    for pattern, destination in project.settings.get("wheel-files", {}).items():
        fixed = takewhile(lambda part: not glob.has_magic(part), Path(pattern).parent.parts)
        base, folder = project.root.joinpath(*fixed), Path(inside(destination, "wheel-files"))
        for path in project.glob(pattern, "wheel-files"):
            if "__pycache__" not in path.parts:
                content[str(folder / path.relative_to(base))] = path.read_bytes()
    return content


def _stubs(project: Project) -> list[Path]:
    return [*project.stubs.glob("*.so*"), *project.build_dir.glob("stubs/*.so")]


def _package_files(project: Project) -> dict[str, bytes]:
    stub_contents = {path.read_bytes() for path in _stubs(project)}
    content = {}
    for path in map(Path, filter(os.path.isfile, files_under(project.package_dir))):
        name = path.relative_to(project.package_dir).as_posix()
        if any(fnmatch.fnmatch(name, pattern) for pattern in _NOT_SHIPPED):
            continue
        if (data := path.read_bytes()) not in stub_contents:
            content[f"{project.package}/{name}"] = data
    init = f"{project.package}/__init__.py"
    return content | {init: guard.guarded(content.get(init, b""))}


def write(distribution: metadata.Distribution, content: Mapping[str, bytes], folder: Path) -> Path:
    info = f"{distribution.stem}.dist-info"
    members = {**content, **{f"{info}/{name}": data for name, data in distribution.files.items()}}
    path = folder / f"{distribution.stem}-{distribution.tag}.whl"
    wheelfile.write(path, members, info)
    return path


def _check_import(project: Project, packed: Path, site: Path) -> None:
    with zipfile.ZipFile(packed) as archive:
        archive.extractall(site)
    lib = site / project.package / "lib"
    # Without a toolkit, the stubs stand in for what the user's machine will have.
    for stub in _stubs(project):
        lib.mkdir(exist_ok=True)
        if not (lib / stub.name).exists():
            shutil.copy(stub, lib)
    env = {k: v for k, v in os.environ.items() if not k.startswith(("LD_", "PYTHON"))}
    env["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"  # An installed copy must not get there first.
    if not cann.toolkit_lib():
        env |= stubs.complete(_stubs(project), site, project.target)
    paths = [str(project.target.torch.root.parent)]
    if project.target.is_running:
        paths = [path for path in sys.path if os.path.isabs(path) and Path(path) != project.root]
    names = [str(site), project.package, project.extras.module]
    argv = [project.target.executable, "-I", "-c", _IMPORT_CHECK, *names, *paths]
    process.run(argv, cwd=site, env=env, timeout=600).check(
        "importing the wheel in a clean process",
        f"define what is undefined, and put the libraries that it needs in {project.package}/lib",
    )
