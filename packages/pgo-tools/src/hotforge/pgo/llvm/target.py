"""One of LLVM's programs as a target. It builds in place, so that a killed build goes on."""

import json
import os
import re
import shlex
import shutil
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from hotforge.core import HotforgeError, files, process, progress
from hotforge.core.cache import Cache
from hotforge.core.cache import key as cache_key
from hotforge.pgo.artifacts import elf
from hotforge.pgo.artifacts.base import Installation
from hotforge.pgo.artifacts.install_tree import InstalledTree, InstallTree
from hotforge.pgo.builders import links, target
from hotforge.pgo.builders.links import Link
from hotforge.pgo.builders.target import Built
from hotforge.pgo.monitor import inputs
from hotforge.pgo.monitor.inputs import Inputs
from hotforge.pgo.monitor.launcher import Monitor
from hotforge.pgo.monitor.reuse import RunCache
from hotforge.pgo.profiles import bundle, gcno
from hotforge.pgo.toolchains.base import Compilation, Injection, Toolchain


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

    keeps_build_folder = True

    @property
    def source_folders(self) -> list[Path]:
        return [self.source / project for project in ("llvm", *self.projects)]

    @property
    def digest(self) -> str:
        return self.key()

    def key(self) -> str:
        return cache_key(self.source, self.tool, self.projects, self.targets, self.defines)

    def folder(self, stage: str) -> Path:
        """The optimised build takes the instrumented one's place, so that all paths are equal."""
        return self.work / ("plain" if stage == "plain" else "profiled")

    def configure_command(self, toolchain: Toolchain, injection: Injection) -> list[str]:
        folder = self.folder(injection.stage)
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
        flags = toolchain.unwrapped_flags(injection, folder)
        link_flags = ["-Wl,--emit-relocs"] if injection.keep_relocations else []
        for name, added in (("C", flags), ("CXX", flags), ("EXE_LINKER", link_flags)):
            own = variables.get(f"CMAKE_{name}_FLAGS", "")
            variables[f"CMAKE_{name}_FLAGS"] = f"{own} {shlex.join(added)}".strip()
        places = ["-S", str(self.source / "llvm"), "-B", str(folder)]
        return ["cmake", "-G", "Ninja", *places, *(f"-D{k}={v}" for k, v in variables.items())]

    def build_command(self, stage: str) -> list[str]:
        folder = str(self.folder(stage))
        return ["cmake", "--build", folder, "-j", str(self.jobs), "--target", self.tool]

    def configure(self, toolchain: Toolchain, injection: Injection, monitor: Monitor) -> None:
        command = self.configure_command(toolchain, injection)
        monitor.run(
            command, cwd=None, env=self._environment(toolchain), log=self._log(injection)
        ).check(
            f"configuring the {injection.stage} build", "correct --projects, --targets or --define"
        )

    def build(
        self,
        toolchain: Toolchain,
        injection: Injection,
        cache: RunCache,
        *,
        in_workspace: bool = False,
    ) -> Built:
        @progress.stage(f"{injection.stage} build ({toolchain.compiler})")
        def fill(entry: Path) -> Inputs:
            return self._build(toolchain, self._with_own_profile(injection), entry, cache.store)

        def is_usable(entry: Path) -> bool:
            folder = self.folder(injection.stage)
            if in_workspace:
                return bool(links.of(LlvmTree.read(target.artifact_path(entry)), folder))
            # Other programs of the plain build are used where they lie.
            return injection.stage != "plain" or (folder / "bin").exists()

        with cache.store.heavy_work():
            entry = cache.entry(
                "build", target.build_key(self, toolchain, injection), fill, is_usable
            )
        tree = LlvmTree.read(target.artifact_path(entry.folder))
        return target.load(
            entry, replace(tree, source=self.source, plain_folder=self.folder("plain"))
        )

    def _with_own_profile(self, injection: Injection) -> Injection:
        """Name the profile by its content, so that ninja builds again when that changes."""
        if not injection.profile:
            return injection
        copy = self.work / "profile" / bundle.folder_key(injection.profile)[:12]
        if not copy.exists():
            files.remove_tree(copy.parent)
            self._log(injection).unlink(missing_ok=True)  # Its warnings are of another profile.
            gcno.copy_for_compiler(injection.profile, copy.with_name("partial")).rename(copy)
        return replace(injection, profile=copy)

    def _build(
        self, toolchain: Toolchain, injection: Injection, entry: Path, store: Cache
    ) -> Inputs:
        stage, monitor, started = injection.stage, Monitor(store), time.monotonic()
        self.configure(toolchain, injection, monitor)
        log, folder = self._log(injection), self.folder(stage)
        monitor.run(
            self.build_command(stage), cwd=None, env=self._environment(toolchain), log=log
        ).check(f"the {stage} build", "mend the first error in the log, and run this again")
        seconds = time.monotonic() - started
        self._copy_program(folder, entry / "artifact" / self.tool)
        self._record_link(folder)
        notes = folder.rglob("*.gcno") if injection.instrument else ()
        gcno.keep({f"{_unit(path, folder)}.gcda": path for path in notes}, entry)
        target.save_facts(entry, [*self._compilations(folder, log)], seconds, folder)
        return inputs.collect(monitor.usage, [self.work, store.root], [self.work])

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

    def _record_link(self, folder: Path) -> None:
        """Ninja knows the command, which it writes as `: && LINK && :`."""
        program = (folder / "bin" / self.tool).resolve()
        ask = ["ninja", "-C", str(folder), "-t", "commands", "-s", str(program.relative_to(folder))]
        steps = map(shlex.split, process.run(ask).stdout.split(" && "))
        commands = [step for step in steps if "-o" in step]
        links.save(folder, [Link(str(folder), each, str(program), {}) for each in commands])

    def _compilations(self, folder: Path, log: Path) -> Iterator[Compilation]:
        """From CMake's list and from the log, which holds what a killed run compiled too."""
        lines = os.fsdecode(log.read_bytes()).splitlines()
        # gcc misses the counts of the generators that the build runs, which are never trained.
        warnings = {each for each in lines if "warning:" in each and "count data file" not in each}
        for entry in json.loads((folder / "compile_commands.json").read_text()):
            source, output = entry["file"], re.search(r" -o (\S+)", entry["command"])
            own = sorted(each for each in warnings if source in each)
            is_generator = "/utils/" in source and not self.tool.endswith("tblgen")
            name = _unit(folder / output[1], folder) if output else ""
            yield Compilation(name, [source], "", own, is_trained=not is_generator)
        yield Compilation("", [], "", sorted(warnings))  # Those that name a header.

    def _environment(self, toolchain: Toolchain) -> dict[str, str]:
        # The build runs its own instrumented generators, whose counts belong in no profile.
        discarded = toolchain.profiles.counting_into(self.work / "discarded")
        return {**inputs.environment(), **discarded, "CCACHE_DISABLE": "1", "LC_ALL": "C"}

    def _log(self, injection: Injection) -> Path:
        return self.work / f"{injection.stage}.log"


def _unit(path: Path, folder: Path) -> str:
    """The name that gcc gives to the counter file of an object or a note file."""
    return os.path.relpath(path.with_suffix(""), folder).replace("/", "#")
