"""Runs a project's own build in a workspace, and records it."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from hotforge.core import HotforgeError, cache, files, locks, process, progress
from hotforge.pgo import parallel
from hotforge.pgo.artifacts import elf, install_tree
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.artifacts.build_folder import BuildFolder
from hotforge.pgo.artifacts.install_tree import InstallTree
from hotforge.pgo.builders import SYSTEMS, cargo, dependencies, environment, places
from hotforge.pgo.builders.dependencies import Dependency
from hotforge.pgo.builders.system import System, Workspace, free_name
from hotforge.pgo.monitor.launcher import Monitor, can_trace
from hotforge.pgo.monitor.view import displaced
from hotforge.pgo.python import cibuildwheel, interpreter, venvs
from hotforge.pgo.python.interpreter import Interpreter
from hotforge.pgo.python.venvs import Packages
from hotforge.pgo.recording import remaking, wrapping
from hotforge.pgo.recording.record import JOURNAL, Record
from hotforge.pgo.replacing import assembly
from hotforge.pgo.replacing.assembly import Recorded
from hotforge.pgo.sources.snapshot import Source
from hotforge.pgo.toolchains.base import Toolchain

_OF_THE_USERS_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
"""git sets these for its hooks. They would lead a build back to the user's repository."""


@dataclass(frozen=True, kw_only=True)
class Project:
    source: Source
    system_name: str
    toolchain: Toolchain
    """The plain build's compiler, unless the project names one itself."""
    options: tuple[str, ...]
    command: str | None
    source_date: int
    """Every build's SOURCE_DATE_EPOCH, so that a date in the binaries is the same in all."""
    store: cache.Cache
    workspace: Path
    destination: Path | None = None
    """Where the tree will be delivered, which a command of the user's gets as $PREFIX."""
    python: Interpreter | None = None
    tools: Path | None = None
    """For a build for Python, the venv with its build requirements."""
    dependencies: tuple[Dependency, ...] = ()
    prefix: str | None = None
    also_build: tuple[str, ...] = ()
    is_confined: bool = False
    has_line_tables: bool = False
    """Whether cargo is to add them, since a crate cannot be compiled again by itself."""

    @property
    def system(self) -> System:
        return SYSTEMS[self.system_name]

    @property
    def digest(self) -> str:
        beneath = [each.source.digest for each in self.dependencies]
        return cache.key(self.source.digest, beneath) if beneath else self.source.digest

    def with_tools(self, packages: Packages, pinned: Sequence[str]) -> "Project":
        """Install the build requirements: those `pinned`, or else all that the project asks for."""

        def with_requirements(requirements: Sequence[str]) -> Project:
            tools = replace(packages, requirements=tuple(requirements)).venv(self.store)
            return replace(self, python=packages.python, tools=tools)

        if packages.inherited or pinned:
            return with_requirements(pinned)
        own = ["patchelf"] if self.dependencies else []
        for_python = cibuildwheel.Settings(self.source.folder, packages.python.tag)
        if self.toolchain.manylinux and "pip" in for_python.command("before-build", "."):
            own.append("pip")
        listed = sorted({*self.system.requirements(self.source.folder), *own})
        workspace = with_requirements(listed).prepared(root := self.workspace / "requirements")
        workspace = dependencies.build_all(self.dependencies, replace(workspace, watching=()))
        asked = self.system.more_requirements(replace(workspace, name="asking the back end"))
        files.remove_tree(root)
        return with_requirements(sorted({*asked, *listed}))

    def prepared(self, root: Path, further_options: Sequence[str] = ()) -> Workspace:
        """A new copy of the source in `root`, with the environment for its build."""
        files.remove_tree(root)
        for name in ("tmp", JOURNAL):
            (root / name).mkdir(parents=True)
        process.run(["cp", "-a", "--reflink=auto", self.source.tree, root / "src"]).check(
            "copying the source"
        )
        monitor = Monitor(
            self.store,
            places.view_of(self.source, root, self.store, self.destination),
            traces=False,
        )
        env = self._environment(root, Path(monitor.view.seen(root / "src")))
        watching = ["journal", str(root / JOURNAL), "keep", str(root), *further_options]
        if not can_trace(self.store):
            env, watching = (
                wrapping.environment(root / "wrappers", monitor.program, watching, env),
                [],
            )
        if for_c := self.toolchain.for_c:
            lacks_own = self.python and not shutil.which(
                [*self.python.variables["CC"].split(), ""][0]
            )
            flags = ["-fPIC"] if self.python and self.dependencies else []
            sets_all = bool(self.command or lacks_own or any(d.command for d in self.dependencies))
            env = environment.with_compiler(env, for_c, root / "bin", flags, sets_all=sets_all)
        left_out = ", ".join(self.source.original.left_out[:5])
        return Workspace(
            root=root,
            source=(folder := root / "src" / self.source.subdirectory),
            build_name=free_name(folder),
            env=env,
            cross=self.toolchain.cross,
            manylinux_python=self.python.tag if self.python and self.toolchain.manylinux else "",
            jobs=parallel.jobs(),
            options=self.options,
            command=self.command,
            prefix=self.prefix,
            also_build=self.also_build,
            monitor=monitor,
            watching=watching,
            is_confined=self.is_confined,
            log=self.store.new_log("plain"),
            name="the plain build",
            fix="read the log, and check that the project builds without hotforge"
            + "; if it takes other commands, give them as --build"
            * (not self.command and not self.python)
            + (
                f"; if it needs {left_out}, which hotforge's copy lacks, add that to git"
                * bool(left_out)
            ),
        )

    def _environment(self, root: Path, seen: Path) -> dict[str, str]:
        env = {
            name: os.environ[name] for name in os.environ if name not in _OF_THE_USERS_REPOSITORY
        }
        env = {"PATH": os.defpath, "CMAKE_BUILD_PARALLEL_LEVEL": str(parallel.jobs()), **env}
        if self.tools:
            venv = venvs.clone(self.tools, root / "env")
            env = venvs.activated(venv, interpreter.without_foreign_packages(env))
        if self.toolchain.language == "Rust":  # A folder that builds share would hide their work.
            env |= dict.fromkeys(["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"], f"{seen}/target")
            env["RUSTC"] = self.toolchain.compiler.cc
            if self.has_line_tables:
                env["CARGO_PROFILE_RELEASE_DEBUG"] = "line-tables-only"
                env["CARGO_PROFILE_RELEASE_STRIP"] = "none"
        return env | {
            "TMPDIR": str(root / "tmp"),
            "SOURCE_DATE_EPOCH": str(self.source_date),
            # An NPU build would find its objects in the user's cache, and compile nothing.
            "HOTFORGE_CACHE_DIR": str(root / "cache"),
            "GIT_CEILING_DIRECTORIES": f"{seen.parent}:{root}",
            # A project's own build files may call for its export, whose profile must stay out.
            "PGO_OFF": "1",
        }

    def build(self, workspace: Workspace) -> Recorded:
        """Build the dependencies and then the project."""
        root, view = workspace.root, workspace.monitor.view
        made = self._make(workspace)
        record, tree = Record(root, view, self.store), root / "src"
        first_reads = _first_reads(tree) if self.source.home else {}
        # It lies outside the root, which another build may take over while candidates read it.
        files.remove_tree(kept := root.with_name(f"{root.name}-made"))
        artifact = self._kept(made, kept / "artifact")
        suite = self.system.suite(replace(workspace, watching=()), artifact)
        outputs = [Path(link.output) for link in record.links]
        # cargo links under names that end in a hash, and then gives the products their own.
        outputs = [p for p in outputs if not p.is_relative_to(tree / "target")]
        outputs += [*tree.glob("target/*/*"), *workspace.source.glob(f"{cargo.PROGRAMS}/*/*")]
        linked = sorted(
            {
                str(p.relative_to(tree))
                for p in outputs
                if p.is_relative_to(tree) and elf.is_linked(p)
            }
        )
        record.restore_removed_files()
        restored = (Path(each) for each in record.restored_files())
        folder = BuildFolder(
            tree=tree,
            name=str(
                (workspace.build if self.system.builds_apart else workspace.source).relative_to(
                    tree
                )
            ),
            view=view,
            lock=record.lock,
            binaries=linked,
            left_out=[
                str(each.relative_to(tree)) for each in restored if each.is_relative_to(tree)
            ],
            delivered={}
            if self.python
            else assembly.delivered_copies(record, artifact, tree, linked),
        )
        artifact = replace(artifact, symbols=(partial(remaking.unstripped, record),))
        if isinstance(artifact, InstallTree):
            (others := kept / "uninstalled").mkdir()
            install_tree.gather(
                (tree / name for name in linked if name not in folder.delivered), others
            )
            artifact = replace(artifact, cross=self.toolchain.cross, uninstalled=others)
        _require_native_code(workspace, artifact)
        dependencies.require_used(self.dependencies, record, artifact)
        return Recorded(
            record=record,
            installed=artifact,
            folder=folder,
            env=workspace.env,
            suite=suite,
            before_tests=self.system.before_tests,
            notes=[
                f"the install step ignores DESTDIR, and was kept from changing {path}"
                for path in sorted(workspace.monitor.usage.refused)[:5]
            ],
            rebuild=partial(self._rebuild, record) if self.toolchain.language == "C" else None,
            subdirectory=self.source.subdirectory,
            first_reads=first_reads,
            is_movable=not self.python and not self.prefix,
        )

    def _make(self, workspace: Workspace) -> Path:
        if self.is_confined and self.system.before_tests:
            replace(workspace, is_confined=False).run(self.system.before_tests)
        if not self.dependencies:
            return self.system.build(workspace)
        workspace = dependencies.build_all(self.dependencies, workspace)
        ship = dependencies.ship_in_wheel if self.python else dependencies.ship_in_tree
        return ship(self.dependencies, workspace, self.system.build(workspace))

    def _kept(self, made: Path, folder: Path) -> Artifact:
        folder.mkdir(parents=True)
        if made.is_dir():
            kept = shutil.copytree(made, folder / self.source.name, symlinks=True)
        else:
            kept = Path(shutil.copy(made, folder))
        return self.system.makes.read(kept)

    def _rebuild(
        self, record: Record, replacements: Mapping[str, tuple[bytes, bytes]], folder: Path
    ) -> Artifact:
        """Build again at the same paths, so that the plain binaries come out as they did."""
        folder.mkdir()
        options = []
        for number, (path, contents) in enumerate(replacements.items()):
            copies = [folder.with_name(f"{kind}-{number}") for kind in ("plain", "new")]
            for copy, content in zip(copies, contents, strict=True):
                copy.write_bytes(content)
                copy.chmod(0o755)
            options += ["replace", path, *map(str, copies)]
        with (
            progress.stage("the project's build, again"),
            locks.exclusive(record.lock, ""),
            displaced(record.root, folder),
        ):
            workspace = replace(
                self.prepared(record.root, options), name="the build with the new binaries"
            )
            # The build may run an instrumented program, whose counts belong in no profile.
            workspace = replace(
                workspace, env={**workspace.env, "HOTFORGE_COUNTS": str(record.root / "tmp")}
            )
            name = self._kept(self._make(workspace), record.root / "artifact").path.name
        again = self.system.makes.read(folder / "artifact" / name)
        if isinstance(again, InstallTree):
            linked = (folder / os.path.relpath(link.output, record.root) for link in record.links)
            install_tree.gather(filter(elf.is_linked, linked), folder / "uninstalled")
            again = replace(again, uninstalled=folder / "uninstalled")
        return again


def _first_reads(tree: Path) -> dict[str, int]:
    """Linux notes a file's first use after its last change, and with `relatime` no later one."""
    paths = (f"{parent}/{name}" for parent, _, names in os.walk(tree) for name in names)
    found = ((path, os.lstat(path)) for path in paths)
    return {path: each.st_atime_ns for path, each in found if each.st_atime_ns >= each.st_ctime_ns}


def _require_native_code(workspace: Workspace, artifact: Artifact) -> None:
    if not artifact.runnable:
        if artifact.static_libraries():
            cause = f"{workspace.name} gave static libraries, and no program to train them with"
            raise HotforgeError(cause, "turn on the project's tests or benchmarks with --option")
        raise HotforgeError(
            f"{workspace.name} gave {artifact.path.name}, which has no native code",
            f"see in {workspace.log} why it linked no program, library or extension",
        )
    for name, content in artifact.binaries().items():
        if workspace.cross and not workspace.cross.is_for_it(content):
            raise HotforgeError(
                f"{workspace.name} gave {name}, which is not for {workspace.cross.triple}",
                "let the build use $CC and $CXX, or set its own variables with --option",
            )
