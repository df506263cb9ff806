"""One of LLVM's programs as a target. It builds in place, so that a killed build goes on."""

import os
import shlex
import shutil
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from hotforge.core import HotforgeError, files, progress
from hotforge.core.cache import Cache
from hotforge.core.cache import key as cache_key
from hotforge.pgo.artifacts import elf
from hotforge.pgo.artifacts.base import Installation
from hotforge.pgo.artifacts.install_tree import InstalledTree, InstallTree
from hotforge.pgo.builders.target import Baseline, Built
from hotforge.pgo.monitor.launcher import Monitor
from hotforge.pgo.monitor.view import View
from hotforge.pgo.profiles import gcno, profdata
from hotforge.pgo.recording.record import JOURNAL, Record
from hotforge.pgo.replacing.assembly import Assembly, Recorded
from hotforge.pgo.steps import Steps
from hotforge.pgo.toolchains.base import Listing, Profiling, Toolchain
from hotforge.pgo.toolchains.c_family import CToolchain
from hotforge.pgo.toolchains.recipe import Recipe


@dataclass(frozen=True)
class LlvmTree(InstallTree):
    """The program, with the shared libraries and the headers that it finds beside itself."""

    source: Path = Path()
    plain_folder: Path = Path()
    """Commands see the rest of this build folder too, such as its generated headers."""

    def install(self, folder: Path, venv: Path | None) -> Installation:
        top = shutil.copytree(self.path, folder / "tree", symlinks=True)
        for part in ("bin", "lib", "."):
            (top / part).mkdir(exist_ok=True)
            for path in (self.plain_folder / part).glob("*"):
                if not os.path.lexists(top / part / path.name):
                    (top / part / path.name).symlink_to(path)
        variables = {"LLVM_SOURCE": str(self.source), "LLVM_BUILD": str(top)}
        return _InstalledLlvm(self, top, variables)


class _InstalledLlvm(InstalledTree):
    def __init__(self, tree: InstallTree, top: Path, variables: Mapping[str, str]) -> None:
        super().__init__(tree, top, None)
        self.top, self.variables = top, variables

    def environment(self, base: Mapping[str, str]) -> dict[str, str]:
        """Only PATH leads to it, since a compiler would obey CPATH and LIBRARY_PATH."""
        return {**base, **self.variables, "PATH": f"{self.top}/bin:{base.get('PATH', os.defpath)}"}


