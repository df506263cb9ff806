"""`pgo.build` from top to bottom: plan, fetch the source, optimise for each Python, deliver."""

import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from hotforge.core import UsageError, cache, housekeeping, progress
from hotforge.core.credentials import without_credentials
from hotforge.core.errors import lacking_programs, raise_missing, require_linux
from hotforge.core.settings import convert, count
from hotforge.jobtree.internal_api import Engine
from hotforge.pgo.artifacts import wheel
from hotforge.pgo.benchmark import comparison
from hotforge.pgo.builders import distributions
from hotforge.pgo.builders.candidates import ProjectTarget
from hotforge.pgo.builders.dependencies import Dependency
from hotforge.pgo.builders.project import Project
from hotforge.pgo.builders.system import System
from hotforge.pgo.builders.target import Baseline
from hotforge.pgo.pipeline import (
    collected,
    delivery,
    dry_run,
    last_run,
    line_views,
    planning,
    published,
    run,
)
from hotforge.pgo.pipeline import plain as plain_build
from hotforge.pgo.pipeline.last_run import LastRun
from hotforge.pgo.pipeline.plan import Plan, Work
from hotforge.pgo.pipeline.planning import Planned
from hotforge.pgo.pipeline.stages import Build
from hotforge.pgo.profiles.bundle import Bundle
from hotforge.pgo.reports import hotspots
from hotforge.pgo.reports.hotspots import Hotspots
from hotforge.pgo.reports.result import BuildResult, ShortfallError, SlowerError
from hotforge.pgo.settings import BuildSettings, HotspotSettings
from hotforge.pgo.sources import fetching, snapshot
from hotforge.pgo.sources import location as locations
from hotforge.pgo.sources.location import Location
from hotforge.pgo.sources.snapshot import Source
from hotforge.pgo.steps import Steps, code_version
from hotforge.pgo.toolchains import exported_shell, runtime
from hotforge.pgo.workloads import time_profile

T = TypeVar("T")

_KINDS_IN_THE_CACHE = {"runs", "venv", "sdist", "logs", "tmp"}
_KINDS_IN_THE_CACHE |= {
    "runtime",
    "object",
    "monitor",
    "cross-compiler",
    "toolchain",
    last_run.KIND,
}

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Description:
    """What `--dry-run` prints."""

    facts: dict[str, str]
    stages: dict[str, str]
    notes: list[str]


@dataclass(frozen=True)
class _Run:
    """The plans, with a snapshot of all source."""

    settings: BuildSettings
    location: Location
    planned: Planned
    source: Source
    dependencies: tuple[Dependency, ...]
    store: cache.Cache
    name: str
    """The run's, in the cache."""


def build(
    settings: BuildSettings,
    engine: Engine | None = None,
    *,
    for_front_end: bool = False,
    wants_verdict: bool = True,
) -> BuildResult:
    """A PEP 517 front end brings the build requirements, and gets a verdict only with `eval`."""
    planning.require_training(settings)
    if for_front_end and not settings.eval and not settings.tune and not settings.min_speedup:
        wants_verdict = False
    task = partial(_build_for_each_python, engine=engine, for_front_end=for_front_end)
    return _with_source(task, settings, wants_verdict=wants_verdict)


def _build_for_each_python(opened: _Run, engine: Engine | None, for_front_end: bool) -> BuildResult:
    settings, planned, results = opened.settings, opened.planned, list[BuildResult]()
    notes = [*planned.notes, *_notes_on_comparison(planned.plans[0]), *_notes_on_shipping(opened)]
    for note in notes:
        _log.warning("%s", note)
    winner = None
    for plan in planned.plans:
        python = plan.workload.packages.python
        made = (each.artifact for each in results if each.artifact)
        if serving := next((path for path in made if wheel.serves(path, python)), None):
            _log.info("%s serves Python %s too", serving.name, python.version)
            continue
        plain_out = planned.out / planning.PLAIN_FOLDER if settings.keep_plain else None
        with _work(opened, replace(plan, known=winner), for_front_end, engine) as (work, project):
            outcome = run.optimise(work)
            if opened.location.kind == "requirement" and "://" not in opened.location.address:
                outcome = published.compared(work, outcome)
            last = delivery.deliver(
                plan, project, planned.out, opened.location, notes, plain_out, outcome
            )
            if not results and not for_front_end:
                baseline, space = outcome.plain.baseline, outcome.plain.space
                work = replace(work, plan=replace(work.plan, space=space))
                _keep(
                    opened, work, project, baseline, outcome.winner.build if last.artifact else None
                )
        winner = None if plan.bundle else outcome.winner.recipe
        if not last.artifact:
            raise SlowerError(replace(last, others=tuple(results)))
        if cause := comparison.shortfall(last.comparison, settings.min_speedup):
            raise ShortfallError(replace(last, others=tuple(results)), cause)
        results.append(last)
    return replace(results[0], others=tuple(results[1:]))


