"""Writes the artifact, the bundle and the reports to the output folder."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hotforge.core.credentials import without_credentials
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.artifacts.symbols import Functions
from hotforge.pgo.builders.project import Project
from hotforge.pgo.checks import own_tests
from hotforge.pgo.lines.profile import LineProfile
from hotforge.pgo.pipeline import untrained
from hotforge.pgo.pipeline.plain import Plain
from hotforge.pgo.pipeline.plan import Plan
from hotforge.pgo.pipeline.run import Outcome
from hotforge.pgo.pipeline.standings import Runner
from hotforge.pgo.profiles import bundle, functions, inspection
from hotforge.pgo.profiles.bundle import Bundle, CompilerName, HotUnit
from hotforge.pgo.python import venvs
from hotforge.pgo.remedies import REMEDIES
from hotforge.pgo.reports import hotspots, provenance, rendering
from hotforge.pgo.reports.annotating import Annotated
from hotforge.pgo.reports.hotspots import Hotspots
from hotforge.pgo.reports.result import BuildResult, Check, Gain, HotSource, Remedy
from hotforge.pgo.sources import snapshot
from hotforge.pgo.sources.location import Location
from hotforge.pgo.toolchains import processor
from hotforge.pgo.toolchains.base import Toolchain
from hotforge.pgo.toolchains.c_family import LENIENT, linker_defaults
from hotforge.pgo.toolchains.recipe import Recipe
from hotforge.pgo.wording import listed

_log = logging.getLogger(__name__)


def deliver(
    plan: Plan,
    project: Project,
    out: Path,
    location: Location,
    notes: Sequence[str],
    plain_out: Path | None,
    outcome: Outcome,
) -> BuildResult:
    """A build that is or may be slower gets the reports alone."""
    winner, plain, build = outcome.winner, outcome.plain, outcome.winner.build
    recipe, artifact = build.recipe, build.artifact
    if "tests" not in winner.findings:
        tests = own_tests.not_run(plan.workload.check, were_sought=bool(plan.test_timeout))
        winner = replace(winner, findings={**winner.findings, "tests": tests})
    is_withheld = winner.comparison is not None and not winner.comparison.is_deliverable
    artifact_path, bundle_path = out / artifact.path.name, out / f"{artifact.stem}{bundle.SUFFIX}"
    notes = [*notes, *outcome.notes, *_about_the_source(project, location, out, plain)]
    if is_withheld and (
        older := [str(p) for p in (artifact_path, bundle_path) if os.path.lexists(p)]
    ):
        notes.append(
            f"left from an earlier run, and not what this report is of: {', '.join(older)}"
        )
        _log.warning("%s", notes[-1])
    profile = build.profile_files()
    counts = inspection.count(profile, recipe.toolchain.profiles.llvm_profdata)
    result = BuildResult(
        artifact=None if is_withheld else artifact_path,
        profile=None if is_withheld else bundle_path,
        report=out / f"{artifact.stem}.report.html",
        summary=out / f"{artifact.stem}.report.md",
        system=project.system_name,
        compiler=str(recipe.toolchain.compiler),
        plain_compiler=str(_plain_compiler(plain)),
        flags=tuple(map(without_credentials, (*recipe.all_flags, *build.built.further_flags))),
        recipe=str(recipe),
        functions=build.functions,
        profiled_functions=build.profiled_functions,
        size=artifact.native_size(),
        plain_size=plain.build.artifact.native_size(),
        peak_memory=winner.peak_memory,
        plain_peak_memory=max((each.peak_memory for each in plain.reference.runs), default=None),
        build_seconds=build.built.seconds,
        plain_build_seconds=plain.build.built.seconds,
        comparison=winner.comparison,
        compared_on=plan.workload.compared_on if winner.comparison else None,
        candidates=tuple(outcome.candidates),
        checks=checks_of(winner),
        verified=winner.has_evidence,
        notes=tuple(map(without_credentials, notes)),
        remedies=remedies_of(recipe),
        gains=tuple(Gain(*each) for each in outcome.gains.items()),
        plain_hotspots=hotspots.of(plain.time_profile, artifact) if plain.time_profile else None,
        hotspots=hotspots.with_lines(outcome.time_profile, artifact, outcome.lines, recipe)
        if outcome.time_profile
        else None,
        sources=tuple(
            HotSource(_shown(project, each.path), *each[1:]) for each in recipe.hot.values()
        ),
        stale_share=build.stale_share,
        plain_artifact=plain_out and plain_out / plain.build.artifact.path.name,
        published=outcome.published,
        untrained=untrained.find(plain, counts.by_name),
    )
    out.mkdir(parents=True, exist_ok=True)
    if not is_withheld:  # Before the reports, which must never describe what is not there.
        artifact.save(artifact_path)
        saved = _bundle(plan, project, outcome, profile)
        if plan.bundle:  # What tells of the training stays as it was.
            kept = ["package", "source_digest", "source_date", "is_outdated", "binaries"]
            kept += ["profile", "units"] if plan.bundle.hot else []  # Older ones were converted.
            saved = replace(saved, **{name: getattr(plan.bundle, name) for name in kept})
        bundle.write(saved, bundle_path)
    if result.plain_artifact:
        result.plain_artifact.parent.mkdir(exist_ok=True)
        plain.build.artifact.save(result.plain_artifact)
    method = [
        *_method(plan, project, location),
        *_builds(result, recipe, build.built.further_flags),
    ]
    report = rendering.Report(artifact.title, result, method, counts, outcome.lines)
    rendering.write(result.report, report.html())
    rendering.write(result.summary, report.markdown())
    return result


def deliver_hotspots(found: Hotspots, lines: LineProfile, plain: Artifact, out: Path) -> Hotspots:
    out.mkdir(parents=True, exist_ok=True)
    report, samples = out / f"{plain.stem}.hotspots.html", out / f"{plain.stem}.cpuprofile"
    annotated = Annotated(lines)
    page = rendering.render(
        "hotspots.html.jinja", title=plain.title, hotspots=found, annotated=annotated
    )
    rendering.write(report, page)
    rendering.write(samples, annotated.cpuprofile())
    return replace(found, report=report, samples=samples)


def _about_the_source(project: Project, location: Location, out: Path, plain: Plain) -> list[str]:
    source, notes = project.source, []
    if left_out := source.original.left_out:
        notes.append(f"left out of the source, as caches and earlier builds: {listed(left_out)}")
        _log.info("%s", notes[-1])
    outputs = (
        name for run in plain.reference.runs for each in run.commands.values() for name in each
    )
    written = {os.path.realpath(plain.reference.workload.cwd / name) for name in outputs}
    edited = snapshot.edited_since(source, out) if location.folder else []
    paths = {name: os.path.realpath(source.original.folder / name) for name in edited}
    # A CI service keeps only a cache that lies in the checkout.
    cache = f"{os.path.realpath(plain.reference.store.root)}/"
    if edited := [
        n for n, path in paths.items() if path not in written and not path.startswith(cache)
    ]:
        notes.append(
            f"the source was edited during the run, and this build lacks that: {listed(edited)}"
        )
        _log.warning("%s", notes[-1])
    return notes


def remedies_of(recipe: Recipe) -> tuple[Remedy, ...]:
    found = [
        Remedy(option, REMEDIES[name].price(option)) for name, option in recipe.remedies.items()
    ]
    if recipe.cpu:
        found.append(Remedy(f"--cpu {recipe.cpu}", processor.price(recipe.cpu)))
    return tuple(found)


def checks_of(winner: Runner) -> tuple[Check, ...]:
    return tuple(
        Check(
            name=name,
            status="passed" if finding.is_verified else "unverified",
            detail=without_credentials(finding.detail),
        )
        for name, finding in winner.findings.items()
    )


def _method(plan: Plan, project: Project, location: Location) -> list[tuple[str, str]]:
    workload = plan.workload
    facts = [
        ("Source", str(location)),
        *(("Commit", each) for each in filter(None, [provenance.commit(project.source)])),
        ("Source digest", project.digest),
        (
            "Build system",
            project.command
            or " ".join([project.system_name, *map(without_credentials, project.options)]),
        ),
    ]
    if project.prefix:
        facts.append(("Prefix", project.prefix))
    for variable in ("CPPFLAGS", "CFLAGS", "CXXFLAGS", "LDFLAGS", "RUSTFLAGS"):
        facts += [(f"${variable}", each) for each in filter(None, [os.environ.get(variable)])]
    facts += [("Dependency", each.source.name) for each in project.dependencies]
    if workload.server:
        facts.append(("Server", workload.server.command))
    if project.python:
        facts.append(("Python", project.python.version))
    facts += [
        ("Trained on", each) for each in (["a profile bundle"] if plan.bundle else workload.train)
    ]
    facts += [("Counts", each) for each in (plan.counts.origins if plan.counts else ())]
    if target := plan.space.baseline.cross:
        facts += [("Target", target.triple), ("Runner", " ".join(target.runner) or "none")]
    if plan.compares:
        facts += [("Compared on", each) for each in workload.evaluate]
    return [(label, without_credentials(text)) for label, text in facts]


def _builds(
    result: BuildResult, recipe: Recipe, further_flags: Sequence[str]
) -> list[tuple[str, str]]:
    delivered = filter(None, (result.artifact, result.profile))
    return [
        ("Plain build", str(result.plain_compiler)),
        ("Optimised build", result.recipe),
        *provenance.recipe_in_full(recipe, further_flags, result.sources),
        *(("SHA-256", provenance.checksum(path)) for path in delivered),
        ("hotforge", provenance.version()),
    ]


def _bundle(plan: Plan, project: Project, outcome: Outcome, profile: dict[str, bytes]) -> Bundle:
    build = outcome.winner.build
    recipe = build.recipe
    return Bundle(
        package=build.artifact.title,
        source_digest=project.digest,
        source_date=project.source_date,
        compiler=_name(recipe.toolchain),
        plain_compiler=_plain_compiler(outcome.plain),
        machine=recipe.toolchain.machine,
        system=project.system_name,
        python_abi=project.python.abi if project.python else None,
        flags=tuple(map(without_credentials, recipe.flags)),
        withheld_flags=tuple(
            without_credentials(f) for f in recipe.flags if without_credentials(f) != f
        ),
        codegen_flags=recipe.codegen_flags,
        default_flags=_for_an_export(outcome),
        transforms=recipe.transforms,
        build_tools=tuple(venvs.pins(project.tools)) if project.tools else (),
        functions=build.functions,
        profile=profile,
        remedies=recipe.remedies,
        cpu=recipe.cpu,
        manylinux=project.toolchain.manylinux,
        toolchain_pins=project.toolchain.pins or recipe.toolchain.pins,
        hot=[HotUnit(name, *each) for name, each in recipe.hot.items()],
        units=_units(project, outcome),
        trained=outcome.plain.baseline.trained,
        binaries=_binaries_by_function(outcome, profile),
    )


def _plain_compiler(plain: Plain) -> CompilerName:
    hottest = max(plain.baseline.hot.sources.values(), key=lambda each: each.share, default=None)
    is_c = plain.space.baseline.language == "C"
    return hottest.preprocessed.compiler if hottest and is_c else _name(plain.space.baseline)


def _shown(project: Project, path: str) -> str:
    """A source's path from the project's folder, if it lies there."""
    return path.removeprefix(os.path.normpath(f"src/{project.source.subdirectory}") + "/")


def _for_an_export(outcome: Outcome) -> tuple[str, ...]:
    """The flags that every source may get. An export also links with the winner's compiler."""
    build = outcome.winner.build
    flags = [
        each
        for each in build.built.further_flags
        if not each.startswith(("-std=", "-fPI", "-W", "--sysroot"))
    ]
    if _plain_compiler(outcome.plain).family == build.recipe.toolchain.compiler.family:
        return ()
    return (*flags, *LENIENT, *linker_defaults(outcome.plain.space.baseline.compiler.cc))


