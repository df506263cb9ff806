"""A distribution's name, tag and .dist-info files."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from hotforge.core import UsageError, settings
from hotforge.npu_build import guard, setup_metadata, target
from hotforge.npu_build.project import Project
from hotforge.npu_build.setup_metadata import COMPUTED
from hotforge.npu_build.switches import switch
from hotforge.probes.internal_api import numbers

_DEFAULT_VERSION = "0.1.0"
_STATE_IT = "set version under [project] in pyproject.toml"

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Distribution:
    stem: str
    """The name and the version, such as torch_npu-0.1.0."""
    tag: str
    files: dict[str, bytes]


def version(project: Project) -> str:
    """Return the version that the project states."""
    pyproject = settings.pyproject(project.root).get("project", {})
    in_setup = setup_metadata.read(project.root).get("version")
    for stated in (pyproject.get("version"), in_setup):
        if stated and stated is not COMPUTED:
            return str(stated)
    if (listing := project.root / "version.txt").is_file():
        return _listed_version(listing, project.target.torch.release)
    for name in ("version.py", "_version.py", "__init__.py"):
        if f"{project.package}/{name}" not in project.settings.get("generated", ()):
            stated = setup_metadata.constants(project.package_dir / name).get("__version__")
            if isinstance(stated, str):
                return stated
    if in_setup or "version" in pyproject.get("dynamic", ()):
        raise UsageError("the project computes its version, and hotforge cannot read it", _STATE_IT)
    _log.warning("the project states no version, so %s is used: %s", _DEFAULT_VERSION, _STATE_IT)
    return _DEFAULT_VERSION


def _listed_version(listing: Path, torch: str) -> str:
    """Of several versions, return the first one that is for this release of torch."""
    lines = listing.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    versions = [*filter(None, (line.partition("#")[0].strip() for line in lines))]
    if len(versions) == 1:
        return versions[0]
    for parts in (3, 2):
        for each in versions:
            if numbers(each)[:parts] == numbers(torch)[:parts]:
                return each
    raise UsageError(
        f"{listing} lists {', '.join(versions) or 'no version'}, and none is for torch {torch}",
        f"install one of those releases of torch, or {_STATE_IT}",
    )


def _project_table(project: Project) -> dict[str, Any]:
    """Return `[project]`, with what it leaves out taken from setup.py and setup.cfg."""
    stated = settings.pyproject(project.root).get("project", {})
    table = setup_metadata.read(project.root) | stated | {"version": version(project)}
    if computed := [key for key, value in table.items() if value is COMPUTED]:
        _log.warning(
            "setup.py computes these, so the wheel lacks them unless [project] states them: %s",
            ", ".join(computed),
        )
    table = {key: value for key, value in table.items() if key not in (*computed, "dynamic")}
    table["name"] = os.environ.get("TORCH_NPU_PACKAGE_NAME") or table.get("name", project.package)
    return table


def describe(project: Project) -> Distribution:
    target.require_extra("pyproject_metadata")
    import pyproject_metadata

    table = _project_table(project)
    try:
        parsed = pyproject_metadata.StandardMetadata.from_pyproject(
            {"project": table}, project.root
        )
    except (pyproject_metadata.ConfigurationError, ValueError) as error:
        fix = "correct [project] in pyproject.toml, setup.py, version.txt or TORCH_NPU_PACKAGE_NAME"
        raise UsageError(f"the project's metadata is not valid: {error}", fix) from None
    others = [each for each in parsed.dependencies if each.name.lower() != "torch"]
    parsed.dependencies = [Requirement(f"torch=={project.target.torch.release}"), *others]

    groups = {"console_scripts": parsed.scripts, "gui_scripts": parsed.gui_scripts}
    groups |= {name: dict(points) for name, points in parsed.entrypoints.items()}
    if switch("IMPORT_TORCHNPU"):
        autoload = f"{project.package}.{guard.MODULE}:autoload"
        groups.setdefault("torch.backends", {}).setdefault(project.package, autoload)
    entry_points = "".join(
        f"[{group}]\n" + "".join(f"{name} = {value}\n" for name, value in points.items())
        for group, points in groups.items()
        if points
    )
    tag = project.target.tag
    wheel = f"Wheel-Version: 1.0\nGenerator: hotforge\nRoot-Is-Purelib: false\nTag: {tag}\n"
    files = {"METADATA": bytes(parsed.as_rfc822()), "WHEEL": wheel.encode()}
    if entry_points:
        files["entry_points.txt"] = entry_points.encode()
    licences = parsed.license_files
    for path in setup_metadata.licence_files(project.root) if licences is None else licences:
        files[f"licenses/{path}"] = (project.root / path).read_bytes()
    return Distribution(f"{parsed.canonical_name.replace('-', '_')}-{parsed.version}", tag, files)
