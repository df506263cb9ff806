"""A distribution's name, tag and .dist-info files."""

import os
import re
import sys
import sysconfig
from dataclasses import dataclass

from hotforge.core import UsageError, settings
from hotforge.npu_build import guard, installed
from hotforge.npu_build.project import Project, switch


@dataclass(frozen=True)
class Distribution:
    stem: str
    """Such as torch_npu-0.1.0."""
    tag: str
    files: dict[str, bytes]


def describe(project: Project) -> Distribution:
    installed.require_extra("pyproject_metadata")
    import pyproject_metadata
    from packaging.requirements import Requirement

    table = dict(settings.pyproject(project.root).get("project", {}))
    table["name"] = os.environ.get("TORCH_NPU_PACKAGE_NAME") or table.get("name", project.package)
    if "version" not in table:
        path = project.root / "version.txt"
        table["version"] = (
            path.read_text(encoding="utf-8-sig").strip() if path.exists() else "0.1.0"
        )
    table.pop("dynamic", None)
    try:
        parsed = pyproject_metadata.StandardMetadata.from_pyproject(
            {"project": table}, project.root
        )
    except (pyproject_metadata.ConfigurationError, ValueError) as error:
        fix = "correct [project] in pyproject.toml, version.txt or TORCH_NPU_PACKAGE_NAME"
        raise UsageError(f"the project's metadata is not valid: {error}", fix) from None
    others = [each for each in parsed.dependencies if each.name.lower() != "torch"]
    parsed.dependencies = [Requirement(f"torch=={installed.torch().release}"), *others]

    groups = {"console_scripts": parsed.scripts, "gui_scripts": parsed.gui_scripts}
    groups |= {name: dict(points) for name, points in parsed.entrypoints.items()}
    if switch("IMPORT_TORCHNPU"):
        target = f"{project.package}.{guard.MODULE}:autoload"
        groups.setdefault("torch.backends", {}).setdefault(project.package, target)
    entry_points = "".join(
        f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in points.items())
        for group, points in groups.items()
        if points
    )
    python = "cp{}{}".format(*sys.version_info)
    tag = f"{python}-{python}{sys.abiflags}-{re.sub(r'[-.]', '_', sysconfig.get_platform())}"
    wheel = f"Wheel-Version: 1.0\nGenerator: hotforge\nRoot-Is-Purelib: false\nTag: {tag}\n"
    files = {"METADATA": bytes(parsed.as_rfc822()), "WHEEL": wheel.encode()}
    files |= {"entry_points.txt": entry_points.encode()} if entry_points else {}
    for path in parsed.license_files or ():
        files[f"licenses/{path}"] = (project.root / path).read_bytes()
    return Distribution(f"{parsed.canonical_name.replace('-', '_')}-{parsed.version}", tag, files)
