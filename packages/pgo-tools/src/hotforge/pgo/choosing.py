"""Which compiler and recipe a request gets."""

import os
import shlex
import shutil
from pathlib import Path

from hotforge.core import UsageError
from hotforge.pgo import bundle as bundles
from hotforge.pgo import systems, toolchains, wrappers
from hotforge.pgo.recipe import Recipe, compose
from hotforge.pgo.request import Request
from hotforge.pgo.toolchains import rust
from hotforge.pgo.toolchains.base import Toolchain

PREFERRED_CLANG = 19
"""The oldest whose default recipe is measured to beat gcc's, on average."""


def baseline(
    request: Request, system: str, folder: Path | None, bundle: bundles.Bundle | None
) -> Toolchain:
    """The compiler of the plain build."""
    name = request.compiler
    if bundle and not name:
        versioned = f"{bundle.compiler_family}-{bundle.compiler_version[0]}"
        name = versioned if shutil.which(versioned) else bundle.compiler_family
    if name == "rustc" or (not name and folder and systems.builds_rust(system, folder)):
        return rust.find(folder or Path.cwd())
    if system == "cargo" and name:
        raise UsageError(f"cargo builds with rustc, and not with {name}", "leave out --compiler")
    return toolchains.find(name, instrumenting=bundle is None)


def recipe(request: Request, toolchain: Toolchain, bundle: bundles.Bundle | None) -> Recipe:
    extra = wrappers.split_flags(request.cflags, "--cflags")
    if request.lto:
        toolchains.require_lto(toolchain)
    if bundle is None:
        return compose(_preferred(request, toolchain), fixed_knobs(request), extra)
    asked = [*(toolchain.knobs["lto"]["on"].flags if request.lto else ()), *extra]
    new = [flag for flag in asked if flag not in bundle.flags] + ["--bolt"] * request.bolt
    if new and (new, bundle.bolt) != (["--bolt"], True):
        raise UsageError(
            f"the profile was made without {shlex.join(new)}, and flags must be equal "
            "in the instrumented and the optimised build",
            f"leave out --lto, --bolt and --cflags, {bundles.RETRAIN}",
        )
    return Recipe(toolchain, bundle.flags, bundle.late_flags, bundle.context_sensitive, bundle.bolt)


def _preferred(request: Request, usual: Toolchain) -> Toolchain:
    """Flags may be meant for one compiler, and a front end's environment has chosen its own."""
    is_settled = request.compiler or request.cflags or request.no_isolation or request.tune
    if is_settled or os.environ.get("CC") or usual.compiler.family != "gcc":
        return usual
    for rival in toolchains.rivals(usual):
        is_recent = rival.compiler.family == "clang" and rival.compiler.version >= (
            PREFERRED_CLANG,
        )
        if is_recent and "lto" in rival.knobs:
            return rival
    return usual


def fixed_knobs(request: Request) -> dict[str, str]:
    """What the user's flags have decided, and a search leaves alone."""
    return {knob: "on" for knob, asked in (("lto", request.lto), ("bolt", request.bolt)) if asked}
