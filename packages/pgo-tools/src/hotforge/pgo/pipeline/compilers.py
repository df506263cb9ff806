"""Which compilers and recipes the settings of `pgo.build` allow."""

import os
import shlex
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hotforge.core import MissingError, UsageError
from hotforge.pgo import toolchains
from hotforge.pgo.builders.system import System
from hotforge.pgo.pipeline.space import ALLOCATOR, Space
from hotforge.pgo.pipeline.tuning import remedies
from hotforge.pgo.profiles.bundle import RETRAIN, Bundle, CompilerName
from hotforge.pgo.remedies import allocators
from hotforge.pgo.settings import BuildSettings
from hotforge.pgo.toolchains import wrappers
from hotforge.pgo.toolchains.base import Toolchain
from hotforge.pgo.toolchains.recipe import Recipe, Remedies
from hotforge.pgo.transforms import TRANSFORMS


def requested_transforms(settings: object, *, optimisations: bool) -> tuple[str, ...]:
    """The transforms of one sort whose switches are on."""
    return tuple(
        name
        for name, transform in TRANSFORMS.items()
        if transform.is_optimisation == optimisations and getattr(settings, name, False)
    )


def search_space(settings: BuildSettings, system: System | None, folder: Path | None) -> Space:
    """`system` and `folder` are None for source that has not been fetched."""
    own = system.compiler(folder) if system and folder else None
    if own and system and system.has_own_compiler and settings.compiler not in (None, own):
        cause = f"{system.name} builds with {own}, and not with {settings.compiler}"
        raise UsageError(cause, "leave out --compiler")
    baseline = toolchains.find(settings.compiler or own, folder or Path.cwd())
    fixed = dict.fromkeys(requested_transforms(settings, optimisations=True), "on")
    compilers = [baseline]
    # A search looks beyond $CC, which only names the plain build's compiler.
    if not settings.compiler and (settings.tune or not os.environ.get("CC")):
        compilers += toolchains.alternatives(baseline, every_version=settings.tune)
    if settings.lto:
        toolchains.require_lto(baseline)
        fixed["lto"] = "on"
        compilers = [each for each in compilers if "lto" in each.knobs]
    return Space(
        baseline=baseline,
        toolchains=tuple(compilers),
        fixed=fixed,
        extra_flags=tuple(wrappers.split_flags(settings.cflags, "--cflags")),
        transforms=tuple(_usable_optimisations()) if settings.tune else (),
        remedies=remedies.knobs(settings, bool(system and system.makes.is_for_python)),
        cpu=remedies.required_cpu(settings),
    )


def _usable_optimisations() -> list[str]:
    usable = []
    for name, transform in TRANSFORMS.items():
        with suppress(MissingError):
            if transform.is_optimisation:
                transform.require_tools()
                usable.append(name)
    return usable


def saved_space(settings: BuildSettings, bundle: Bundle, folder: Path) -> tuple[Space, list[str]]:
    """The bundle's recipe, with the plain compiler of the run that made it, and notes."""
    recipe = saved_recipe(settings, bundle, folder)
    if recipe.remedies.allocator != "system":
        allocators.find(recipe.remedies.allocator, recipe.remedies.huge_pages)
    baseline, notes = _saved_baseline(bundle, recipe.toolchain.with_default_flags(()), folder)
    return replace(Space.of(recipe), baseline=baseline), notes


def saved_recipe(settings: BuildSettings, bundle: Bundle, folder: Path) -> Recipe:
    toolchain = _find(settings.compiler or _name_of(bundle.compiler), folder)
    if not _matches(toolchain, bundle.compiler):
        raise UsageError(
            f"the profile was made with {bundle.compiler}, and this is {toolchain.compiler}",
            f"name that compiler with --compiler, {RETRAIN}",
        )
    if unknown := set(bundle.transforms) - TRANSFORMS.keys():
        raise UsageError(f"the profile needs {', '.join(sorted(unknown))}", "upgrade hotforge")
    _require_nothing_new(settings, toolchain, bundle)
    return Recipe(
        toolchain.with_default_flags(bundle.default_flags),
        bundle.flags,
        bundle.codegen_flags,
        bundle.context_sensitive,
        bundle.transforms,
        _saved_remedies(settings, bundle),
    )


