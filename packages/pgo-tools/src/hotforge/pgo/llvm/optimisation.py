"""`pgo.llvm` from top to bottom: the shared pipeline, on a target in LLVM with its workload."""

import json
import logging
import shutil
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from hotforge.core import UsageError, cache, files, locks
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.benchmark.comparison import Comparison
from hotforge.pgo.llvm import plan as planning
from hotforge.pgo.llvm import workload as default_work
from hotforge.pgo.llvm.target import Llvm, LlvmTarget
from hotforge.pgo.monitor.launcher import Monitor
from hotforge.pgo.pipeline import compilers, delivery, run
from hotforge.pgo.pipeline.plan import Plan, Work, method_of, tolerances_of
from hotforge.pgo.pipeline.run import Outcome
from hotforge.pgo.pipeline.space import Space
from hotforge.pgo.profiles import profdata, publishing
from hotforge.pgo.python import interpreter
from hotforge.pgo.python.venvs import Packages
from hotforge.pgo.reports.result import Check, Remedy
from hotforge.pgo.settings import LlvmSettings
from hotforge.pgo.steps import Steps, code_version
from hotforge.pgo.toolchains import exported_shell
from hotforge.pgo.toolchains.base import Profiling
from hotforge.pgo.toolchains.recipe import Recipe
from hotforge.pgo.workloads.shell import Workload

_MARKER = "hotforge-llvm.json"
_MARKER_VERSION = 1

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Result:
    artifact: Path | None
    """None, like the profile, if the optimised build is or may be slower."""
    profile: Path | None
    revision: str
    compiler: str
    comparison: Comparison
    same_output: bool | None
    """None if some of the output varies from run to run, and was left out."""
    checks: tuple[Check, ...]
    store: Path
    remedies: tuple[Remedy, ...]


@dataclass(frozen=True)
class Setup:
    """The checked settings."""

    target: Llvm
    recipe: Recipe
    workload: Workload
    """The user's commands. Without any, the default ones are known only after configuring."""
    plan: Callable[[Workload], Plan]
    revision: str
    out: Path

    @property
    def stages(self) -> Mapping[str, Profiling | None]:
        optimising = Profiling(profile=self.target.work / "profile")
        return {"plain": None, "instrumented": Profiling(), "optimised": optimising}

    def commands(self) -> dict[str, list[list[str]]]:
        """The commands of each build, for `--dry-run`."""
        return {
            stage: [
                self.target.configure_command(self.recipe, profiling),
                self.target.build_command(stage),
            ]
            for stage, profiling in self.stages.items()
        }


@exported_shell.undone()
def set_up(settings: LlvmSettings) -> Setup:
    out = Path(settings.out).expanduser().resolve()
    method = method_of(settings)
    target, recipe = planning.make_target(settings, out), planning.make_recipe(settings)
    workload = Workload(
        train=settings.train,
        held_out=settings.eval,
        check=settings.check,
        cwd=Path.cwd(),
        timeout=settings.timeout,
        packages=Packages(interpreter.find(None)),
    )
    tolerances = tolerances_of(settings)
    space = compilers.with_remedies(Space.of(recipe), settings, is_for_python=False)

    def plan(workload: Workload) -> Plan:
        return Plan(space=space, workload=workload, tolerances=tolerances, method=method)

    revision = planning.revision_name(settings.revision, target.source)
    return Setup(target, recipe, workload, plan, revision, out)


@exported_shell.undone()
def configure_only(setup: Setup) -> None:
    """Have CMake accept each stage's settings, in a folder apart from any run's builds."""
    with _work_folder(setup.target.work), cache.opened() as store:
        trial = replace(setup.target, work=setup.target.work / "configure-only")
        files.remove_tree(trial.work)
        trial.work.mkdir()
        for profiling in setup.stages.values():
            if profiling and profiling.profile:  # CMake tries the flags, and clang needs a profile.
                profiling = Profiling(profile=_empty_profile(setup, trial.work))
            trial.configure(setup.recipe, profiling, Monitor(store, traces=False))
        files.remove_tree(trial.work)


def _empty_profile(setup: Setup, work: Path) -> Path:
    (folder := work / "profile").mkdir()
    setup.recipe.toolchain.profiles.write_empty(folder)
    return folder


