"""The objects that hotforge links into a build, above all the runtime of instrumented code."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from hotforge.core import MissingError, UsageError, cache, files, process
from hotforge.core.identity import file_identity
from hotforge.pgo import assets, c_compiler
from hotforge.pgo.toolchains.base import Profiling, Toolchain

OBJECT = "runtime.o"

_SOURCE = assets.FOLDER / "runtime.c"


def compiled(store: cache.Cache, toolchain: Toolchain, flags: Sequence[str] = ()) -> Path:
    """The runtime's object file. Raises unless the compiler takes the flags and can link it."""
    key = cache.key(toolchain.identity(), list(flags), files.file_digest(_SOURCE))
    entry = store.entry("runtime", key, lambda folder: toolchain.build_runtime(flags, folder))
    return entry / OBJECT


def link_flags(store: cache.Cache, toolchain: Toolchain, profiling: Profiling) -> list[str]:
    """What a link of instrumented code needs, beside the compiler's own library."""
    if profiling.collects_for:
        linked = _collector(store, toolchain, profiling.collects_for)
        own = "-Wl,--wrap=getenv,--wrap=__gcov_dump,--wrap=__gcov_reset"
    else:
        # LLVM copies the build id into the profile, which would then change with every edit.
        linked, own = compiled(store, toolchain), "-Wl,--build-id=0x0000000000000000"
    # nodelete: the runtime's signal handlers must outlive a dlclose.
    return [str(linked), own, "-pthread", "-Wl,-z,nodelete"]


def build(
    toolchain: Toolchain,
    folder: Path,
    *,
    check: Sequence[str],
    link: Sequence[str],
    fix: str,
) -> None:
    """Compile the runtime, then run the compiler with the arguments of both trials."""
    compiler, cc = toolchain.compiler, toolchain.runtime_compiler
    process.run([*cc, "-O1", "-fPIC", "-c", _SOURCE, "-o", OBJECT], cwd=folder).check(
        "compiling hotforge's runtime", "install the C library's headers"
    )
    if not (checked := process.run([compiler.cc, *check], cwd=folder)).ok:
        cause = f"{compiler} refuses the flags:\n{checked.stderr.strip()}"
        raise UsageError(cause, "correct --cflags")
    if not (linked := process.run([compiler.cc, *link, "-o", "trial"], cwd=folder)).ok:
        cause = f"{compiler} cannot link instrumented code:\n{linked.stderr.strip()}"
        raise MissingError(cause, fix)
    (folder / "trial").unlink()


def _collector(store: cache.Cache, toolchain: Toolchain, build: str) -> Path:
    """The runtime of a build that counts in service. `build` is the line that describes it."""
    cc, *options = toolchain.runtime_compiler
    options += [f"-DBUILD={json.dumps(build)}", f'-DBUILD_ID="{cache.key(build)[:10]}"']
    return small_object(store, "collector.c", *options, cc=cc)


def small_object(store: cache.Cache, asset: str, *options: str, cc: str | None = None) -> Path:
    """One of the C files among the assets, as an object that any of the compilers can link."""
    source, cc = assets.FOLDER / asset, cc or c_compiler.of_system()
    flags = ["-O2", "-fPIC", *options]

    def fill(folder: Path) -> None:
        shutil.copy(source, folder)
        process.run([cc, *flags, "-c", asset, "-o", "hotforge.o"], cwd=folder).check(
            f"compiling hotforge's {asset}", "install the headers that it names"
        )

    key = cache.key(file_identity(shutil.which(cc) or cc), flags, files.file_digest(source))
    return store.entry("object", key, fill) / "hotforge.o"