@dataclass(frozen=True, kw_only=True)
class Llvm:
    source: Path
    tool: str
    projects: tuple[str, ...]
    targets: tuple[str, ...]
    defines: tuple[str, ...]
    work: Path
    jobs: int
    link_jobs: int

    def folder(self, stage: str) -> Path:
        """The optimised build takes the instrumented one's place, so that all paths are equal."""
        return self.work / ("plain" if stage == "plain" else "profiled")

    def configure_command(self, recipe: Recipe, profiling: Profiling | None) -> list[str]:
        folder, toolchain = self.folder(_stage(profiling)), recipe.toolchain
        assert isinstance(toolchain, CToolchain)
        variables = {
            "CMAKE_BUILD_TYPE": "Release",
            "CMAKE_C_COMPILER": toolchain.compiler.cc,
            "CMAKE_CXX_COMPILER": toolchain.compiler.cxx,
            "CMAKE_EXPORT_COMPILE_COMMANDS": "ON",
            "LLVM_ENABLE_PROJECTS": ";".join(self.projects),
            "LLVM_TARGETS_TO_BUILD": ";".join(self.targets),
            "LLVM_PARALLEL_LINK_JOBS": self.link_jobs,
        }
        for part in ("TESTS", "BENCHMARKS", "EXAMPLES", "DOCS"):
            variables[f"LLVM_INCLUDE_{part}"] = "OFF"
        for name, _, value in (each.partition("=") for each in self.defines):
            variables[name.partition(":")[0]] = value
        flags, link_flags = list[str](), list[str]()
        if profiling:
            flags = [
                *(recipe.all_flags if profiling.profile else recipe.flags),
                *toolchain.profile_flags(profiling),
            ]
            flags = [flag for flag in flags if profiling.profile or not flag.startswith("-flto")]
            flags += [f"-fprofile-prefix-path={folder}"] * (toolchain.family == "gcc")
        if profiling and profiling.profile:
            flags += toolchain.lto_link_flags(recipe.all_flags) * recipe.has_c_lto
            link_flags += ["-Wl,--emit-relocs"] * recipe.needs_relocations
        for name, added in (("C", flags), ("CXX", flags), ("EXE_LINKER", link_flags)):
            own = variables.get(f"CMAKE_{name}_FLAGS", "")
            variables[f"CMAKE_{name}_FLAGS"] = f"{own} {shlex.join(added)}".strip()
        places = ["-S", str(self.source / "llvm"), "-B", str(folder)]
        return ["cmake", "-G", "Ninja", *places, *(f"-D{k}={v}" for k, v in variables.items())]

    def build_command(self, stage: str) -> list[str]:
        folder = str(self.folder(stage))
        return ["cmake", "--build", folder, "-j", str(self.jobs), "--target", self.tool]

    def configure(self, recipe: Recipe, profiling: Profiling | None, monitor: Monitor) -> None:
        command, env = (
            self.configure_command(recipe, profiling),
            self._environment(recipe.toolchain),
        )
        monitor.run(command, cwd=None, env=env, log=self._log(profiling)).check(
            f"configuring the {_stage(profiling)} build",
            "correct --projects, --targets or --define",
        )

    def build(self, recipe: Recipe, profiling: Profiling | None, store: Cache) -> Built:
        stage, started, root = (
            _stage(profiling),
            time.monotonic(),
            store.lasting_scratch() / "build",
        )
        folder, monitor = self.folder(stage), Monitor(store, traces=False)
        with store.heavy_work(), progress.stage(f"{stage} build ({recipe.toolchain.compiler})"):
            own = profiling and self._with_own_profile(profiling, recipe.toolchain)
            self.configure(recipe, own, monitor)
            (root / JOURNAL).mkdir(parents=True)
            # The last link is done in every run, so that it is recorded for the remedies.
            (folder / "bin" / self.tool).resolve().unlink(missing_ok=True)
            monitor.run(
                self.build_command(stage),
                cwd=None,
                env=self._environment(recipe.toolchain),
                log=self._log(profiling),
                options=["journal", str(root / JOURNAL)],
            ).check(f"the {stage} build", "mend the first error in the log, and run this again")
        self._copy_program(folder, root / self.tool)
        tree = replace(
            LlvmTree.read(root / self.tool), source=self.source, plain_folder=self.folder("plain")
        )
        recorded = Recorded(record=Record(root, View(), store), installed=tree)
        said = os.fsdecode(self._log(profiling).read_bytes()).splitlines()  # A killed run's too.
        notes = {f"{_unit(path, folder)}.gcda": path for path in folder.rglob("*.gcno")}
        return Built(
            artifact=tree,
            assembly=Assembly(recorded=recorded, base=tree),
            seconds=time.monotonic() - started,
            listing=Listing(notes, [line for line in said if "warning:" in line]),
        )

    def _with_own_profile(self, profiling: Profiling, toolchain: Toolchain) -> Profiling:
        """Name the profile by its counts, so that ninja builds again when those change."""
        if not profiling.profile:
            return profiling
        digests = {path.name: files.file_digest(path) for path in profiling.profile.iterdir()}
        has_attributes = digests.pop(profdata.ATTRIBUTES, None)
        copy = self.work / "profile" / cache_key(digests)[:12]
        if not copy.exists():
            files.remove_tree(copy.parent)
            self._log(profiling).unlink(missing_ok=True)  # Its warnings are of another profile.
            gcno.copy_for_compiler(profiling.profile, copy.with_name("partial")).rename(copy)
        if toolchain.takes_attributes:
            given = profiling.profile / profdata.ATTRIBUTES
            self._give_attributes(copy / given.name, given.read_bytes() if has_attributes else b"")
        return replace(profiling, profile=copy)

    def _give_attributes(self, path: Path, lines: bytes) -> None:
        """ninja does not watch that file. Only objects with a changed function are made again."""
        changed = {*lines.split()} ^ {*(path.read_bytes() if path.exists() else b"").split()}
        symbols = {line.partition(b",")[0] for line in changed}
        for each in self.folder("optimised").rglob("*.o") if symbols else ():
            if any(map(each.read_bytes().__contains__, symbols)):
                each.unlink()
        with files.replacing(path) as unfinished:
            unfinished.write_bytes(lines)

    def _copy_program(self, folder: Path, top: Path) -> None:
        program = (folder / "bin" / self.tool).resolve()
        if not program.is_file():
            raise HotforgeError(f"the build made no bin/{self.tool}", "give --tool a program")
        (top / "bin").mkdir(parents=True)
        shutil.copy(program, top / "bin" / self.tool)
        for alias in (folder / "bin").iterdir():  # Such as clang++.
            if alias.name != self.tool and alias.resolve() == program:
                (top / "bin" / alias.name).symlink_to(self.tool)
        if (headers := folder / "lib/clang").is_dir():
            shutil.copytree(headers, top / "lib/clang")
        for library in (folder / "lib").glob("*.so*"):
            if elf.is_library(library.name):
                (top / "lib").mkdir(exist_ok=True)
                shutil.copy(library, top / "lib", follow_symlinks=False)

    def _environment(self, toolchain: Toolchain) -> dict[str, str]:
        # The build runs its own instrumented generators, whose counts belong in no profile.
        discarded = toolchain.profiles.counting_into(self.work / "discarded")
        return {**os.environ, **discarded, "CCACHE_DISABLE": "1", "LC_ALL": "C"}

    def _log(self, profiling: Profiling | None) -> Path:
        return self.work / f"{_stage(profiling)}.log"


