"""What `pgo.llvm` will do. All is checked here, before hours of building."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hotforge import probes
from hotforge.core import HotforgeError, MissingError, UsageError, cache, files
from hotforge.core.errors import collect_missing, lacking_programs, raise_missing, suggest
from hotforge.pgo import bolt, toolchains
from hotforge.pgo.comparison import Method
from hotforge.pgo.llvm import repository, revisions
from hotforge.pgo.toolchains.base import Toolchain
from hotforge.probes.builtin.programs import Bolt

GIB = 1 << 30
# Bytes for each byte under the projects' lib folders, which for LLVM and clang are about 130 MB.
_DISK_FACTOR, _MEMORY_FACTOR = 80, 30
_CODE = (".c", ".cpp", ".h", ".td", ".def", ".inc", ".txt", ".cmake", ".in")


@dataclass(frozen=True, kw_only=True)
class Request:
    source: str = "."
    projects: str | None = None
    targets: str = "Native"
    tool: str = "clang"
    compiler: str | None = None
    thinlto: bool = False
    bolt: bool = False
    define: Sequence[str] = ()
    train: Sequence[str] = ()
    eval: str | None = None
    check: str | None = None
    revision: str | None = None
    out: str = "dist"
    work: str | None = None


@dataclass(frozen=True, kw_only=True)
class Plan:
    request: Request
    source: Path
    projects: tuple[str, ...]
    revision: str
    toolchain: Toolchain
    bolt: Bolt | None
    method: Method
    cwd: Path
    out: Path
    work: Path
    jobs: int
    link_jobs: int
    key: str
    """Of all that decides the builds and the profile."""

    def folder(self, stage: str) -> Path:
        """The optimised build takes the instrumented one's place, so that all paths are equal."""
        return self.work / ("plain" if stage == "plain" else "profiled")

    def configure(self, stage: str) -> list[str]:
        toolchain, request = self.toolchain, self.request
        flags, link = [], []
        if stage != "plain":
            is_gcc = toolchain.compiler.family == "gcc"
            flags = [*toolchain.knobs["lto"]["on"].flags] if request.thinlto else []
            flags += ["-fno-reorder-blocks-and-partition"] * (is_gcc and request.bolt)
            flags += [f"-fprofile-prefix-path={self.folder(stage)}"] * is_gcc
            if stage == "instrumented":
                flags += [*toolchain.generate_flags(), *["-ftest-coverage"] * is_gcc]
            else:
                flags += toolchain.use_flags(self.work / "profile")
                link = ["-Wl,--emit-relocs"] * request.bolt
        settings = {
            "CMAKE_BUILD_TYPE": "Release",
            "CMAKE_C_COMPILER": toolchain.compiler.cc,
            "CMAKE_CXX_COMPILER": toolchain.compiler.cxx,
            "CMAKE_EXPORT_COMPILE_COMMANDS": "ON",
            "LLVM_ENABLE_PROJECTS": ";".join(self.projects),
            "LLVM_TARGETS_TO_BUILD": ";".join(_listed(request.targets)),
            "LLVM_PARALLEL_LINK_JOBS": self.link_jobs,
            **{
                f"LLVM_INCLUDE_{part}": "OFF"
                for part in ("TESTS", "BENCHMARKS", "EXAMPLES", "DOCS")
            },
            **{
                name.partition(":")[0]: value
                for name, _, value in (d.partition("=") for d in request.define)
            },
        }
        for name, added in (("C", flags), ("CXX", flags), ("EXE_LINKER", link)):
            own = settings.get(f"CMAKE_{name}_FLAGS", "")
            settings[f"CMAKE_{name}_FLAGS"] = f"{own} {shlex.join(added)}".strip()
        places = ["-S", str(self.source / "llvm"), "-B", str(self.folder(stage))]
        return ["cmake", "-G", "Ninja", *places, *(f"-D{k}={v}" for k, v in settings.items())]

    def build(self, stage: str) -> list[str]:
        folder = str(self.folder(stage))
        return ["cmake", "--build", folder, "-j", str(self.jobs), "--target", self.request.tool]


def _listed(text: str) -> list[str]:
    return [word for word in re.split(r"[;,\s]+", text) if word]