def _units(project: Project, outcome: Outcome) -> list[tuple[str, str, str]]:
    """What `pgo.export` needs to lead gcc to its counter files."""
    recorded = outcome.plain.build.built.assembly.recorded
    assert recorded.folder
    apart = f"src/{recorded.folder.name}/" if project.system.builds_apart else ""
    units = (recorded.record.by_name[name] for name in outcome.plain.baseline.hot.sources)
    return sorted(
        (each.name, _shown(project, each.path.removeprefix(apart)), each.source.path)
        for each in units
        if _shown(project, each.path) != each.path
    )


def _binaries_by_function(outcome: Outcome, profile: dict[str, bytes]) -> dict[str, str]:
    plain = outcome.plain.build.linked
    tool = outcome.winner.build.recipe.toolchain.profiles.llvm_profdata
    nameless = {f.name for f in functions.read(profile, tool) if f.count and not f.file}
    if len(plain.native) == 1 or not nameless:
        return {name: os.path.basename(plain.native[0]) for name in nameless}
    return {
        name: os.path.basename(binary)
        for binary in plain.native
        for name in Functions(plain.unstripped(binary)).defined() & nameless
    }


def _name(toolchain: Toolchain) -> CompilerName:
    return CompilerName(toolchain.compiler.family, toolchain.compiler.version)