def _keep(
    opened: _Run, work: Work, project: Project, plain: Baseline, winner: Build | None
) -> None:
    if opened.location.folder:
        last_run.keep(
            LastRun(
                name=opened.name,
                plan=work.plan,
                project=project,
                steps=work.steps,
                out=opened.planned.out,
                plain=plain,
                winner=winner,
            )
        )


def find_hotspots(settings: HotspotSettings) -> Hotspots:
    """Build plainly, and see where the training's time goes."""
    shared = {name: value for name, value in vars(settings).items() if name != "simulate"}
    planning.require_training(whole := BuildSettings(**shared))
    raise_missing(lacking_programs({"valgrind": "valgrind"} if settings.simulate else {}))

    def start(opened: _Run) -> Hotspots:
        with _work(opened, opened.planned.plans[0], False, None) as (work, project):
            project = replace(project, has_line_tables=True)
            work = replace(work, target=ProjectTarget(project))
            build, reference = plain_build.build_and_observe(work)
            time = time_profile.take(work.plan.workload, build.artifact, work.store)
            plain = plain_build.baseline_of(build, reference, time)
            lines = line_views.of_plain_build(work, plain, time, simulates=settings.simulate)
            found = hotspots.with_lines(time, build.artifact, lines, build.recipe)
            found = replace(found, events="simulated") if settings.simulate else found
            found = delivery.deliver_hotspots(found, lines, build.artifact, opened.planned.out)
            _keep(opened, work, project, plain, None)
            return found

    return _with_source(start, whole, wants_verdict=False)


def with_work(settings: BuildSettings, task: Callable[[Work, Project], T]) -> T:
    """Give `task` the plan and the project."""

    def start(opened: _Run) -> T:
        with _work(opened, opened.planned.plans[0], False, None) as (work, project):
            return task(work, project)

    return _with_source(start, settings, wants_verdict=False)


@exported_shell.undone()
def _with_source(task: Callable[[_Run], T], settings: BuildSettings, *, wants_verdict: bool) -> T:
    with _opened(settings, wants_verdict=wants_verdict) as opened:
        result = task(opened)
    housekeeping.tidy(_KINDS_IN_THE_CACHE)
    return result


@contextmanager
def _opened(settings: BuildSettings, *, wants_verdict: bool) -> Iterator[_Run]:
    location, planned = _plan_early(settings, wants_verdict=wants_verdict)
    first, run_name = planned.plans[0], cache.key(repr(replace(settings, fresh=False)), os.getcwd())
    with (
        cache.opened() as shared,
        shared.for_run(run_name) as store,
        ExitStack() as fetched,
    ):

        def snapshot_of(where: Location, name: str) -> Source:
            python = first.workload.packages.python
            root = fetched.enter_context(fetching.fetched(where, python, store, fresh=first.fresh))
            with store.heavy_work(), progress.stage("source"):
                return snapshot.take(root, where, store.run_folder(name), store, planned.out)

        source = snapshot_of(location, "source")
        dependencies = tuple(
            planning.dependency_of(each, snapshot_of(locations.parse(each.source), f"source{n}"))
            for n, each in enumerate(settings.dependency)
        )
        if not location.folder:
            planned = planning.make(
                settings,
                location,
                source.folder,
                first.bundle,
                first.counts,
                wants_verdict=wants_verdict,
            )
        yield _Run(settings, location, planned, source, dependencies, store, run_name)


def describe(settings: BuildSettings) -> Description:
    """The plan, as far as it is known without fetching or building anything."""
    planning.require_training(settings)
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
    stages = {name: without_credentials(what) for name, what in dry_run.stages_of(plan).items()}
    return Description(facts, stages, [*notes, *_notes_on_comparison(plan)])


def _plan_early(settings: BuildSettings, *, wants_verdict: bool = True) -> tuple[Location, Planned]:
    require_linux()
    location = locations.parse(settings.source)
    bundle = planning.read_bundle(settings.profile) if settings.profile else None
    counts = None
    if settings.counts:
        counts = collected.read(settings, location.name(), location.folder or Path.cwd())
    planned = planning.make(
        settings, location, location.folder, bundle, counts, wants_verdict=wants_verdict
    )
    _require_fitting(settings, planned.system, bundle)
    return location, planned


