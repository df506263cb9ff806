"""The plain build with its run and its time profile, and what they mean for the candidates."""

import logging
from dataclasses import dataclass
from pathlib import Path

from hotforge.core import HotforgeError, progress
from hotforge.pgo.pipeline import building, hotspots
from hotforge.pgo.pipeline.checks.base import Reference
from hotforge.pgo.pipeline.plan import Plan, Work
from hotforge.pgo.pipeline.space import Point
from hotforge.pgo.pipeline.stages import Baseline, Build
from hotforge.pgo.remedies import REMEDIES
from hotforge.pgo.remedies.programs import Programs
from hotforge.pgo.sources import listing
from hotforge.pgo.workloads import time_profile
from hotforge.pgo.workloads.time_profile import TimeProfile

_MIN_SECONDS = 0.02
"""A shorter training is mostly the start of a process, and has too few samples for a remedy."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Plain:
    baseline: Baseline
    reference: Reference
    time_profile: TimeProfile | None
    defaults: list[Point]
    """The first candidates: each compiler that can build this project."""
    remedies: dict[str, str]
    """The remedies to try, each with its option."""
    notes: list[str]
    """Why a compiler or a remedy is not tried."""

    @property
    def build(self) -> Build:
        return self.baseline.build


def build_and_run(work: Work) -> Plain:
    """A mistake in the project or in the user's commands shows here, and ends the run."""
    plan, build = work.plan, building.build_plain(work)
    artifact, profile = build.artifact, None
    reference = Reference(
        artifact, plan.space.baseline, build.inputs, plan.workload, plan.method, work.store
    )
    trained = set(artifact.native)
    if plan.workload.evaluate:
        with progress.stage("plain run"):
            reference.runs.append(reference.observe(artifact, "plain"))
        trained &= reference.runs[0].trained
        profile = time_profile.take(plan.workload, artifact, work.store)
        for sentence in hotspots.advice(profile, artifact):
            _log.info("%s", sentence)
        if plan.method.reads_output:
            _log.info("Those shares are of the whole training, and --metric may time only a part.")
    if plan.bundle and plan.bundle.trained is not None:
        trained = set(plan.bundle.trained)
    baseline = Baseline(build, tuple(sorted(trained)))
    programs = Programs(artifact, work.target.source_folders)
    remedies, notes = _remedies(plan, programs, programs.among(baseline.trained), profile)
    return Plain(
        baseline=baseline,
        reference=reference,
        time_profile=profile,
        defaults=_defaults(plan, build),
        remedies=remedies,
        notes=notes,
    )


def _defaults(plan: Plan, build: Build) -> list[Point]:
    toolchains = plan.space.toolchains
    sources = (Path(source) for each in build.compiled.compilations for source in each.sources)
    if any(source.suffix in listing.FORTRAN for source in sources):
        toolchains = [each for each in toolchains if each.compiler.fc] or toolchains
    points = [Point(each) for each in toolchains]
    return points + [plan.space.first_change(each) for each in points if plan.search_seconds]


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
