"""Which compilers and recipes the settings of `pgo.build` allow."""

import os
import platform
import shlex
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hotforge.core import MissingError, UsageError, cache
from hotforge.core.credentials import without_credentials
from hotforge.pgo import cross, toolchains
from hotforge.pgo.builders.system import System
from hotforge.pgo.cross import Cross
from hotforge.pgo.pipeline.space import Space
from hotforge.pgo.profiles.bundle import RETRAIN, Bundle, CompilerName
from hotforge.pgo.profiles.counts_file import CountingBuild
from hotforge.pgo.recording.command_line import split_flags
from hotforge.pgo.remedies import REMEDIES
from hotforge.pgo.settings import BuildSettings, RemedySettings
from hotforge.pgo.toolchains import installing, processor
from hotforge.pgo.toolchains.base import Toolchain
from hotforge.pgo.toolchains.gcc import Gcc
from hotforge.pgo.toolchains.recipe import FORMS, Placement, Recipe
from hotforge.pgo.toolchains.rust import Rust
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
    installed = _installed(settings)
    named = None if installing.version_in(settings.compiler) else settings.compiler
    if own and system and system.has_own_compiler and settings.compiler not in (None, own):
        cause = f"{system.name} builds with {own}, and not with {settings.compiler}"
        raise UsageError(cause, "leave out --compiler")
    target = cross.of(settings.target, settings.runner)
    if installed and installed.manylinux:
        baseline = _for_manylinux(installed, own or named, folder or Path.cwd())
    else:
        baseline = toolchains.find(named or own, folder or Path.cwd(), cross=target)
    fixed = dict.fromkeys(requested_transforms(settings, optimisations=True), "on")
    compilers = [baseline]
    if installed and baseline.language == "C" and not installed.manylinux:
        compilers.append(installed)
    elif installed and baseline.language == "C" and named not in (None, "gcc"):
        compilers = [toolchains.find(named)]
    # A search looks beyond $CC, which only names the plain build's compiler.
    elif not settings.compiler and not target and (settings.tune or not os.environ.get("CC")):
        compilers += toolchains.alternatives(baseline, every_version=settings.tune)
    if settings.lto:
        toolchains.require_lto(baseline)
        fixed["lto"] = "on"
        compilers = [each for each in compilers if "lto" in each.knobs]
    elif settings.lto is not None:
        fixed["lto"] = "off"
    space = Space(
        baseline=baseline,
        toolchains=tuple(compilers),
        is_named=bool(named or settings.manylinux),
        fixed=fixed,
        extra_flags=tuple(split_flags(settings.cflags, "--cflags")),
        transforms=tuple(_usable_optimisations()) if settings.tune else (),
        cpu=processor.required(settings.cpu),
    )
    return with_remedies(space, settings, is_for_python=bool(system and system.makes.is_for_python))


def _installed(settings: BuildSettings) -> Gcc | None:
    """The gcc that the settings ask hotforge to install."""
    version = installing.version_in(settings.compiler)
    if (version or settings.manylinux) and settings.target:
        raise UsageError("hotforge installs no cross compiler", "leave out --manylinux and gcc@")
    return (
        installing.gcc(version, settings.manylinux or "") if version or settings.manylinux else None
    )


def _for_manylinux(installed: Gcc, name: str | None, folder: Path) -> Toolchain:
    """The plain build's compiler. For Rust, the installed gcc links and compiles the C."""
    if name != "rustc":
        return installed
    rust = toolchains.find(name, folder)
    assert isinstance(rust, Rust)
    return replace(rust, gcc=installed, manylinux=installed.manylinux, pins=installed.pins)


def of_counts(settings: BuildSettings, build: CountingBuild, folder: Path) -> Toolchain:
    """The compiler that made an instrumented build. Raises if the settings ask for other code."""
    target, again = cross.of(settings.target, settings.runner), "or run pgo.instrument again"
    _require_machine(build.machine, target, "the counts are")
    toolchain = _saved(build.compiler, settings.compiler, folder, target, _installed(settings))
    if not _matches(toolchain, build.compiler):
        raise UsageError(
            f"the counts are from {build}, and this is {toolchain.compiler}",
            f"name that compiler with --compiler, {again}",
        )
    now = settings_of_code(settings)
    differing = [flag for flag, digest in now.items() if build.settings.get(flag) != digest]
    if (lto := build.options.get("lto")) and settings.lto not in (None, lto != "off"):
        differing.append("--lto")
    if differing:
        raise UsageError(
            f"the counts are from {build}, which was built with another {' and '.join(differing)}",
            f"give what pgo.instrument was given, {again}",
        )
    return toolchain


