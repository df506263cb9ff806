"""The target for a project's own build system. Each build runs in a workspace of a fixed layout."""

import json
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from hotforge.core import CommandError, HotforgeError, files, progress
from hotforge.core.cache import key as cache_key
from hotforge.pgo.artifacts import elf, install_tree
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.artifacts.install_tree import InstallTree
from hotforge.pgo.builders import SYSTEMS, dependencies, links, objects, stand_ins, target, testing
from hotforge.pgo.builders.dependencies import Dependency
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
from hotforge.pgo.sources.snapshot import LeftOutError, Source
from hotforge.pgo.toolchains import cross_compilers, processor, runtime, wrappers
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
    dependencies: tuple[Dependency, ...] = ()
    keeps_build_folder: bool = False
    """Whether the commands use $HOTFORGE_BUILD."""
    prefix: str | None = None
    also_build: tuple[str, ...] = ()

    @property
    def system(self) -> System:
        return SYSTEMS[self.system_name]

    @property
    def source_folders(self) -> list[Path]:
        return [self.source.tree, *(each.source.tree for each in self.dependencies)]

    @property
    def digest(self) -> str:
        beneath = [each.source.digest for each in self.dependencies]
        return cache_key(self.source.digest, beneath) if beneath else self.source.digest

    def key(self) -> str:
        source, tools = self.source, self.tools and self.tools.name
        return cache_key(
            source.key, source.name, self.system_name, self.options, self.command, tools,
            self.source_date, [each.key() for each in self.dependencies], self.prefix,
            self.also_build,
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
        own = ["patchelf"] if self.dependencies else []
        listed = sorted({*self.system.requirements(self.source.folder), *own})
        project = with_requirements(listed)

        def fill(folder: Path) -> Inputs:
            with project._workspace(toolchain, Injection(), cache) as workspace:
                workspace = dependencies.build_all(self.dependencies, workspace)
                asked = self.system.more_requirements(
                    replace(workspace, name="asking the back end")
                )
                (folder / "requires.json").write_text(json.dumps(sorted({*asked, *listed})))
                return _inputs_of(workspace, cache)

        entry = cache.entry("requirements", project.key(), fill)
        return with_requirements(json.loads((entry.folder / "requires.json").read_text()))

    def build(
        self,
        toolchain: Toolchain,
        injection: Injection,
        cache: RunCache,
        *,
        in_workspace: bool = False,
    ) -> Built:
        @progress.stage(f"{injection.stage} build ({toolchain.compiler})")
        def fill(folder: Path) -> Inputs:
            with self._workspace(toolchain, injection, cache) as workspace:
                started = time.monotonic()
                kind = objects.kind(self.source.name, toolchain, injection, self.python)
                usage = workspace.monitor.usage
                stand_ins.lend(injection.stand_ins, workspace.root)
                try:
                    with objects.reused(workspace.root, kind, usage, self.source_date, cache):
                        made = self._make(workspace)
                        if injection.stage == "plain":
                            stand_ins.keep(workspace.root, folder)
                except CommandError:
                    self._require_nothing_left_out(workspace)
                    raise
                self._require_nothing_left_out(workspace)
                self._keep(workspace, made, time.monotonic() - started, folder, injection)
                return _inputs_of(workspace, cache)

        def is_usable(folder: Path) -> bool:
            return (
                not (in_workspace or self.keeps_build_folder)
                or target.workspace_of(folder).exists()
            )

        with cache.store.heavy_work():
            entry = cache.entry(
                "build", target.build_key(self, toolchain, injection), fill, is_usable
            )
        artifact = self.system.makes.read(target.artifact_path(entry.folder))
        built = target.load(entry, replace(artifact, symbols=(entry.folder / wrappers.SYMBOLS,)))
        if not isinstance(built.artifact, InstallTree):
            return built
        tree = replace(
            built.artifact,
            cross=toolchain.cross,
            uninstalled=entry.folder / "uninstalled",
            build_folder=testing.surroundings(built).folder if self.keeps_build_folder else None,
        )
        return replace(built, artifact=tree)

    def _require_nothing_left_out(self, workspace: Workspace) -> None:
        """Raise if a build looked for something that the snapshot lacks, and made none itself."""
        original = self.source.original
        top = f"{workspace.root / 'src' / original.copy.relative_to(self.source.tree)}/"
        read = map(os.path.normpath, workspace.monitor.usage.read if original.left_out else ())
        paths = (Path(path.removeprefix(top)) for path in read if path.startswith(top))
        sought = {
            str(each)
            for path in paths
            if os.path.exists(original.folder / path)
            for each in (path, *path.parents)
        }
        needed = [
            name for name in original.left_out if name in sought and not os.path.exists(top + name)
        ]
        if needed:
            raise LeftOutError(*needed)

    def _make(self, workspace: Workspace) -> Path:
        """Build the dependencies and then the project. Returns the artifact's path."""
        if not self.dependencies:
            return self.system.build(workspace)
        workspace = dependencies.build_all(self.dependencies, workspace)
        made = self.system.build(workspace)
        dependencies.require_used(self.dependencies, workspace)
        ship = dependencies.ship_in_wheel if self.python else dependencies.ship_in_tree
        return ship(self.dependencies, workspace, made)

    def _keep(
        self, workspace: Workspace, made: Path, seconds: float, folder: Path, injection: Injection
    ) -> None:
        """Copy what a build made from its workspace into a cache entry."""
        (folder / "artifact").mkdir()
        kept = folder / "artifact" / (self.source.name if made.is_dir() else made.name)
        shutil.move(made, kept)
        artifact = self.system.makes.read(kept)
        others = [] if self.python else _keep_uninstalled(workspace, artifact, folder)
        if not artifact.native and not others:
            if artifact.static_libraries():
                cause = f"{workspace.name} gave static libraries, and no program to train them with"
                raise HotforgeError(
                    cause, "turn on the project's tests or benchmarks with --option"
                )
            raise HotforgeError(
                f"{workspace.name} gave {kept.name}, which has no native code",
                f"see in {workspace.log} why it linked no program, library or extension",
            )
        for name, content in artifact.binaries().items():
            if workspace.cross and not workspace.cross.is_for_it(content):
                raise HotforgeError(
                    f"{workspace.name} gave {name}, which is not for {workspace.cross.triple}",
                    "let the build use $CC and $CXX, or set its own variables with --option",
                )
        notes = (workspace.root / "notes").iterdir()
        _keep_symbols(workspace, artifact, folder)
        gcno.keep({f"{path.stem}.gcda": path for path in notes}, folder)
        refusals = [
            f"the install step ignores DESTDIR, and was kept from changing {path}"
            for path in sorted(workspace.monitor.usage.refused)[:5]
        ]
        strip_deferred = (workspace.root / wrappers.STRIP_DEFERRED).exists()
        compilations = wrappers.compilations(workspace.root)
        suite = self.system.suite(workspace, artifact) if injection.stage == "plain" else ()
        target.save_facts(
            folder, compilations, seconds, workspace.root, strip_deferred, suite, refusals
        )
        testing.save_surroundings(workspace, self.system.before_tests)

    @contextmanager
    def _workspace(
        self, toolchain: Toolchain, injection: Injection, cache: RunCache
    ) -> Iterator[Workspace]:
        store = cache.store
        jobs = min(self.jobs, len(os.sched_getaffinity(0)))  # A cluster's job may get fewer.
        # A program may be tested there or linked again. The run's end removes its workspace.
        stays = self.keeps_build_folder or not injection.instrument
        with (
            nullcontext(store.lasting_scratch()) if stays else store.scratch() as root,
            working_copies.working_copy(
                self.source, root / "src", store.run_folder("copies"), give_back=not stays
            ) as folder,
        ):
            (root / "tmp").mkdir()
            linked_in = None
            if injection.collects_for:
                linked_in = runtime.collector(store, toolchain, injection.collects_for)
            elif injection.instrument:
                linked_in = runtime.compiled(store, toolchain, injection.flags)
            if injection.profile:
                profile = gcno.copy_for_compiler(injection.profile, root / "use")
                injection = replace(injection, profile=profile)
            cpu = injection.cpu
            site = WrapperSite(
                root=root,
                injection=injection,
                python=self.python,
                runtime=linked_in,
                cpu_check=processor.compiled_check(store, cpu) if cpu else None,
                position_independent=bool(self.python and self.dependencies),
                is_movable=not self.python and not self.prefix,
            )
            leading = () if injection.stage == "plain" else toolchain.leading_flags
            for_configure = cache.run, self.key(), toolchain.identity(), injection.flags, leading
            env = wrappers.install(toolchain, site, self._environment(root, jobs))
            if toolchain.cross:
                env = cross_compilers.environment(toolchain.cross, root / "wrappers", env)
            yield Workspace(
                root=root,
                source=folder,
                env=env,
                cross=toolchain.cross,
                jobs=jobs,
                options=self.options,
                command=self.command,
                prefix=self.prefix,
                also_build=self.also_build,
                monitor=Monitor(store),
                configured=store.run_folder(f"configured-{cache_key(for_configure)}"),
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


def _keep_uninstalled(workspace: Workspace, artifact: Artifact, folder: Path) -> list[Path]:
    """Copy the binaries that the build linked and did not install, such as its benchmarks."""
    installed = {elf.code_digest(content) for content in artifact.binaries().values()}
    linked = links.by_code(workspace.root).items()
    others = [Path(link.output) for code, link in linked if code not in installed]
    others = [path for path in others if not path.is_relative_to(workspace.root / "src/target")]
    (folder / "uninstalled").mkdir()
    install_tree.gather(others, folder / "uninstalled")
    return others


def _keep_symbols(workspace: Workspace, artifact: Artifact, folder: Path) -> None:
    """Keep an unstripped copy of each stripped binary, for the time profile and the checks."""
    stripped = {
        elf.code_digest(each) for each in artifact.binaries().values() if b".symtab\0" not in each
    }
    (folder / wrappers.SYMBOLS).mkdir()
    for path in (workspace.root / wrappers.SYMBOLS).iterdir():
        if stripped and (digest := elf.code_digest(path.read_bytes())) in stripped:
            shutil.move(path, folder / wrappers.SYMBOLS / str(digest))
    files.remove_tree(workspace.root / wrappers.SYMBOLS)
    (workspace.root / wrappers.SYMBOLS).mkdir()  # The project's tests may link more.
