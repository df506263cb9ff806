"""Writes the wheel, the bundle and the report to the output folder."""

import platform
import shutil
from collections.abc import Sequence

from hotforge.core import files
from hotforge.pgo import bundle, report, venvs
from hotforge.pgo.comparison import Comparison
from hotforge.pgo.pep517 import Project
from hotforge.pgo.result import BuildResult
from hotforge.pgo.stages import Optimised


def deliver(
    project: Project, build: Optimised, comparison: Comparison | None, notes: Sequence[str]
) -> BuildResult:
    """A slower build gets the report alone."""
    plan, wheel = project.plan, build.wheel.path
    slower = comparison is not None and comparison.verdict == "slower"
    result = BuildResult(
        artifact=None if slower else plan.out / wheel.name,
        profile=None if slower else plan.out / f"{wheel.stem}{bundle.SUFFIX}",
        report=plan.out / f"{wheel.stem}.report.md",
        compiler=str(plan.toolchain.compiler),
        flags=plan.flags,
        functions=max(build.profile.functions, build.profiled_functions),
        profiled_functions=build.profiled_functions,
        comparison=comparison,
        compared_on=plan.compared_on,
        notes=tuple(notes),
    )
    plan.out.mkdir(parents=True, exist_ok=True)
    with files.replacing(result.report) as partial:
        text = report.render(wheel.name, plan, result)
        partial.write_text(text, encoding="utf-8", errors="replace")
    if result.profile and result.artifact:
        bundle.write(plan.bundle or _bundle(project, build), result.profile)
        with files.replacing(result.artifact) as partial:
            shutil.copyfile(wheel, partial)
    return result


def _bundle(project: Project, build: Optimised) -> bundle.Bundle:
    compiler = project.plan.toolchain.compiler
    return bundle.Bundle(
        package=f"{build.wheel.name} {build.wheel.version}",
        source_digest=project.source.digest,
        compiler_family=compiler.family,
        compiler_version=compiler.version,
        machine=platform.machine(),
        python_abi=project.plan.python.abi,
        flags=project.plan.flags,
        build_tools=tuple(venvs.pins(project.tools)),
        functions=build.profile.functions,
        profile={path.name: path.read_bytes() for path in build.profile.folder.iterdir()},
    )
