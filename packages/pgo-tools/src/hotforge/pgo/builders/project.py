"""The target for a project's own build system. Each build runs in a workspace of a fixed layout."""

import json
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from hotforge.core import HotforgeError, progress
from hotforge.core.cache import key as cache_key
from hotforge.pgo.builders import SYSTEMS, target
from hotforge.pgo.builders.system import System, Workspace
from hotforge.pgo.builders.target import Built
from hotforge.pgo.monitor import inputs
from hotforge.pgo.monitor.inputs import Inputs
from hotforge.pgo.monitor.launcher import Monitor
from hotforge.pgo.monitor.reuse import RunCache
from hotforge.pgo.profiles import gcno
from hotforge.pgo.python import interpreter, venvs
from hotforge.pgo.python.interpreter import Interpreter
from hotforge.pgo.python.venvs import Packages
from hotforge.pgo.sources import working_copies
from hotforge.pgo.sources.snapshot import Source
from hotforge.pgo.toolchains import runtime, wrappers
from hotforge.pgo.toolchains.base import Injection, Toolchain, WrapperSite


@dataclass(frozen=True, kw_only=True)
class Project:
    source: Source
    system_name: str
    options: tuple[str, ...]
    command: str | None
    source_date: int
    """Every build's SOURCE_DATE_EPOCH, so that a date in the binaries is the same in all."""
    jobs: int
    python: Interpreter | None = None
    tools: Path | None = None
    """For a build for Python, the venv with its build requirements."""
    builds_in_parallel: bool = True

    @property
    def system(self) -> System:
        return SYSTEMS[self.system_name]

    def key(self) -> str:
        source, tools = self.source, self.tools and self.tools.name
        return cache_key(
            source.key, source.name, self.system_name, self.options, self.command, tools,
            self.source_date,
        )  # fmt: skip

    def with_tools(
        self, packages: Packages, pinned: Sequence[str], toolchain: Toolchain, cache: RunCache
    ) -> "Project":
        """Install the build requirements: those `pinned`, or else all that the project asks for."""

        def with_requirements(requirements: Sequence[str]) -> Project:
            tools = replace(packages, requirements=tuple(requirements)).venv(cache.store)
            return replace(self, python=packages.python, tools=tools)

        if packages.inherited or pinned:
            return with_requirements(pinned)
        listed = sorted({*self.system.requirements(self.source.folder)})
        project = with_requirements(listed)

        def fill(folder: Path) -> Inputs:
            with project._workspace(toolchain, Injection(), cache) as workspace:
                asked = self.system.more_requirements(
                    replace(workspace, name="asking the back end")
                )
                (folder / "requires.json").write_text(json.dumps(sorted({*asked, *listed})))
                return _inputs_of(workspace, cache)

        entry = cache.entry("requirements", project.key(), fill)
        return with_requirements(json.loads((entry.folder / "requires.json").read_text()))

    def build(self, toolchain: Toolchain, injection: Injection, cache: RunCache) -> Built:
        @progress.stage(f"{injection.stage} build ({toolchain.compiler})")
        def fill(folder: Path) -> Inputs:
            with self._workspace(toolchain, injection, cache) as workspace:
                started = time.monotonic()
                made = self.system.build(workspace)
                self._keep(workspace, made, time.monotonic() - started, folder)
                return _inputs_of(workspace, cache)

        with cache.store.heavy_work():
            entry = cache.entry("build", target.build_key(self, toolchain, injection), fill)
        return target.load(entry, self.system.makes.read(target.artifact_path(entry.folder)))

    def _keep(self, workspace: Workspace, made: Path, seconds: float, folder: Path) -> None:
        """Move what a build made from its workspace into a cache entry."""
        (folder / "artifact").mkdir()
        kept = folder / "artifact" / (self.source.name if made.is_dir() else made.name)
        shutil.move(made, kept)
        if not self.system.makes.read(kept).native:
            raise HotforgeError(
                f"{workspace.name} gave {kept.name}, which has no native code",
                f"see in {workspace.log} why it linked no program, library or extension",
            )
        notes = (workspace.root / "notes").iterdir()
        gcno.save_names({f"{path.stem}.gcda": path for path in notes}, folder)
        strip_deferred = (workspace.root / wrappers.STRIP_DEFERRED).exists()
        target.save_facts(
            folder, wrappers.compilations(workspace.root), seconds, workspace.root, strip_deferred
        )

    @contextmanager
    def _workspace(
        self, toolchain: Toolchain, injection: Injection, cache: RunCache
    ) -> Iterator[Workspace]:
        store = cache.store
        jobs = min(self.jobs, len(os.sched_getaffinity(0)))  # A cluster's job may get fewer.
        spares = store.run_folder("copies")
        with (
            store.scratch() as root,
            working_copies.working_copy(self.source, root / "src", spares) as folder,
        ):
            (root / "tmp").mkdir()
            linked_in = None
            if injection.instrument:
                linked_in = runtime.compiled(store, toolchain, injection.flags)
            if injection.profile:
                profile = shutil.copytree(injection.profile, root / "use")
                injection = replace(injection, profile=profile)
            site = WrapperSite(
                root=root, injection=injection, python=self.python, runtime=linked_in
            )
            yield Workspace(
                root=root,
                source=folder,
                env=wrappers.install(toolchain, site, self._environment(root, jobs)),
                jobs=jobs,
                options=self.options,
                command=self.command,
                monitor=Monitor(store),
                log=store.new_log(injection.stage),
                name=f"the {injection.stage} build",
                fix=target.fix_for_failure(toolchain, injection),
            )

    def _environment(self, root: Path, jobs: int) -> dict[str, str]:
        env = {"PATH": os.defpath, "CMAKE_BUILD_PARALLEL_LEVEL": str(jobs), **inputs.environment()}
        if self.tools:
            venv = venvs.clone(self.tools, root / "env")
            env = venvs.activated(venv, interpreter.without_foreign_packages(env))
        return env | {
            "TMPDIR": str(root / "tmp"),
            "SOURCE_DATE_EPOCH": str(self.source_date),
            # What an NPU build keeps there is made with this workspace's wrappers.
            "HOTFORGE_CACHE_DIR": str(root / "cache"),
            "GIT_CEILING_DIRECTORIES": str(root),
            "GIT_OPTIONAL_LOCKS": "0",
        }


def _inputs_of(workspace: Workspace, cache: RunCache) -> Inputs:
    return inputs.collect(workspace.monitor.usage, [workspace.root, cache.store.root])
