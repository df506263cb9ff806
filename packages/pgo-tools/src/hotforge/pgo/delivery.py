"""Writes the artifact, the bundle and the reports to the output folder."""

import platform
import shutil
from collections.abc import Sequence

from hotforge.core import files
from hotforge.pgo import artifacts, bundle, install_trees, venvs
from hotforge.pgo.building import Built, Project
from hotforge.pgo.comparison import Comparison
from hotforge.pgo.reports import html, markdown
from hotforge.pgo.result import BuildResult, Candidate
from hotforge.pgo.stages import Optimised
from hotforge.pgo.wheels import Wheel


def deliver(
    project: Project,
    plain: Built | None,
    build: Optimised,
    comparison: Comparison | None,
    candidates: Sequence[Candidate],
) -> BuildResult:
    """A slower build gets the reports alone."""
    plan, artifact = project.plan, build.artifact
    slower = comparison is not None and comparison.verdict == "slower"
    result = BuildResult(
        artifact=None if slower else plan.out / artifact.path.name,
        profile=None if slower else plan.out / f"{artifact.stem}{bundle.SUFFIX}",
        report=plan.out / f"{artifact.stem}.report.html",
        summary=plan.out / f"{artifact.stem}.report.md",
        system=plan.system,
        compiler=str(plan.recipe.toolchain.compiler),
        flags=(*plan.recipe.flags, *plan.recipe.late_flags),
        recipe=str(plan.recipe),
        functions=max(build.profile.functions, build.profiled_functions),
        profiled_functions=build.profiled_functions,
        size=artifacts.native_size(artifact),
        plain_size=artifacts.native_size(plain.artifact) if plain else None,
        build_seconds=build.seconds,
        plain_build_seconds=plain.seconds if plain else None,
        comparison=comparison,
        compared_on=plan.compared_on,
        candidates=tuple(candidates),
        notes=tuple(build.notes),
    )
    plan.out.mkdir(parents=True, exist_ok=True)
    profile = build.profile_files()
    for path, text in (
        (result.report, html.render(artifact.title, plan, result, profile)),
        (result.summary, markdown.render(artifact.title, plan, result)),
    ):
        with files.replacing(path) as partial:
            partial.write_text(text, encoding="utf-8", errors="replace")
    if result.profile and result.artifact:
        bundle.write(plan.bundle or _bundle(project, build, profile), result.profile)
        if isinstance(artifact, Wheel):
            with files.replacing(result.artifact) as partial:
                shutil.copyfile(artifact.path, partial)
        else:
            install_trees.put(artifact, result.artifact)
    return result


def _bundle(project: Project, build: Optimised, profile: dict[str, bytes]) -> bundle.Bundle:
    plan, recipe = project.plan, project.plan.recipe
    return bundle.Bundle(
        package=build.artifact.title,
        source_digest=project.source.digest,
        compiler_family=recipe.toolchain.compiler.family,
        compiler_version=recipe.toolchain.compiler.version,
        machine=platform.machine(),
        system=plan.system,
        python_abi=plan.python.abi if project.tools else None,
        flags=recipe.flags,
        late_flags=recipe.late_flags,
        context_sensitive=recipe.context_sensitive,
        bolt=recipe.bolt,
        build_tools=tuple(venvs.pins(project.tools)) if project.tools else (),
        functions=build.profile.functions,
        profile=profile,
    )
