"""`pgo.build` from top to bottom: plan, fetch the source, optimise for each Python, deliver."""

import logging
import os
from dataclasses import dataclass, replace

from hotforge import probes
from hotforge.core import HotforgeError, UsageError, cache, files, progress
from hotforge.core.credentials import without_credentials
from hotforge.core.errors import require_linux
from hotforge.core.settings import convert, count
from hotforge.jobtree import JobsFailed
from hotforge.jobtree.internal_api import Engine
from hotforge.pgo.artifacts import wheel
from hotforge.pgo.builders.project import Project
from hotforge.pgo.builders.system import System
from hotforge.pgo.monitor.reuse import RunCache, code_version
from hotforge.pgo.pipeline import delivery, planning, run
from hotforge.pgo.pipeline.plan import Plan
from hotforge.pgo.pipeline.planning import Planned
from hotforge.pgo.pipeline.result import BuildResult, SlowerError
from hotforge.pgo.pipeline.run import Outcome
from hotforge.pgo.profiles.bundle import RETRAIN
from hotforge.pgo.settings import BuildSettings
from hotforge.pgo.sources import fetching, snapshot
from hotforge.pgo.sources import location as locations
from hotforge.pgo.sources.location import Location
from hotforge.pgo.sources.snapshot import Source
from hotforge.pgo.toolchains import runtime

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Description:
    """What `--dry-run` prints."""

    facts: dict[str, str]
    stages: dict[str, str]
    notes: list[str]


def build(
    settings: BuildSettings, engine: Engine | None = None, *, for_front_end: bool = False
) -> BuildResult:
    """A PEP 517 front end brings the build requirements, and gets a verdict only with `eval`."""
    location, planned = _plan_early(settings)
    first = planned.plans[0]
    with (
        cache.opened() as shared,
        shared.for_run(cache.key(repr(settings), os.getcwd())) as store,
        fetching.fetched(
            location, first.workload.packages.python, store, fresh=first.fresh
        ) as root,
    ):
        with store.heavy_work(), progress.stage("source"):
            source = snapshot.take(root, location, store.run_folder("source"), store, planned.out)
        if not location.folder:
            planned = planning.make(settings, location, source.folder, first.bundle)
        plans = planned.plans
        if for_front_end and not settings.eval and not settings.tune:
            plans = [replace(plan, wants_verdict=False) for plan in plans]
        notes = [*planned.notes, *_notes_on_comparison(plans[0])]
        for note in notes:
            _log.warning("%s", note)
        assert planned.system
        results: list[BuildResult] = []
        for plan in plans:
            python = plan.workload.packages.python
            made = (each.artifact for each in results if each.artifact)
            if serving := next((path for path in made if wheel.serves(path, python)), None):
                _log.info("%s serves Python %s too", serving.name, python.version)
                continue
            _require_same_source(plan, source, location)
            project = _project(settings, planned.system, source, plan, store, for_front_end)
            outcome = _optimise(plan, project, store, engine)
            results.append(delivery.deliver(plan, project, outcome, planned.out, location, notes))
            if results[-1].verdict == "slower":
                raise SlowerError(replace(results[-1], others=tuple(results[:-1])))
    return replace(results[0], others=tuple(results[1:]))


def describe(settings: BuildSettings) -> Description:
    """The plan, as far as it is known without fetching or building anything."""
    location, planned = _plan_early(settings)
    plan, notes = planned.plans[0], planned.notes
    pythons = [each.workload.packages.python for each in planned.plans]
    compilers = [each.compiler for each in plan.space.toolchains]
    facts = {
        "source": str(location),
        "system": planned.system.name if planned.system else "detected when the source is fetched",
        "python": ", ".join(f"{each.version} ({each.executable})" for each in pythons),
        "compiler": ", ".join(f"{each} ({each.cc})" for each in compilers),
        "out": str(planned.out),
    }
    if not location.folder and not settings.compiler and not plan.bundle:
        notes.append("if the source turns out to be Rust, rustc takes these compilers' place")
    stages = {name: without_credentials(what) for name, what in run.describe(plan).items()}
    return Description(facts, stages, [*notes, *_notes_on_comparison(plan)])


def _plan_early(settings: BuildSettings) -> tuple[Location, Planned]:
    require_linux()
    location = locations.parse(settings.source)
    bundle = planning.read_bundle(settings.profile) if settings.profile else None
    return location, planning.make(settings, location, location.folder, bundle)


def _notes_on_comparison(plan: Plan) -> list[str]:
    if not plan.workload.evaluate:
        return ["no --eval: the build is neither run nor timed beside a plain one"]
    if plan.compares and plan.workload.compared_on == "train":
        cause = "--eval is a training command" if plan.workload.held_out else "no --eval"
        return [f"{cause}: comparing on the training command, which flatters the result"]
    return []


def _require_same_source(plan: Plan, source: Source, location: Location) -> None:
    if plan.bundle and plan.bundle.source_digest != source.digest:
        raise UsageError(
            f"the profile was made from other source ({plan.bundle.package}): "
            f"the native code or the build files of the {location} differ",
            f"give the source that it was made from, {RETRAIN}",
        )


def _project(
    settings: BuildSettings,
    system: System,
    source: Source,
    plan: Plan,
    store: cache.Cache,
    inherit_tools: bool,
) -> Project:
    """The target, with its build requirements installed."""
    bundle, baseline = plan.bundle, plan.space.baseline
    if not bundle:  # Wrong --cflags, and a compiler that cannot instrument, show before any build.
        runtime.compiled(store, baseline, plan.space.recipe(plan.space.defaults()[0]).flags)
    date = os.environ.get("SOURCE_DATE_EPOCH") or (bundle and bundle.source_date) or source.date
    project = Project(
        source=source,
        system_name=system.name,
        options=settings.option,
        command=settings.build,
        source_date=convert(count, date, "SOURCE_DATE_EPOCH"),
        jobs=probes.probe("cpus").value or 1,
    )
    if not system.makes.is_for_python:
        return project
    packages = plan.workload.packages
    packages = replace(packages, inherited=packages.inherited or inherit_tools)
    pinned = bundle.build_tools if bundle else ()  # Another Cython would write other code.
    with store.heavy_work():
        run_cache = RunCache(store, os.urandom(8).hex(), plan.fresh)
        return project.with_tools(packages, pinned, baseline, run_cache)


def _optimise(plan: Plan, project: Project, store: cache.Cache, engine: Engine | None) -> Outcome:
    """The job store outlasts only a run that is interrupted, or that fails in an unforeseen way."""
    compilers = [each.identity() for each in (plan.space.baseline, *plan.space.toolchains)]
    key = cache.key(repr(plan), repr(project), compilers, store.scratch_prefix, code_version())
    jobs = store.root / "entries" / "jobs" / key
    try:
        outcome = run.optimise(plan, project, store, jobs, engine)
    except HotforgeError as error:
        if not isinstance(error, JobsFailed):
            files.remove_tree(jobs)
        raise
    files.remove_tree(jobs)
    return outcome
