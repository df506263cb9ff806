"""The object that is linked into instrumented code."""

import shutil
from pathlib import Path

from hotforge.core import MissingError, UsageError, cache, files, process
from hotforge.pgo import assets
from hotforge.pgo.recipe import Recipe
from hotforge.pgo.toolchains.rust import Rust

_SOURCE = assets.FOLDER / "runtime.c"


def compiled(store: cache.Cache, recipe: Recipe) -> Path:
    """Also proves that the compiler takes the recipe's flags, and can link instrumented code."""
    toolchain, flags = recipe.toolchain, recipe.flags
    compiler = toolchain.compiler
    if isinstance(toolchain, Rust):
        cc = [shutil.which("cc") or "cc", "-DFOR_RUST"]
        name, text = "main.rs", "fn main() {}\n"
        flags = tuple(flag for flag in flags if not flag.startswith("-Clto"))
        checking, linking = ["--emit=metadata"], ["-Clink-arg=runtime.o"]
    else:
        cc, name, text = [compiler.cc], "main.c", "int main(void) { return 0; }\n"
        checking, linking = ["-fsyntax-only"], ["runtime.o", "-pthread"]

    def fill(folder: Path) -> None:
        process.run([*cc, "-O1", "-fPIC", "-c", _SOURCE, "-o", "runtime.o"], cwd=folder).check(
            "compiling hotforge's runtime", "install the C library's headers"
        )
        (folder / name).write_text(text)
        if not (tried := process.run([compiler.cc, *flags, *checking, name], cwd=folder)).ok:
            cause = f"{compiler} refuses the flags:\n{tried.stderr.strip()}"
            raise UsageError(cause, "correct --cflags")
        link = [compiler.cc, *flags, *toolchain.generate_flags(), name, *linking, "-o", "main"]
        if not (linked := process.run(link, cwd=folder)).ok:
            raise MissingError(
                f"{compiler} cannot link instrumented code:\n{linked.stderr.strip()}",
                toolchain.runtime_fix.replace("-N-", f"-{compiler.version[0]}-"),
            )
        (folder / "main").unlink()

    key = cache.key(compiler.identity(), flags, files.file_digest(_SOURCE))
    return store.entry("runtime", key, fill) / "runtime.o"
