"""The plain build with its run and its time profile, and what they mean for the candidates."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hotforge.core import HotforgeError, progress
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.builders import stand_ins
from hotforge.pgo.checks.base import Reference, listed
from hotforge.pgo.pipeline import building, earlier
from hotforge.pgo.pipeline.plan import Plan, Work
from hotforge.pgo.pipeline.space import Point
from hotforge.pgo.pipeline.stages import Baseline, Build
from hotforge.pgo.remedies import REMEDIES
from hotforge.pgo.remedies.base import MIN_SHARE
from hotforge.pgo.remedies.programs import Programs
from hotforge.pgo.reports import hotspots
from hotforge.pgo.sources import listing
from hotforge.pgo.toolchains.base import usual_level
from hotforge.pgo.workloads import time_profile
from hotforge.pgo.workloads.time_profile import TimeProfile

_MIN_SECONDS = 0.02
"""A shorter training is mostly the start of a process, and has too few samples for a remedy."""
_MIN_GAIN = 1.03
_LOOSE_ARITHMETIC = re.compile(
    r"-Ofast|-f(fast|associative|reciprocal|unsafe)-math|-ffp-contract=fast|-mfma|-mavx512"
    r"|-march=(?!(x86-64(-v2)?|nocona|core2|nehalem|westmere|sandybridge|ivybridge)$)"
)
"""Flags that let each compiler fuse or reorder floating-point operations in its own way."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Plain:
    baseline: Baseline
    reference: Reference
    time_profile: TimeProfile | None
    defaults: list[Point]
    """A candidate for each compiler that can build this project."""
    first_wave: list[Point]
    """The defaults, or in their place the last run's winner."""
    remedies: dict[str, str]
    """The remedies to try, each with its option."""
    notes: list[str]
    """What the user should know of the project, and why a compiler or a remedy is not tried."""
    is_silent: bool
    """Whether nothing could show a wrong result: no output, no tests and no --check."""

    @property
    def build(self) -> Build:
        return self.baseline.build


def build_and_run(work: Work) -> Plain:
    """A mistake in the project or in the user's commands shows here, and ends the run."""
    plan, build = work.plan, building.build_plain(work)
    artifact, profile = build.artifact, None
    reference = Reference(
        artifact,
        plan.space.baseline,
        build.inputs,
        plan.workload,
        plan.method,
        work.store,
        build.compiled,
    )
    trained = set(artifact.native)
    if plan.workload.evaluate:
        with progress.stage("plain run"):
            reference.runs.append(reference.observe(artifact, "plain"))
        trained &= artifact.with_copies(reference.runs[0].trained)
    if plan.workload.evaluate and plan.is_timeable:
        profile = take_time_profile(work, artifact)
        for sentence in hotspots.advice(profile, artifact):
            _log.info("%s", sentence)
        if plan.method.reads_output:
            _log.info("Those shares are of the whole training, and --metric may time only a part.")
    if plan.bundle and (plan.bundle.trained is not None or not plan.workload.train):
        trained = _renamed(plan.bundle.trained or artifact.native, artifact.native)
    if artifact.native and not trained and not artifact.static_libraries():
        raise HotforgeError(
            "training never entered the native code: it did not load hotforge's build of "
            + listed(artifact.native),
            artifact.how_to_run,
        )
    has_threads = all(run.usage.has_threads or not run.saw_files for run in reference.runs)
    has_tests = bool(plan.workload.check or (plan.test_timeout and build.compiled.suite))
    reused = _stand_ins(work, build, trained.union(*(run.trained for run in reference.runs)))
    baseline = Baseline(build, tuple(sorted(trained)), has_threads, reused, has_tests)
    programs = Programs(artifact, work.target.source_folders)
    # Commands that run only a program's copy in the build folder cannot check a remedy for it.
    copied = trained - reference.runs[0].trained if plan.workload.train else set()
    remedies, notes = _remedies(plan, programs, programs.among(sorted(trained - copied)), profile)
    prints_nothing = reference.runs[0].is_silent if reference.runs else bool(plan.counts)
    is_silent = prints_nothing and not has_tests
    defaults, about_compilers = default_points(plan, build, profile)
    if _has_little_to_gain(plan, profile, artifact) and len(defaults) > 1:
        defaults = defaults[:1]
        about_compilers.append("no other compiler is tried, since no build could gain 3%")
    last = earlier.winner(work)
    if last and (is_silent or last.toolchain not in (each.toolchain for each in defaults)):
        last = None
    if last and ([last] != defaults or remedies):
        about_compilers.append(f"the last run's recipe is kept ({last}): --race tries all again")
    if is_silent and not plan.space.only:
        defaults, remedies = [plan.space.most_cautious], {}
        notes = ["with no output and no tests to compare, only the profile is used"]
    if plan.counts and (unchecked := set(artifact.native) - trained):
        notes.append(f"left as in the plain build, since no command runs them: {listed(unchecked)}")
    return Plain(
        baseline=baseline,
        reference=reference,
        time_profile=profile,
        defaults=defaults,
        first_wave=[last] if last else defaults,
        remedies={} if last else remedies,
        notes=[*_about_the_project(plan, build), *about_compilers, *notes],
        is_silent=is_silent,
    )


def take_time_profile(work: Work, artifact: Artifact) -> TimeProfile:
    profile = time_profile.take(work.plan.workload, artifact, work.store)
    return hotspots.for_metric(profile, work.plan.method.metric)


