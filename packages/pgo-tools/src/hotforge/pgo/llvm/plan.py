"""What `pgo.llvm` will do. All is checked here, before hours of building."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from hotforge import probes
from hotforge.core import HotforgeError, MissingError, UsageError, files, process
from hotforge.core.errors import collect_missing, lacking_programs, raise_missing, suggest
from hotforge.pgo import toolchains
from hotforge.pgo.llvm import repository, revisions
from hotforge.pgo.llvm.target import Llvm
from hotforge.pgo.pipeline import compilers
from hotforge.pgo.pipeline.space import Space
from hotforge.pgo.settings import LlvmSettings
from hotforge.pgo.toolchains.recipe import Recipe
from hotforge.pgo.transforms import TRANSFORMS

GIB = 1 << 30
# Bytes for each byte under the projects' lib folders, which for LLVM and clang are about 130 MB.
_DISK_FACTOR, _MEMORY_FACTOR = 80, 30


def make_target(settings: LlvmSettings, out: Path) -> Llvm:
    source = Path(settings.source).expanduser().resolve()
    if source.name == "llvm" and not (source / "llvm/CMakeLists.txt").exists():
        source = source.parent
    if not (source / "llvm/CMakeLists.txt").exists():
        cause = f"{source} has no llvm/CMakeLists.txt"
        raise UsageError(cause, "give --source an llvm-project tree")
    _require_usable_commands(settings)
    if wrong := [each for each in settings.define if not re.match(r"[\w:]+=", each)]:
        raise UsageError(f"--define cannot be {wrong[0]!r}", "write NAME=VALUE")
    present = [path.parent.name for path in source.glob("*/CMakeLists.txt")]
    own_project = [settings.tool] if settings.tool in present else []
    projects = own_project if settings.projects is None else _listed(settings.projects)
    for name in set(projects) - set(present):
        raise UsageError(f"{source} has no project {name}", suggest(name, present))
    work = Path(settings.work).expanduser().resolve() if settings.work else out / "llvm-work"
    size = sum(files.tree_size(source / each / "lib") for each in ("llvm", *projects))
    jobs, link_jobs = jobs_that_fit(work, size, settings.thinlto)
    return Llvm(
        source=source,
        tool=settings.tool,
        projects=tuple(projects),
        targets=tuple(_listed(settings.targets)),
        defines=settings.define,
        work=work,
        jobs=jobs,
        link_jobs=link_jobs,
    )


def _listed(text: str) -> list[str]:
    return [word for word in re.split(r"[;,\s]+", text) if word]


def _require_usable_commands(settings: LlvmSettings) -> None:
    """Find what needs no build. The rest shows after the plain build, which comes first."""
    if not re.fullmatch(r"\w[\w.+-]*", settings.tool):
        cause = f"--tool cannot be {settings.tool!r}"
        raise UsageError(cause, "name a program, such as llvm-tblgen")
    if settings.tool != "clang" and not settings.train:
        raise UsageError(f"there is no default training for {settings.tool}", "give --train CMD")
    commands: Sequence[tuple[str, str | None]] = [
        *(("--train", each) for each in settings.train),
        *(("--eval", each) for each in settings.eval),
        ("--check", settings.check),
    ]
    for flag, command in commands:
        if command and not (parsed := process.run(["/bin/sh", "-n", "-c", command])).ok:
            raise UsageError(f"the shell cannot read {flag}: {parsed.stderr.strip()}", "correct it")


def make_recipe(settings: LlvmSettings) -> Recipe:
    """The profile alone, with ThinLTO and the transforms that were asked for."""
    missing = lacking_programs({"cmake": "cmake", "ninja": "ninja-build"})
    transforms = compilers.requested_transforms(settings, optimisations=True)
    for name in transforms:
        with collect_missing(missing):
            TRANSFORMS[name].require_tools()
    with collect_missing(missing):
        preferred = "clang" if settings.thinlto or probes.probe("clang") else None
        toolchain = toolchains.find(settings.compiler or preferred)
        if settings.thinlto:
            toolchains.require_lto(toolchain)
        if not toolchain.compiler.cxx:
            cause = f"{toolchain.compiler} has no C++ compiler of the same version"
            raise MissingError(cause, "install it")
    raise_missing(missing)
    if settings.thinlto and toolchain.compiler.family != "clang":
        raise UsageError(f"{toolchain.compiler} has no ThinLTO", "give --compiler clang")
    fixed = dict.fromkeys(transforms, "on") | {"lto": "off", "jump padding": "off"}
    extra = ["-flto=thin"] * settings.thinlto
    space = Space(baseline=toolchain, toolchains=[toolchain], fixed=fixed, extra_flags=extra)
    return space.default(toolchain)


def jobs_that_fit(work: Path, size: int, thinlto: bool) -> tuple[int, int]:
    """The compile jobs and the link jobs that this machine has room for."""
    granted = probes.probe_all(["cpus", "memory"])
    cpus, memory = granted["cpus"].value or 1, granted["memory"].value or GIB
    free = shutil.disk_usage(next(each for each in (work, *work.parents) if each.exists())).free
    disk, link = size * _DISK_FACTOR, size * _MEMORY_FACTOR * (2 if thinlto else 1)
    if free < disk:
        free += files.tree_size(work)  # What an earlier run built is used again.
    needs = (
        (free, disk, f"of disk in {work}", "make room, or give --work on another disk"),
        (memory, link, "of memory for a link", "use a larger machine, or leave out --thinlto"),
    )
    raise_missing(
        MissingError(f"this needs about {need / GIB:.1f} GiB {what}, and has {have / GIB:.1f}", fix)
        for have, need, what, fix in needs
        if have < need
    )
    return max(min(cpus, memory // GIB), 1), max(min(cpus, memory // max(2 * link, 1)), 1)


def revision_name(given: str | None, source: Path) -> str:
    """rN if the history tells it, else the commit, else the version."""
    if given:
        if not re.fullmatch(r"\w[\w.+-]*", given):
            raise UsageError(f"--revision cannot be {given!r}", "write it like r500000")
        return f"r{given}" if given.isdecimal() else given
    if os.path.exists(source / ".git"):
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
