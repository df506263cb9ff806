"""Runs the project's build system in a workspace of a fixed layout, once for each set of flags."""

import json
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from hotforge.core import HotforgeError, cache, files, progress
from hotforge.pgo import artifacts, assets, interpreter, sources, variables, venvs, wrappers
from hotforge.pgo.artifacts import Artifact
from hotforge.pgo.plan import Plan
from hotforge.pgo.recipe import Recipe
from hotforge.pgo.sources import Source
from hotforge.pgo.systems import SYSTEMS, wheel
from hotforge.pgo.systems.base import Workspace
from hotforge.pgo.toolchains.base import Compilation
from hotforge.pgo.wrappers import Injection


@dataclass(frozen=True)
class Project:
    """A source and the tools that build it."""

    plan: Plan
    store: cache.Cache
    source: Source
    tools: Path | None
    """The venv with a wheel's build requirements."""
    run: str
    """Names this run, and those that resume it."""

    def key(self) -> str:
        cargo_home = Path(os.environ.get("CARGO_HOME") or os.path.expanduser("~/.cargo"))
        code = [*assets.FOLDER.glob("*_wrapper.py"), *cargo_home.glob("config*")]
        return cache.key(
            self.source.key,
            self.tools.name if self.tools else self.plan.salt,
            (self.plan.system, self.plan.request.build, self.plan.options, self.plan.origin.name()),
            variables.relevant([*self.source.variables, *self._words()]),
            sorted(map(files.file_digest, code)),
        )

    def _words(self) -> set[str]:
        return variables.words(os.fsencode(self.plan.request.build or ""))

    def following(self, recipe: Recipe) -> "Project":
        return replace(self, plan=replace(self.plan, recipe=recipe))


@dataclass(frozen=True)
class Built:
    key: str
    folder: Path
    artifact: Artifact
    compilations: Sequence[Compilation]
    seconds: float


def prepare(plan: Plan, store: cache.Cache, source: Source) -> Project:
    """Install a wheel's build requirements: those it lists, and those that its back end adds."""
    project = Project(plan, store, source, None, os.urandom(8).hex())
    if plan.system != "wheel":
        return project
    if plan.borrows_tools:
        return replace(project, tools=venvs.borrowed(plan, store))
    # Another Cython or pybind11 would write other code.
    if plan.bundle and plan.bundle.build_tools:
        return replace(project, tools=venvs.template(plan, store, plan.bundle.build_tools))
    listed = {*wheel.backend_of(source.folder).requires}
    project = replace(project, tools=venvs.template(plan, store, sorted(listed)))

    def fill(folder: Path) -> None:
        with _workspace(project, Injection(plan.baseline), "requirements") as space:
            asked = wheel.more_requirements(replace(space, what="asking the back end"))
        (folder / "requires.json").write_text(json.dumps(sorted({*asked, *listed})))

    entry = store.entry("requirements", project.key(), fill)
    wanted = json.loads((entry / "requires.json").read_text())
    return replace(project, tools=venvs.template(plan, store, wanted))


def build(project: Project, stage: str, injection: Injection) -> Built:
    @progress.stage(f"{stage} build")
    def fill(folder: Path) -> None:
        with _workspace(project, injection, stage) as space:
            started = time.monotonic()
            made = SYSTEMS[project.plan.system].build(space)
            (folder / "seconds").write_text(str(time.monotonic() - started))
            (folder / "artifact").mkdir()
            name = project.plan.origin.name() if made.is_dir() else made.name
            shutil.move(made, folder / "artifact" / name)
            if not artifacts.read(folder / "artifact").native:
                raise HotforgeError(
                    f"the {stage} build gave {name}, which has no native code",
                    f"see in {space.log} why it linked no program, library or extension",
                )
            for each in ("notes", "compilations.jsonl", wrappers.STRIP_LATER):
                if (space.root / each).exists():
                    shutil.move(space.root / each, folder)

    key = cache.key(
        project.key(),
        injection.toolchain.compiler.identity(),
        (injection.flags, injection.late_flags, injection.for_bolt),
        injection.stage_flags(injection.profile and Path()),
        injection.runtime and injection.runtime.parent.name,
        injection.profile and digests(injection.profile),
    )
    with project.store.heavy_work():
        entry = project.store.entry("build", key, fill)
    seconds = float((entry / "seconds").read_text())
    return Built(
        key, entry, artifacts.read(entry / "artifact"), wrappers.compilations(entry), seconds
    )


def digests(folder: Path) -> dict[str, str]:
    return {path.name: files.file_digest(path) for path in folder.iterdir()}


@contextmanager
def _workspace(project: Project, injection: Injection, stage: str) -> Iterator[Workspace]:
    plan = project.plan
    jobs = min(plan.jobs, len(os.sched_getaffinity(0)))  # A cluster's job may get fewer.
    with project.store.scratch() as root:
        folder = sources.working_copy(project.source, root / "src")
        (root / "tmp").mkdir()
        if injection.profile:
            injection = replace(injection, profile=shutil.copytree(injection.profile, root / "use"))
        env = {"PATH": os.defpath, "CMAKE_BUILD_PARALLEL_LEVEL": str(jobs)}
        if project.tools:
            venv = venvs.clone(project.tools, root / "env")
            env |= venvs.activated(venv, interpreter.clean_environment())
        else:
            env |= os.environ
        env |= {
            "TMPDIR": str(root / "tmp"),
            # What an NPU build keeps there is made with this workspace's wrappers.
            "HOTFORGE_CACHE_DIR": str(root / "cache"),
            "GIT_CEILING_DIRECTORIES": str(root),
            "GIT_OPTIONAL_LOCKS": "0",
        }
        env = wrappers.install(root, injection, plan.python if project.tools else None, env)
        yield Workspace(
            root=root,
            source=folder,
            env=env,
            jobs=jobs,
            options=plan.options,
            command=plan.request.build,
            what=f"the {stage} build",
            log=project.store.new_log(stage),
        )