def make(request: Request, method: Method) -> Plan:
    source = Path(request.source).expanduser().resolve()
    source = (
        source
        if (source / "llvm/CMakeLists.txt").exists() or source.name != "llvm"
        else source.parent
    )
    if not (source / "llvm/CMakeLists.txt").exists():
        raise UsageError(
            f"{source} has no llvm/CMakeLists.txt", "give --source an llvm-project tree"
        )
    if not re.fullmatch(r"\w[\w.+-]*", request.tool):
        raise UsageError(
            f"--tool cannot be {request.tool!r}", "name a program, such as llvm-tblgen"
        )
    if request.tool != "clang" and not request.train:
        raise UsageError(f"there is no default training for {request.tool}", "give --train CMD")
    if wrong := [each for each in request.define if not re.match(r"[\w:]+=", each)]:
        raise UsageError(f"--define cannot be {wrong[0]!r}", "write NAME=VALUE")
    present = [path.parent.name for path in source.glob("*/CMakeLists.txt")]
    default = [request.tool] if request.tool in present else []
    projects = default if request.projects is None else _listed(request.projects)
    for name in set(projects) - set(present):
        raise UsageError(f"{source} has no project {name}", suggest(name, present))
    toolchain, bolt_tool = _tools(request)
    out = Path(request.out).expanduser().resolve()
    work = Path(request.work).expanduser().resolve() if request.work else out / "llvm-work"
    size, state = _survey(source, ["llvm", "cmake", *projects], (out, work))
    jobs, link_jobs = _room(work, size, request.thinlto)
    words = {word for command in request.train for word in re.split(r"[\s;&|<'\"]+", command)}
    scripts = {
        word: files.file_digest(Path(word))
        for word in words
        if word.endswith((".sh", ".py")) and os.path.isfile(word)
    }
    decisive = [
        request.tool,
        request.targets,
        request.thinlto,
        request.bolt,
        request.define,
        request.train,
    ]
    return Plan(
        request=request,
        source=source,
        projects=tuple(projects),
        revision=_revision(request, source),
        toolchain=toolchain,
        bolt=bolt_tool,
        method=method,
        cwd=Path.cwd(),
        out=out,
        work=work,
        jobs=jobs,
        link_jobs=link_jobs,
        key=cache.key(source, state, projects, toolchain.compiler.identity(), decisive, scripts),
    )


def _tools(request: Request) -> tuple[Toolchain, Bolt | None]:
    missing = lacking_programs({"cmake": "cmake", "ninja": "ninja-build"})
    tool = None
    with collect_missing(missing):
        tool = bolt.find() if request.bolt else None
    with collect_missing(missing):
        usual = "clang" if request.thinlto or probes.probe("clang") else None
        toolchain = toolchains.find(request.compiler or usual)
        if request.thinlto:
            toolchains.require_lto(toolchain)
        if not toolchain.compiler.cxx:
            raise MissingError(f"{toolchain.compiler} has no C++ compiler beside it", "install it")
    raise_missing(missing)
    if request.thinlto and toolchain.compiler.family != "clang":
        raise UsageError("only clang has ThinLTO", "give --compiler clang")
    return toolchain, tool


def _survey(source: Path, parts: Sequence[str], own: Sequence[Path]) -> tuple[int, str]:
    """The size of the libraries' code, and a digest that changes with any source file."""
    size, facts, skipped = 0, [], {str(path) for path in own}
    for part in parts:
        for folder, subfolders, names in os.walk(source / part):
            unused = ("test", "unittests", "docs", ".git")
            subfolders[:] = sorted(
                n for n in subfolders if n not in unused and f"{folder}/{n}" not in skipped
            )
            for name in sorted(name for name in names if name.endswith(_CODE)):
                info = os.lstat(f"{folder}/{name}")
                facts.append((name, info.st_size, info.st_mtime_ns))
                size += info.st_size * folder.startswith(f"{source}/{part}/lib")
    return size, cache.key(facts)


def _room(work: Path, size: int, thinlto: bool) -> tuple[int, int]:
    """The compile jobs and the link jobs that fit."""
    granted = probes.probe_all(["cpus", "memory"])
    cpus, memory = granted["cpus"].value or 1, granted["memory"].value or GIB
    free = shutil.disk_usage(next(each for each in (work, *work.parents) if each.exists())).free
    disk, link = size * _DISK_FACTOR, size * _MEMORY_FACTOR * (2 if thinlto else 1)
    if free < disk:
        free += files.tree_size(work)  # What an earlier run built is used again.
    checks = (
        (free, disk, f"of disk in {work}", "make room, or give --work on another disk"),
        (memory, link, "of memory for a link", "use a larger machine, or leave out --thinlto"),
    )
    raise_missing(
        MissingError(f"this needs about {need / GIB:.1f} GiB {what}, and has {have / GIB:.1f}", fix)
        for have, need, what, fix in checks
        if have < need
    )
    return max(min(cpus, memory // GIB), 1), max(min(cpus, memory // max(2 * link, 1)), 1)


def _revision(request: Request, source: Path) -> str:
    """rN if the history tells it, else the commit, else the version."""
    if request.revision:
        if not re.fullmatch(r"\w[\w.+-]*", request.revision):
            raise UsageError(f"--revision cannot be {request.revision!r}", "write it like r500000")
        return f"r{request.revision}" if request.revision.isdecimal() else request.revision
    if (source / ".git").exists():
        try:
            return f"r{revisions.revision_of(source)}"
        except HotforgeError:
            with repository.opened(source) as found:
                if commit := found.commit("HEAD"):
                    return f"g{commit[:12]}"
    paths = source / "cmake/Modules/LLVMVersion.cmake", source / "llvm/CMakeLists.txt"
    text = "".join(path.read_text(errors="replace") for path in paths if path.exists())
    parts = re.findall(r"set\(LLVM_VERSION_(?:MAJOR|MINOR|PATCH) (\d+)\)", text)
    return ".".join(parts[:3]) or "unknown"