@exported_shell.undone()
def optimise(setup: Setup) -> Result:
    target, jobs = setup.target, setup.target.work / "jobs"
    with (
        _work_folder(target.work),
        cache.opened() as shared,
        shared.for_run(cache.key(target.work)) as store,
    ):
        _discard_what_does_not_fit(setup, store)
        plan = setup.plan(_workload(setup, store))
        if plan.workload.compared_on == "train":
            _log.warning("no --eval: comparing on the training command, which flatters the result")
        work = Work(plan, LlvmTarget(target, setup.recipe.toolchain, store), store, Steps(jobs))
        with run.resumable(jobs):
            return _deliver(setup, jobs, run.optimise(work))


def _deliver(setup: Setup, jobs: Path, outcome: Outcome) -> Result:
    winner, build = outcome.winner, outcome.winner.build
    assert winner.comparison
    is_withheld = not winner.comparison.is_deliverable
    return Result(
        artifact=None if is_withheld else _deliver_program(setup, build.artifact),
        profile=None if is_withheld else _deliver_profile(setup, build.profile_folders[0]),
        revision=setup.revision,
        compiler=str(setup.recipe.toolchain.compiler),
        comparison=winner.comparison,
        same_output=winner.findings["behaviour"].is_exact or None,
        checks=delivery.checks_of(winner),
        store=jobs,
        remedies=delivery.remedies_of(build.recipe),
    )


@contextmanager
def _work_folder(work: Path) -> Iterator[None]:
    if work.exists() and not (work / _MARKER).exists() and any(work.iterdir()):
        raise UsageError(f"{work} is not hotforge's, and was left alone", "give a new --work")
    work.mkdir(parents=True, exist_ok=True)
    (work / _MARKER).touch()
    with locks.exclusive(work / "lock", f"another run in {work}"):
        yield


def _discard_what_does_not_fit(setup: Setup, store: cache.Cache) -> None:
    """Start the steps or the build folders anew if they were for other settings."""
    target, marker = setup.target, setup.target.work / _MARKER
    before = json.loads(marker.read_text() or "{}")
    now = {
        "version": _MARKER_VERSION,
        "key": cache.key(
            repr(setup.plan(setup.workload)), repr(target), repr(store), code_version()
        ),
        # CMake keeps its compiler, its source and every -D that it was ever given.
        "place": cache.key(target.source, setup.recipe.toolchain.identity(), target.defines),
    }
    for name, folders in (("key", ["jobs"]), ("place", ["plain", "profiled", "profile"])):
        for folder in folders if before.get(name) != now[name] else ():
            files.remove_tree(target.work / folder)
    with files.replacing(marker) as unfinished:
        unfinished.write_text(json.dumps(now))


def _workload(setup: Setup, store: cache.Cache) -> Workload:
    """Without --train, clang compiles files that the plain build's configuration lists."""
    workload = setup.workload
    if workload.train:
        return workload
    setup.target.configure(setup.recipe, None, Monitor(store, traces=False))
    train, held_out = default_work.commands(setup.target.folder("plain"))
    return replace(workload, train=tuple(train), held_out=workload.held_out or tuple(held_out))


def _deliver_program(setup: Setup, artifact: Artifact) -> Path:
    program = f"bin/{setup.target.tool}"
    for name in artifact.files:
        if name == program or not name.startswith("bin/"):
            (setup.out / name).parent.mkdir(parents=True, exist_ok=True)
            with files.replacing(setup.out / name) as unfinished:
                shutil.copy(artifact.path / name, unfinished, follow_symlinks=False)
    return setup.out / program


def _deliver_profile(setup: Setup, folder: Path) -> Path:
    """LLVM's own profile is one file. gcc's is many, which go into a zip file."""
    contents = {path.name: path.read_bytes() for path in sorted(folder.iterdir())}
    indexed = next((data for data in contents.values() if data.startswith(profdata.MAGIC)), None)
    path = setup.out / f"llvm-profdata-{setup.revision}{'.profdata' if indexed else '.gcda.zip'}"
    with files.replacing(path) as unfinished:
        if indexed:
            unfinished.write_bytes(indexed)
        else:
            with zipfile.ZipFile(unfinished, "w") as archive:
                for name, data in contents.items():
                    archive.writestr(zipfile.ZipInfo(name), data)
    manifest = publishing.manifest_of(path, setup.revision, str(setup.recipe.toolchain.compiler))
    with files.replacing(Path(f"{path}.json")) as unfinished:
        unfinished.write_bytes(publishing.encoded(manifest))
    return path