def settings_of_code(settings: BuildSettings) -> dict[str, str]:
    """A digest of each flag that the instrumented and the optimised build must share."""
    values = {
        "--build": settings.build,
        "--option": sorted(settings.option),
        "--prefix": settings.prefix,
        "--cflags": split_flags(settings.cflags, "--cflags"),
        "--cpu": processor.required(settings.cpu),
    }
    return {flag: cache.key(value)[:16] for flag, value in values.items()}


def counted_space(
    settings: BuildSettings, build: CountingBuild, system: System | None, folder: Path | None
) -> Space:
    """The recipes that collected counts fit. Their compiler also makes the plain build."""
    toolchain = of_counts(settings, build, folder or Path.cwd())
    name = settings.compiler or _name_of(build.compiler, toolchain.cross)
    if settings.manylinux and toolchain.pins:
        name = settings.compiler or toolchain.compiler.family
    space = search_space(replace(settings, compiler=name), system, folder)
    options = {knob: each for knob, each in build.options.items() if knob != "context-sensitive"}
    if any(option not in toolchain.knobs.get(knob, ()) for knob, option in options.items()):
        raise UsageError(f"the counts of {build} need a newer hotforge", "upgrade hotforge")
    defaults = {knob: next(iter(toolchain.knobs[knob])) for knob in toolchain.knobs_of_counts}
    return replace(
        space,
        fixed={**space.fixed, **defaults, **options},
        transforms=space.transforms if settings.train else (),
    )


def _require_machine(machine: str, target: Cross | None, subject: str) -> None:
    if machine != (own := target.machine if target else platform.machine()):
        is_native = machine == platform.machine()
        raise UsageError(
            f"{subject} from a build for {machine}, and this one is for {own}",
            "leave out --target" if is_native else f"give --target {machine}-linux-gnu",
        )