def _stand_ins(work: Work, build: Build, trained: set[str]) -> stand_ins.StandIns:
    if work.target.keeps_build_folder:  # The user's commands may use anything in it.
        return stand_ins.StandIns()
    found = stand_ins.choose(build.compiled, trained)
    # Counts from elsewhere may be of programs that no command runs here.
    return replace(found, compilations=()) if work.plan.bundle or work.plan.counts else found


def _has_little_to_gain(plan: Plan, profile: TimeProfile | None, artifact: Artifact) -> bool:
    """A printed metric may time only a part of the work, of which the profile tells nothing."""
    if not profile or plan.search_seconds or plan.method.reads_output:
        return False
    return (
        profile.seconds >= _MIN_SECONDS
        and 1 <= (hotspots.max_speedup(profile, artifact) or 0) < _MIN_GAIN
    )


def _renamed(trained: Sequence[str], native: Sequence[str]) -> set[str]:
    """The binaries that a bundle names, which a later release may give other version numbers."""

    def without_version(name: str) -> str:
        return re.sub(r"\.so(\.\d+)*$|-[0-9a-f]{8}(?=\.so)", "", name)

    return {name for name in native if without_version(name) in map(without_version, trained)}


def _about_the_project(plan: Plan, build: Build) -> list[str]:
    compilations, notes = build.compiled.compilations, list(build.compiled.notes)
    if usual_level(compilations) == "-O0":
        notes.insert(
            0,
            f"the project gives {plan.space.baseline.compiler} no -O flag, or -O0, so the plain "
            "build is not optimised: -O2 in its own flags would gain more than any profile",
        )
    if summing := {path for each in compilations if each.has_simd_reduction for path in each.paths}:
        notes.append(
            f"compiled as in the plain build, for the order of `omp simd` sums: {listed(summing)}"
        )
    return notes


def default_points(
    plan: Plan, build: Build, profile: TimeProfile | None
) -> tuple[list[Point], list[str]]:
    """The first candidates, and why any compiler is left out."""
    toolchains, compilations, notes = plan.space.toolchains, build.compiled.compilations, []
    if any(
        Path(source).suffix in listing.FORTRAN for each in compilations for source in each.sources
    ):
        toolchains = [each for each in toolchains if each.compiler.fc] or toolchains
    loose = {
        flag for each in compilations for flag in each.semantics if _LOOSE_ARITHMETIC.match(flag)
    }
    loose |= {"`omp simd`" for each in compilations if each.has_simd_reduction}
    if loose and len(toolchains) > 1 and plan.space.baseline in toolchains:
        toolchains = [plan.space.baseline]
        notes.append(
            f"no other compiler is tried, since with {listed(loose)} it would round differently"
        )
    is_c = all(source.endswith(".c") for each in compilations for source in each.sources)
    if not plan.search_seconds:
        # C++ and Fortran from a newer gcc would need that gcc's libraries.
        ordered = toolchains if is_c else toolchains[::-1]
        last = {each.compiler.family: each for each in ordered}
        toolchains = [last[name] for name in dict.fromkeys(t.compiler.family for t in toolchains)]
    points = [Point(each) for each in toolchains]
    if is_c:
        points = [
            plan.space.with_options(each, _for_c(plan, each, build, profile)) for each in points
        ]
    return points + [plan.space.first_change(each) for each in points if plan.search_seconds], notes


def _for_c(plan: Plan, point: Point, build: Build, profile: TimeProfile | None) -> dict[str, str]:
    """The knobs that the plain build points to. A bundle's are set already."""
    options = {}
    # Another compiler's frames often fail the check, and C loses little by smaller ones.
    if point.toolchain.compiler.family != plan.space.baseline.compiler.family:
        options["stack frames"] = "small"
    # A lower level on any file may be there for a reason, such as to avoid a compiler's fault.
    levels = {each.level for each in build.compiled.compilations}
    if point.toolchain.gains_from_o3 and levels - {"-O3"} == {"-O2"} and not plan.space.only:
        options["level"] = "-O3"
    is_sampled = profile and profile.seconds >= _MIN_SECONDS and not plan.space.only
    if profile and is_sampled and hotspots.strcmp_share(profile) >= MIN_SHARE:
        options["strcmp"] = "inline"
    return options


def _remedies(
    plan: Plan, programs: Programs, names: list[str], profile: TimeProfile | None
) -> tuple[dict[str, str], list[str]]:
    """The optional remedies that are called for and safe, and why others are ruled out.

    A search tries all that are safe. Raises if a flag forces one that no program can have.
    """

    def refusals(name: str, option: str) -> list[str]:
        reasons = ((each, REMEDIES[name].obstacle(programs, each, option)) for each in names)
        return [REMEDIES[name].refusal(each, option, why) for each, why in reasons if why]

    for name, option in plan.space.forced_remedies.items():
        if len(refused := refusals(name, option)) == len(names):
            cause = "; ".join(refused) or f'"{option}" is for programs, and training runs none'
            raise HotforgeError(cause, f"give {REMEDIES[name].off_flag}")
    wanted, notes = {}, []
    for name, option in plan.space.optional_remedies.items():
        if not profile or profile.seconds < _MIN_SECONDS:
            break
        if plan.search_seconds or REMEDIES[name].is_called_for(programs, profile):
            if len(refused := refusals(name, option)) < len(names):
                wanted[name] = option
            else:
                notes += refused
    return wanted, notes