def _require_fitting(settings: BuildSettings, system: System | None, bundle: Bundle | None) -> None:
    """Refuse --also-build and --prefix where they cannot do what they say."""
    is_wheel = bool(system and system.makes.is_for_python)
    if settings.also_build and (is_wheel or settings.build):
        cause = "--also-build names a target of CMake, Meson, Make or cargo"
        raise UsageError(cause, "leave it out")
    if not settings.prefix:
        return
    distributions.checked(settings.prefix, settings.option)
    if is_wheel:
        raise UsageError("a wheel has no --prefix", "leave it out, or name another --system")
    saved = bundle.remedies.get("allocator", "") if bundle else ""
    allocator = saved.partition(" ")[0] if settings.allocator == "auto" else settings.allocator
    if allocator in ("jemalloc", "mimalloc"):
        raise UsageError(
            f"a package must not carry its own copy of {allocator}",
            f"give --allocator system, and link the distribution's with -l{allocator} in LDFLAGS",
        )


def _notes_on_shipping(opened: _Run) -> list[str]:
    settings = opened.settings
    notes = [note for each in opened.dependencies for note in each.notes()]
    if not settings.prefix and (named := distributions.prefix_in(settings.option)):
        notes.append(f"this tree is made to be moved: for a package, give --prefix {named}")
    return notes


def _notes_on_comparison(plan: Plan) -> list[str]:
    if not plan.workload.evaluate:
        return ["no --eval: the build is neither run nor timed beside a plain one"]
    if target := plan.space.baseline.cross:
        runner = os.path.basename(target.runner[0])
        return [
            f"no speed verdict: the programs ran through {runner}, which does not show their speed "
            f"on {target.machine}, so the default recipe was built without a race"
        ]
    if plan.compares and plan.workload.compared_on == "train":
        cause = "--eval is a training command" if plan.workload.held_out else "no --eval"
        return [f"{cause}: comparing on the training command, which flatters the result"]
    return []


def _project(opened: _Run, plan: Plan, inherit_tools: bool, workspace: Path) -> Project:
    """The target, with its build requirements installed."""
    settings, source, store, system = (
        opened.settings,
        opened.source,
        opened.store,
        opened.planned.system,
    )
    assert system
    _require_fitting(settings, system, plan.bundle)
    bundle, baseline = plan.bundle, plan.space.baseline
    if not bundle:  # Wrong --cflags, and a compiler that cannot instrument, show before any build.
        for_cpu = baseline.cpu_flags(plan.space.cpu) if plan.space.cpu else ()
        runtime.compiled(store, baseline, [*for_cpu, *plan.space.extra_flags])
    date = os.environ.get("SOURCE_DATE_EPOCH") or (bundle and bundle.source_date) or source.date
    tree = opened.planned.out / source.name
    project = Project(
        source=source,
        system_name=system.name,
        options=settings.option,
        command=settings.build,
        source_date=convert(count, date, "SOURCE_DATE_EPOCH"),
        toolchain=baseline,
        store=store,
        workspace=workspace,
        destination=tree
        if "PREFIX" in (settings.build or "") and _is_usable_prefix(tree, settings)
        else None,
        dependencies=opened.dependencies,
        prefix=settings.prefix and distributions.checked(settings.prefix, settings.option),
        also_build=settings.also_build,
    )
    if not system.makes.is_for_python:
        return project
    packages = plan.workload.packages
    packages = replace(packages, inherited=packages.inherited or inherit_tools)
    earlier = plan.counts.build if plan.counts else bundle
    pinned = earlier.build_tools if earlier else ()  # Another Cython would write other code.
    with store.heavy_work():
        return project.with_tools(packages, pinned)


def _is_usable_prefix(tree: Path, settings: BuildSettings) -> bool:
    return not settings.prefix and bool(re.fullmatch(r"[\w./+-]+", str(tree)))


@contextmanager
def _work(
    opened: _Run, plan: Plan, inherit_tools: bool, engine: Engine | None
) -> Iterator[tuple[Work, Project]]:
    store, python = opened.store, plan.workload.packages.python
    name = cache.key(store.scratch_prefix, python.executable, code_version())
    steps = store.root / "entries/runs" / name
    with run.resumable(steps, fresh=plan.fresh), store.workspace(opened.source.name) as workspace:
        project = _project(opened, plan, inherit_tools, workspace)
        try:
            yield Work(plan, ProjectTarget(project), store, Steps(steps), engine), project
        finally:
            with suppress(OSError):  # It may have been made only to show the build its $PREFIX.
                os.rmdir(project.destination or "")
