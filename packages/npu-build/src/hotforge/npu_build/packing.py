"""Packs a wheel, and proves that it imports."""

import fnmatch
import os
import shutil
import sys
import zipfile
from collections.abc import Mapping
from pathlib import Path

from hotforge.core import cache, files, process, progress, wheelfile
from hotforge.npu_build import building, guard, metadata
from hotforge.npu_build.project import Project, files_under
from hotforge.npu_build.steps import PORTABLE

_NOT_SHIPPED = ("csrc/*", "*.pyc", "*.o", "*.a", "*.orig", "*~", "_C.*.so")
_IMPORT_CHECK = (
    "import importlib, sys; folder, package, module, *rest = sys.argv[1:];"
    "sys.path[:0] = [folder, *rest];"
    "found = importlib.import_module(package + '.' + module).__file__;"
    "assert found.startswith(folder), found"
)


def wheel(project: Project, out: Path) -> Path:
    distribution = metadata.describe(project)
    with project.locked(), cache.opened() as store, store.scratch() as scratch:
        extension = building.build(project, [PORTABLE]).extension
        content = _package_files(project)
        content[f"{project.package}/{extension.name}"] = (project.build_dir / PORTABLE).read_bytes()
        packed = write(distribution, content, scratch)
        with progress.stage("import check"):
            _check_import(project, packed, scratch / "site")
        out.mkdir(parents=True, exist_ok=True)
        with files.replacing(out / packed.name) as partial:
            shutil.copyfile(packed, partial)
    return out / packed.name


def _stubs(project: Project) -> list[Path]:
    return [*project.stubs.glob("*.so*"), *project.build_dir.glob("stubs/*.so")]


def _package_files(project: Project) -> dict[str, bytes]:
    stubs = {path.read_bytes() for path in _stubs(project)}
    content = {}
    for path in map(Path, filter(os.path.isfile, files_under(project.home))):
        inside = path.relative_to(project.home).as_posix()
        if any(fnmatch.fnmatch(inside, pattern) for pattern in _NOT_SHIPPED):
            continue
        if (data := path.read_bytes()) not in stubs:
            content[f"{project.package}/{inside}"] = data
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
    paths = [path for path in sys.path if os.path.isabs(path) and Path(path) != project.root]
    names = [str(site), project.package, project.extras.module]
    argv = [sys.executable, "-I", "-c", _IMPORT_CHECK, *names, *paths]
    process.run(argv, cwd=site.parent, env=env, timeout=600).check(
        "importing the wheel in a clean process",
        f"define what is undefined, and put the libraries that it needs in {project.package}/lib",
    )
