"""Writes the artifact, the bundle and the reports to the output folder."""

import logging
import os
import platform
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from hotforge.core import files
from hotforge.core.credentials import without_credentials
from hotforge.pgo.artifacts.symbols import Functions
from hotforge.pgo.builders.project import Project
from hotforge.pgo.pipeline import hotspots
from hotforge.pgo.pipeline.plan import Plan
from hotforge.pgo.pipeline.reports import rendering
from hotforge.pgo.pipeline.result import BuildResult, Check, Gain, Remedy
from hotforge.pgo.pipeline.run import Outcome
from hotforge.pgo.profiles import bundle, functions, inspection
from hotforge.pgo.profiles.bundle import Bundle, CompilerName
from hotforge.pgo.python import venvs
from hotforge.pgo.remedies import relinking
from hotforge.pgo.sources.location import Location
from hotforge.pgo.toolchains.base import Toolchain

_log = logging.getLogger(__name__)


def deliver(
    plan: Plan,
    project: Project,
    outcome: Outcome,
    out: Path,
    location: Location,
    notes: Sequence[str],
    plain_out: Path | None,
) -> BuildResult:
    """A slower build gets the reports alone."""
    build, recipe, artifact = outcome.build, outcome.recipe, outcome.build.artifact
    is_slower = outcome.comparison is not None and outcome.comparison.verdict == "slower"
    artifact_path, bundle_path = out / artifact.path.name, out / f"{artifact.stem}{bundle.SUFFIX}"
    notes = [*notes, *outcome.notes]
    if is_slower and (
        older := [str(p) for p in (artifact_path, bundle_path) if os.path.lexists(p)]
    ):
        notes.append(
            f"left from an earlier run, and not what this report is of: {', '.join(older)}"
        )
        _log.warning("%s", notes[-1])
    result = BuildResult(
        artifact=None if is_slower else artifact_path,
        profile=None if is_slower else bundle_path,
        report=out / f"{artifact.stem}.report.html",
        summary=out / f"{artifact.stem}.report.md",
        system=project.system_name,
        compiler=str(recipe.toolchain.compiler),
        plain_compiler=str(plan.space.baseline.compiler),
        flags=recipe.all_flags,
        recipe=str(recipe),
        functions=build.functions,
        profiled_functions=build.profiled_functions,
        size=artifact.native_size(),
        plain_size=outcome.plain.artifact.native_size(),
        peak_memory=outcome.peak_memory,
        plain_peak_memory=outcome.plain_peak_memory,
        build_seconds=build.seconds,
        plain_build_seconds=outcome.plain.seconds,
        comparison=outcome.comparison,
        compared_on=plan.workload.compared_on if outcome.comparison else None,
        candidates=tuple(outcome.candidates),
        checks=checks_of(outcome),
        notes=tuple(map(without_credentials, notes)),
        remedies=remedies_of(outcome),
        gains=tuple(Gain(*each) for each in outcome.gains.items()),
        plain_hotspots=hotspots.of(outcome.time_before, artifact) if outcome.time_before else None,
        hotspots=hotspots.of(outcome.time_after, artifact) if outcome.time_after else None,
        stale_share=build.stale_share,
        plain_artifact=plain_out and plain_out / outcome.plain.artifact.path.name,
    )
    out.mkdir(parents=True, exist_ok=True)
    profile = build.profile_files()
    if not is_slower:  # Before the reports, which must never describe what is not there.
        artifact.save(artifact_path)
        saved = plan.bundle or _bundle(plan, project, outcome, profile)
        bundle.write(replace(saved, units=saved.units or _units(project, outcome)), bundle_path)
    if result.plain_artifact:
        result.plain_artifact.parent.mkdir(exist_ok=True)
        outcome.plain.artifact.save(result.plain_artifact)
    counts = inspection.count(profile, recipe.toolchain.profdata_tool)
    report = rendering.Report(artifact.title, result, _method(plan, project, location), counts)
    for path, text in ((result.report, report.html()), (result.summary, report.markdown())):
        with files.replacing(path) as partial:
            partial.write_text(without_credentials(text), encoding="utf-8", errors="replace")
    return result


def remedies_of(outcome: Outcome) -> tuple[Remedy, ...]:
    return tuple(Remedy(*each) for each in relinking.prices(outcome.recipe.remedies).items())


def checks_of(outcome: Outcome) -> tuple[Check, ...]:
    return tuple(
        Check(
            name=name,
            status="passed" if finding.is_verified else "unverified",
            detail=without_credentials(finding.detail),
        )
        for name, finding in outcome.findings.items()
    )


def _method(plan: Plan, project: Project, location: Location) -> list[tuple[str, str]]:
    workload = plan.workload
    facts = [
        ("Source", str(location)),
        ("Build system", project.command or " ".join([project.system_name, *project.options])),
    ]
    facts += [("Dependency", each.source.name) for each in project.dependencies]
    if workload.server:
        facts.append(("Server", workload.server.command))
    if project.python:
        facts.append(("Python", project.python.version))
    facts += [
        ("Trained on", each) for each in (["a profile bundle"] if plan.bundle else workload.train)
    ]
    if plan.compares:
        facts += [("Compared on", each) for each in workload.evaluate]
    return facts


def _bundle(plan: Plan, project: Project, outcome: Outcome, profile: dict[str, bytes]) -> Bundle:
    recipe = outcome.recipe
    return Bundle(
        package=outcome.build.artifact.title,
        source_digest=project.digest,
        source_date=project.source_date,
        compiler=_name(recipe.toolchain),
        plain_compiler=_name(plan.space.baseline),
        machine=platform.machine(),
        system=project.system_name,
        python_abi=project.python.abi if project.python else None,
        flags=recipe.flags,
        codegen_flags=recipe.codegen_flags,
        default_flags=recipe.toolchain.default_flags,
        context_sensitive=recipe.context_sensitive,
        transforms=recipe.transforms,
        build_tools=tuple(venvs.pins(project.tools)) if project.tools else (),
        functions=outcome.build.functions,
        profile=profile,
        remedies=asdict(recipe.remedies),
        binaries=_binaries_by_function(outcome, profile),
    )


def _units(project: Project, outcome: Outcome) -> list[tuple[str, str, str]]:
    """What `pgo.export` needs to lead gcc to its counter files."""
    own = os.path.normpath(f"src/{project.source.subdirectory}") + "/"
    return sorted(
        (
            f"{each.name}-{Path(source).stem}" if len(each.sources) > 1 else each.name,
            path.removeprefix(own if path.startswith(own) else "build/"),
            source,
        )
        for each in outcome.build.compilations
        for source, path in zip(each.sources, each.paths, strict=False)  # rustc gives no paths.
        if each.name and path.startswith((own, "build/"))
    )


def _binaries_by_function(outcome: Outcome, profile: dict[str, bytes]) -> dict[str, str]:
    plain, tool = outcome.plain.artifact, outcome.recipe.toolchain.profdata_tool
    nameless = {f.name for f in functions.read(profile, tool) if f.count and not f.file}
    if len(plain.native) == 1 or not nameless:
        return {name: os.path.basename(plain.native[0]) for name in nameless}
    return {
        name: os.path.basename(binary)
        for binary in plain.native
        for name in Functions(plain.unstripped(binary) or plain.content(binary)).defined()
        & nameless
    }


def _name(toolchain: Toolchain) -> CompilerName:
    return CompilerName(toolchain.compiler.family, toolchain.compiler.version)