@dataclass(frozen=True)
class LlvmTarget:
    llvm: Llvm
    toolchain: Toolchain
    store: Cache

    replaces_objects = False

    @property
    def source_folders(self) -> list[Path]:
        return [self.llvm.source / project for project in ("llvm", *self.llvm.projects)]

    @property
    def digest(self) -> str:
        return cache_key(repr(self.llvm))

    def build_plain(self) -> Built:
        return self.llvm.build(Recipe(self.toolchain), None, self.store)

    def build(self, plain: Baseline, recipe: Recipe, profiling: Profiling, steps: Steps) -> Built:
        if profiling.profile:
            return self.llvm.build(recipe, profiling, self.store)

        def keep(folder: Path) -> None:
            built = self.llvm.build(recipe, profiling, self.store)
            shutil.copytree(built.artifact.path, folder / self.llvm.tool, symlinks=True)
            (folder / "notes").mkdir()
            for name, path in built.listing.notes.items():
                shutil.copy(path, folder / "notes" / name)

        # The optimised build overwrites this one, which a killed run must not make again.
        folder = steps.folder("instrumented", (plain.built.artifact.run_key(), repr(recipe)), keep)
        listing = Listing({path.name: path for path in (folder / "notes").iterdir()})
        return replace(
            plain.built, artifact=plain.built.artifact.at(folder / self.llvm.tool), listing=listing
        )

    def fit(self, plain: Baseline, recipe: Recipe, profile: Path, steps: Steps) -> None:
        """pgo.llvm takes no saved profile."""


def _stage(profiling: Profiling | None) -> str:
    return profiling.stage if profiling else "plain"


def _unit(path: Path, folder: Path) -> str:
    """The name that gcc gives to the counter file of an object or a note file."""
    return os.path.relpath(path.with_suffix(""), folder).replace("/", "#")