def with_remedies(space: Space, settings: RemedySettings, *, is_for_python: bool) -> Space:
    """Add the remedies that the settings force, and those that they leave to the time profile."""
    choices = {
        n: choice for n, remedy in REMEDIES.items() if (choice := remedy.choose(settings, None))
    }
    forced = {name: each.option for name, each in choices.items() if each.is_forced}
    optional = {name: each.option for name, each in choices.items() if not each.is_forced}
    if is_for_python and forced:
        raise UsageError(
            "only a program can have another allocator or its libraries linked in: in a wheel, "
            "two allocators would free each other's memory",
            "leave out --allocator, --huge-pages and --link-libraries",
        )
    return replace(
        space, forced_remedies=forced, optional_remedies={} if is_for_python else optional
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
    target = cross.of(settings.target, settings.runner)
    _require_machine(bundle.machine, target, "the profile is")
    recipe = saved_recipe(bundle, folder, settings.compiler, target)
    recipe = replace(recipe, flags=_with_secrets(bundle, settings.cflags))
    _require_nothing_new(settings, recipe)
    choices = {
        name: each.choose(settings, bundle.remedies.get(name)) for name, each in REMEDIES.items()
    }
    kept = {
        name: choice.option
        for name, choice in choices.items()
        if choice and name in bundle.remedies
    }
    space = replace(Space.of(replace(recipe, remedies=kept)), has_saved_counts=True)
    asked = with_remedies(space, settings, is_for_python=bool(bundle.python_abi)).forced_remedies
    forced = {name: choice.option for name in asked if (choice := choices[name])}
    baseline, notes = _saved_baseline(bundle, recipe.toolchain, folder)
    return replace(space, baseline=baseline, forced_remedies=forced), [*bundle.notes, *notes]


def saved_recipe(
    bundle: Bundle, folder: Path, compiler: str | None = None, target: Cross | None = None
) -> Recipe:
    toolchain = _saved(bundle.compiler, compiler, folder, target, _pinned(bundle))
    if not _matches(toolchain, bundle.compiler):
        raise UsageError(
            f"the profile was made with {bundle.compiler}, and this is {toolchain.compiler}",
            f"name that compiler with --compiler, {RETRAIN}",
        )
    if unknown := {*bundle.transforms, *bundle.remedies} - {*TRANSFORMS, *REMEDIES}:
        raise UsageError(f"the profile needs {', '.join(sorted(unknown))}", "upgrade hotforge")
    untrained = toolchain.untrained_flags
    has_them = set(untrained) <= set(bundle.codegen_flags)
    return Recipe(
        toolchain,
        bundle.flags,
        bundle.codegen_flags + (() if has_them else untrained),
        transforms=bundle.transforms,
        remedies=bundle.remedies,
        cpu=bundle.cpu,
        hot={
            each.name: Placement(
                each.path, next((f for f in FORMS if f == each.form), "plain"), each.reason
            )
            for each in bundle.hot
        },
    )


def _with_secrets(bundle: Bundle, cflags: str) -> tuple[str, ...]:
    """The bundle's flags, with the user's own in the place of those that held a secret."""
    given = {without_credentials(flag): flag for flag in split_flags(cflags, "--cflags")}
    if lacking := [flag for flag in bundle.withheld_flags if flag not in given]:
        cause = f"the profile was made with {shlex.join(lacking)}, whose secret it does not hold"
        raise UsageError(cause, "give that flag again, in full, with --cflags")
    return tuple(given[flag] if flag in bundle.withheld_flags else flag for flag in bundle.flags)


def _saved_baseline(bundle: Bundle, own: Toolchain, folder: Path) -> tuple[Toolchain, list[str]]:
    wanted = bundle.plain_compiler
    if wanted == bundle.compiler:
        return own, []
    if bundle.manylinux and (installed := _pinned(bundle)):
        return installed, []
    baseline = own
    with suppress(MissingError):
        found = _find(_name_of(wanted, own.cross) if wanted else None, folder, own.cross)
        is_other = found.compiler.family != own.compiler.family
        if found.language == own.language and (is_other or (wanted and _matches(found, wanted))):
            baseline = found
    if wanted and _matches(baseline, wanted):
        return baseline, []
    if wanted:
        return baseline, [f"there is no {wanted} here, so the plain build is {baseline.compiler}'s"]
    if baseline == own:
        return baseline, []
    return baseline, [f"the bundle names no plain compiler, so it is {baseline.compiler}"]


def _pinned(bundle: Bundle) -> Gcc | None:
    level = bundle.manylinux and installing.level_of(bundle.manylinux)
    return installing.gcc("", level, bundle.toolchain_pins) if bundle.toolchain_pins else None


def _saved(
    saved: CompilerName, name: str | None, folder: Path, target: Cross | None, installed: Gcc | None
) -> Toolchain:
    """The compiler for counts that this one made, unless the user gives another `name`."""
    if installed and installed.manylinux and saved.family != "clang":
        return _for_manylinux(installed, saved.family, folder)
    if installed and _matches(installed, saved):
        return installed
    name = None if installing.version_in(name) else name
    return _find(name or _name_of(saved, target), folder, target)


def _find(name: str | None, folder: Path, target: Cross | None) -> Toolchain:
    return toolchains.find(name, folder, instrumenting=False, cross=target)


def _name_of(compiler: CompilerName, target: Cross | None) -> str:
    versioned = f"{compiler.family}-{compiler.version[0]}"
    prefix = f"{target.triple}-" if target and compiler.family == "gcc" else ""
    return versioned if shutil.which(prefix + versioned) else compiler.family


def _matches(toolchain: Toolchain, saved: CompilerName) -> bool:
    own, parts = toolchain.compiler, toolchain.version_parts
    return (saved.family, saved.version[:parts]) == (own.family, own.version[:parts])


def _require_nothing_new(settings: BuildSettings, saved: Recipe) -> None:
    new = [f for f in split_flags(settings.cflags, "--cflags") if f not in saved.flags]
    if settings.lto not in (None, saved.has_lto):
        new.append("--lto" if settings.lto else "--no-lto")
    if settings.cpu != "auto" and processor.required(settings.cpu) != saved.cpu:
        new.append(f"--cpu={settings.cpu}")
    transforms = requested_transforms(settings, optimisations=True)
    new += [f"--{name}" for name in transforms if name not in saved.transforms]
    if new:
        raise UsageError(
            f"the profile was made without {shlex.join(new)}, and flags must be equal "
            "in the instrumented and the optimised build",
            f"leave out {shlex.join(new)}, {RETRAIN}",
        )