def _remedies_of(bundle: Bundle) -> Remedies:
    try:
        return Remedies(
            **{**bundle.remedies, "binaries": tuple(bundle.remedies.get("binaries", ()))}
        )
    except TypeError:
        raise UsageError("the profile needs an unknown remedy", "upgrade hotforge") from None


def _saved_remedies(settings: BuildSettings, bundle: Bundle) -> Remedies:
    """The bundle's, as far as the flags that turn a remedy off or on leave them."""
    saved, allowed = _remedies_of(bundle), remedies.knobs(settings, bool(bundle.python_abi))
    if settings.cpu != "auto" and remedies.required_cpu(settings) != saved.cpu:
        cause = (
            f"the profile was made with --cpu {saved.cpu or 'auto'}, which every build must have"
        )
        raise UsageError(cause, f"leave out --cpu, {RETRAIN}")
    allocator = saved.allocator
    if settings.allocator != "auto" or (settings.huge_pages and not saved.change_memory):
        allocator = allowed[ALLOCATOR][0]
    is_kept = allocator == saved.allocator and settings.allocator != "system"
    huge_pages = saved.huge_pages if is_kept else allocator != "system"
    if settings.huge_pages is not None:
        huge_pages = settings.huge_pages
    return replace(
        saved,
        allocator=allocator,
        huge_pages=huge_pages,
        own_libraries=saved.own_libraries
        if settings.link_libraries is None
        else settings.link_libraries,
        dispatch=saved.dispatch if settings.cpu == "auto" else "",
    )


def _saved_baseline(bundle: Bundle, own: Toolchain, folder: Path) -> tuple[Toolchain, list[str]]:
    wanted = bundle.plain_compiler
    if wanted == bundle.compiler:
        return own, []
    baseline = own
    with suppress(MissingError):
        found = _find(_name_of(wanted) if wanted else None, folder)
        if found.language == own.language and found.compiler.family != own.compiler.family:
            baseline = found
    if wanted and _matches(baseline, wanted):
        return baseline, []
    if wanted:
        return baseline, [f"there is no {wanted} here, so the plain build is {baseline.compiler}'s"]
    if baseline == own:
        return baseline, []
    return baseline, [f"the bundle names no plain compiler, so it is {baseline.compiler}"]


def _find(name: str | None, folder: Path) -> Toolchain:
    return toolchains.find(name, folder, instrumenting=False)


def _name_of(compiler: CompilerName) -> str:
    versioned = f"{compiler.family}-{compiler.version[0]}"
    return versioned if shutil.which(versioned) else compiler.family


def _matches(toolchain: Toolchain, saved: CompilerName) -> bool:
    own, parts = toolchain.compiler, toolchain.version_parts
    return (saved.family, saved.version[:parts]) == (own.family, own.version[:parts])


def _require_nothing_new(settings: BuildSettings, toolchain: Toolchain, bundle: Bundle) -> None:
    asked = wrappers.split_flags(settings.cflags, "--cflags")
    new = [flag for flag in asked if flag not in bundle.flags]
    if settings.lto:
        toolchains.require_lto(toolchain)
        if toolchain.knobs["lto"]["on"].flags[0] not in bundle.flags:
            new.append("--lto")
    transforms = requested_transforms(settings, optimisations=True)
    new += [f"--{name}" for name in transforms if name not in bundle.transforms]
    if new:
        raise UsageError(
            f"the profile was made without {shlex.join(new)}, and flags must be equal "
            "in the instrumented and the optimised build",
            f"leave that out, {RETRAIN}",
        )
