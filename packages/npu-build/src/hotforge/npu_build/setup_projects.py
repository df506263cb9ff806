"""Builds a project through its own, unchanged setup.py."""

import json
import logging
import re
import sys
import zipfile
from collections.abc import Mapping
from pathlib import Path

from hotforge.core import CommandError, UsageError, cache, process, progress, settings
from hotforge.npu_build import cann, cmake, packing, project, staging, stubs, submodules, target
from hotforge.npu_build.compiling import compiler, runner
from hotforge.npu_build.in_target import builder
from hotforge.npu_build.state import BuildResult
from hotforge.npu_build.target import Target
from hotforge.npu_build.under_cmake import wrapper

_DEFAULT_BACKEND = "setuptools.build_meta:__legacy__"
_MANIFEST_WARNING = re.compile(r"warning: no (previously-included )?(files|directories) ")
"""setuptools prints this for each line of MANIFEST.in that matches nothing, as in most sdists."""

_log = logging.getLogger(__name__)


def build(root: Path, python: project.Folder | None) -> BuildResult:
    found = target.find(python)
    with project.locked(root), cache.opened() as store, store.scratch() as scratch:
        report = scratch / "report"
        report.touch()
        # A back end may gather its Python files and its libraries in other steps of `build`.
        first = ["build"] if project.has_own_cmake_build(root) else []
        arguments = ["commands", *first, "build_ext", "--inplace"]
        _run_setup(root, found, arguments, {builder.REPORT: str(report)}, store)
        lines = [json.loads(line) for line in report.read_text().splitlines()]
    extensions = [Path(path) for line in lines for path in line.get("extensions", ())]
    if not extensions:
        raise UsageError(
            f"{root / 'setup.py'} built no extension",
            "give it ext_modules and cmdclass={'build_ext': BuildExtension}",
        )
    compiled = tuple(Path(path) for line in lines for path in line.get("compiled", ()))
    return BuildResult(extensions[0], compiled, found.torch.version)


def wheel(root: Path, python: project.Folder | None, out: Path) -> Path:
    found = target.find(python)
    backend = settings.pyproject(root).get("build-system", {}).get("build-backend", "")
    if not backend.startswith("setuptools."):
        backend = _DEFAULT_BACKEND
    with project.locked(root), cache.opened() as store, store.scratch() as scratch:
        # In its usual folder, setuptools would pack files that the project no longer has.
        config = scratch / "setup.cfg"
        config.write_text(f"[build]\nbuild_lib = {scratch / 'lib'}\n")
        arguments = ["wheel", backend, str(scratch / "dist")]
        if project.has_own_cmake_build(root):  # Its bdist_wheel may strip what `build` has made.
            arguments = ["commands", "build", "bdist_wheel", "--dist-dir", str(scratch / "dist")]
        _run_setup(root, found, arguments, {"DIST_EXTRA_CONFIG": str(config)}, store)
        (packed,) = scratch.glob("dist/*.whl")
        staging.record(root, packed)
        with progress.stage("import check"):
            _check_libraries_load(found, packed, scratch / "site", root)
        return packing.deliver(packed, out)


def _run_setup(
    root: Path,
    found: Target,
    arguments: list[str],
    variables: Mapping[str, str],
    store: cache.Cache,
) -> None:
    env = found.environment() | {builder.HOTFORGE_PYTHON: sys.executable, **variables}
    env["PATH"] += f":{Path(runner.find_ninja()).parent}"
    if project.has_own_cmake_build(root):
        submodules.require_checked_out(root)
        cmake.require_program(env["PATH"])
        env |= {builder.TORCH_RELEASE: found.torch.release, "MAX_JOBS": str(compiler.max_jobs())}
    elif empty := submodules.not_checked_out(root):  # setup.py may fetch them, or not need them.
        _log.warning("these submodules are not checked out: %s", ", ".join(empty))
    staging.remove_outdated(root)
    argv = [found.executable, target.script("run_setup.py"), *arguments]
    with progress.stage("build"), wrapper.installed(env, found, store) as env:
        finished = process.run(argv, cwd=root, env=env, log=store.new_log("npu-setup"))
    finished.check("the project's setup.py", "correct the first error, and build again")
    for line in finished.stderr.splitlines() + finished.stdout.splitlines():
        if line.startswith("warning: ") and not _MANIFEST_WARNING.match(line):
            _log.warning("%s", line.removeprefix("warning: "))


def _check_libraries_load(found: Target, packed: Path, site: Path, root: Path) -> None:
    with zipfile.ZipFile(packed) as archive:
        archive.extractall(site)
    libraries = sorted(map(str, site.rglob("*.so")))
    argv = [found.executable, target.script("load_libraries.py"), *libraries]
    env, folders = found.environment(), stubs.folders(root)
    if folders and (toolkit := cann.toolkit_lib()):
        folders = [toolkit]
    else:
        env |= stubs.complete([lib for each in folders for lib in each.glob("*.so")], site, found)
    env["LD_LIBRARY_PATH"] = ":".join(
        filter(None, [env.get("LD_LIBRARY_PATH"), *map(str, folders)])
    )
    finished = process.run(argv, cwd=site, env=env, timeout=600)
    lines = finished.check("loading the wheel's libraries").stdout.splitlines()
    errors = (json.loads(line).replace(f"{site}/", "") for line in lines if line[:1] == '"')
    for error in dict.fromkeys(errors):
        if "cannot open shared object file" not in error:
            fix = "add the source file or the library that defines what is missing to setup.py"
            raise CommandError(f"the wheel does not load, and was not delivered: {error}", fix)
        # A machine that builds for a device need not have the device's driver.
        _log.warning("part of the wheel could not be loaded on this machine: %s", error)
