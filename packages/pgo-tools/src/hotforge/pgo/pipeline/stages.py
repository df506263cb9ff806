"""The stages that make a build from a recipe, each with the proof that it did its job."""

import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from hotforge.core import UsageError, cache
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.builders import target
from hotforge.pgo.builders.stand_ins import StandIns
from hotforge.pgo.builders.target import Built
from hotforge.pgo.monitor.inputs import Inputs
from hotforge.pgo.pipeline import collected
from hotforge.pgo.pipeline.collected import Collected
from hotforge.pgo.pipeline.plan import Plan, Work
from hotforge.pgo.profiles import bundle, functions, gcno, inspection
from hotforge.pgo.profiles.bundle import Bundle
from hotforge.pgo.profiles.counts_file import CountingBuild
from hotforge.pgo.profiles.functions import Staleness
from hotforge.pgo.remedies import REMEDIES, relinking
from hotforge.pgo.remedies.programs import Programs
from hotforge.pgo.toolchains.base import Compilation, Injection
from hotforge.pgo.toolchains.recipe import Recipe
from hotforge.pgo.transforms import TRANSFORMS
from hotforge.pgo.transforms.base import Context, Transform
from hotforge.pgo.workloads import training
from hotforge.pgo.workloads.training import Profile, ProfileError

MAX_MISSED_SHARE = 0.1
"""The share of trained functions whose profile may be missed, since system headers differ."""


class MismatchError(ProfileError):
    """Some function has another control flow than it had in the instrumented build."""


@dataclass(frozen=True, kw_only=True)
class Build:
    """A plain or an optimised build, after its remedies and transforms."""

    recipe: Recipe
    injection: Injection
    compiled: Built
    """The build as the project's build system made it."""
    linked: Artifact
    """That with its remedies, and before any transform."""
    artifact: Artifact
    inputs: Sequence[Inputs]
    """What each build on the way to this one read."""
    profile_folders: Sequence[Path] = ()
    functions: int = 0
    profiled_functions: int = 0
    stale_share: float | None = None
    notes: Sequence[str] = ()

    @property
    def seconds(self) -> float:
        return self.compiled.seconds

    def profile_files(self) -> dict[str, bytes]:
        paths = (path for folder in self.profile_folders for path in folder.iterdir())
        return {path.name: path.read_bytes() for path in paths}


@dataclass(frozen=True)
class Baseline:
    """What a candidate takes from the plain build."""

    build: Build
    trained: tuple[str, ...]
    """The programs and libraries that training runs."""
    has_threads: bool
    stand_ins: StandIns
    is_tested: bool
    """Whether a candidate's other programs must be its own, since tests will judge it by them."""


def make_plain(work: Work) -> Build:
    recipe = Recipe(work.plan.space.baseline)
    built = work.target.build(recipe.toolchain, Injection(), work.cache)
    return _as_compiled(work, recipe, Injection(), built)


def _as_compiled(work: Work, recipe: Recipe, injection: Injection, built: Built) -> Build:
    """A build without a profile, with the transforms that package it."""
    build = Build(
        recipe=recipe,
        injection=injection,
        compiled=built,
        linked=built.artifact,
        artifact=built.artifact,
        inputs=[built.inputs],
    )
    return _transformed(work, build)


def make_candidate(work: Work, plain: Baseline, recipe: Recipe) -> Build:
    recipe = _with_exceptions(recipe, plain.build.compiled.compilations)
    if saved := work.plan.bundle:
        build = _from_bundle(work, plain, recipe, saved)
    elif counts := work.plan.counts:
        build = _from_counts(work, plain, recipe, counts)
    else:
        build = _from_training(work, plain, recipe)
    build = _with_remedies(work, build, plain.trained)
    build = _transformed(work, build)
    return _with_untrained_binaries_plain(work, build, plain)


def _with_exceptions(recipe: Recipe, plain: Sequence[Compilation]) -> Recipe:
    """Add the sources that the plain build has shown to need care."""
    reorders = recipe.has_c_lto and recipe.toolchain.lto_reorders_constructors
    return replace(
        recipe,
        without_lto=tuple(
            sorted({p for c in plain if c.has_constructors and reorders for p in c.paths})
        ),
        untouched=tuple(
            sorted(
                {*recipe.untouched, *(p for c in plain if c.has_simd_reduction for p in c.paths)}
            )
        ),
    )


def instrumenting(recipe: Recipe, first_profile: Path | None) -> Injection:
    codegen_flags = recipe.codegen_flags if first_profile else ()
    return Injection(
        flags=recipe.flags, codegen_flags=codegen_flags, instrument=True, profile=first_profile
    )


def optimising(recipe: Recipe, profile: Path) -> Injection:
    return Injection(
        flags=recipe.flags,
        codegen_flags=recipe.codegen_flags,
        profile=profile,
        cpu=recipe.cpu,
        without_lto=recipe.without_lto,
        untouched=recipe.untouched,
        keep_relocations=any(TRANSFORMS[name].needs_relocations for name in recipe.transforms),
    )


def transforms_of(plan: Plan, recipe: Recipe) -> list[Transform]:
    asked = (*recipe.transforms, *plan.packaging)
    return [
        each for each in TRANSFORMS.values() if each.name in asked or each.is_implied_by(recipe)
    ]


def make_collecting(
    work: Work, recipe: Recipe, described: CountingBuild, *, is_atomic: bool
) -> Artifact:
    """The instrumented build that `pgo.instrument` delivers."""
    injection = instrumenting(recipe, None)
    injection = replace(injection, has_threads=is_atomic, collects_for=described.as_line())
    built = _require_instrumented(work.target.build(recipe.toolchain, injection, work.cache))
    return _as_compiled(work, recipe, injection, built).artifact


def _instrumented(work: Work, plain: Baseline, recipe: Recipe, first: Profile | None) -> Built:
    injection = instrumenting(recipe, first.folder if first else None)
    stand_ins = plain.stand_ins.links + plain.stand_ins.compilations
    injection = replace(injection, has_threads=plain.has_threads, stand_ins=stand_ins)
    return _require_instrumented(work.target.build(recipe.toolchain, injection, work.cache))


def _require_instrumented(built: Built) -> Built:
    if not built.compilations or not built.artifact.instrumented():
        raise ProfileError(
            f"the native code in {built.artifact.path.name} was not compiled through hotforge: "
            "the project ships it ready-made, or names its compiler by an absolute path",
            "remove old build products from the source, and let the build use $CC and $CXX, "
            "or for Rust its release profile; Fortran needs gcc and its gfortran",
        )
    return built


def _trained(work: Work, plain: Baseline, recipe: Recipe, first: Profile | None) -> Profile:
    built = _instrumented(work, plain, recipe, first)
    profile = training.train(
        work.plan.workload, recipe.toolchain, built.artifact, built.folder, work.cache, first
    )
    return replace(profile, inputs=(*(first.inputs if first else ()), built.inputs))


def _using(plain: Baseline, recipe: Recipe, profile: Profile) -> Injection:
    """What the optimised build adds. A tool that rewrites binaries needs all of them prepared."""
    injection = optimising(recipe, profile.folder)
    if injection.keep_relocations:
        return injection
    compilations = () if plain.is_tested else plain.stand_ins.compilations
    return replace(injection, stand_ins=plain.stand_ins.links + compilations)


def _from_training(work: Work, plain: Baseline, recipe: Recipe) -> Build:
    profile = _trained(work, plain, recipe, None)
    if recipe.context_sensitive:
        profile = _trained(work, plain, recipe, profile)
    try:
        return _optimised(work, _using(plain, recipe, profile), recipe, profile, None)
    except MismatchError:
        if (retrained := recipe.with_early_flags_trained()) == recipe:
            raise
        return _from_training(work, plain, retrained)


def _from_bundle(work: Work, plain: Baseline, recipe: Recipe, saved: Bundle) -> Build:
    """On other code than the bundle's, the build also tells how much of the profile still fits."""
    profile = Profile(bundle.unpacked(saved.profile, work.store), saved.functions)
    injection, is_changed = (
        _using(plain, recipe, profile),
        saved.source_digest != work.target.digest,
    )
    if not is_changed and not saved.is_outdated:
        return _optimised(work, injection, recipe, profile, None)
    injection, built, found = _surveyed(work, recipe, injection, profile.folder)
    if is_changed:
        cause = f"the profile was made from other source ({saved.package})"
        _require_fresh_enough(work, found, cause, bundle.RETRAIN)
    # Only a profile that lacked its priors changes here. Any other finds its build in the cache.
    profile = replace(profile, folder=_with_priors(work, profile.folder, built))
    return _optimised(work, replace(injection, profile=profile.folder), recipe, profile, found)


def _from_counts(work: Work, plain: Baseline, recipe: Recipe, counts: Collected) -> Build:
    """The instrumented build is made again, for the names and the priors of its functions."""
    built, tools = _instrumented(work, plain, recipe, None), recipe.toolchain.profiles
    counted = _with_priors(work, collected.profile(counts, None, tools, work.store), built)
    profile, found = Profile(counted, 0, inputs=[built.inputs]), None
    if work.plan.workload.train:
        trained = _trained(work, plain, recipe, None)
        mixed = collected.profile(counts, trained.folder, tools, work.store)
        profile = replace(trained, folder=_with_priors(work, mixed, built))
    injection = _using(plain, recipe, profile)
    if counts.build.source_digest != work.target.digest:
        injection, _, found = _surveyed(work, recipe, injection, counted)
        cause = f"the counts are from other source, that of {counts.build}"
        _require_fresh_enough(work, found, cause, "or build the source that was instrumented")
    return _optimised(work, injection, recipe, profile, found)


def _surveyed(
    work: Work, recipe: Recipe, injection: Injection, profile: Path
) -> tuple[Injection, Built, Staleness]:
    """The optimised build's injection, a build that lists its functions, and what is stale."""
    tools = recipe.toolchain.profiles
    with work.store.scratch() as folder:
        if tools.surveys_apart:
            shutil.copytree(profile, folder, dirs_exist_ok=True)
            tools.write_empty(folder)  # LLVM then warns of every function, with its hash.
            survey = Injection(flags=recipe.flags, profile=folder, survey=True)
        else:
            injection = survey = replace(injection, survey=True)
        built = work.target.build(recipe.toolchain, survey, work.cache)
    members = {path.name: path.read_bytes() for path in profile.iterdir()}
    counted = functions.read(members, tools.llvm_profdata)
    usable = tools.surveyed(built.folder, built.compilations)
    return injection, built, functions.staleness(counted, usable)


def _require_fresh_enough(work: Work, found: Staleness, cause: str, other_fix: str) -> None:
    if found.share > work.plan.max_stale:
        fix = f"allow that with --max-stale {math.ceil(found.share * 100) / 100:g}, {other_fix}"
        raise UsageError(f"{cause}: {found}", fix)


def _with_priors(work: Work, profile: Path, built: Built) -> Path:
    def fill(folder: Path) -> None:
        shutil.copytree(profile, folder, dirs_exist_ok=True)
        gcno.complete(folder, built.folder)

    return work.store.entry("bundle", cache.key(profile, built.folder), fill)


def _optimised(
    work: Work, injection: Injection, recipe: Recipe, profile: Profile, staleness: Staleness | None
) -> Build:
    tools = recipe.toolchain.profiles
    with work.store.scratch() as scratch:
        tools.require_readable(profile.folder, scratch)
    built = work.target.build(recipe.toolchain, injection, work.cache)
    if left := built.artifact.instrumented():
        raise ProfileError(
            f"the optimised build still has instrumentation, in {', '.join(left)}",
            "remove coverage and profiling flags from the project's build",
        )
    counts = tools.counts(profile.folder)
    trained, misses = sum(map(bool, counts.values())), tools.misses(counts, built.compilations)
    fix = "make the build give the compiler the same code and flags every time, and train again"
    if misses.mismatches and not staleness:
        shown = "".join(f"\n  | {line}" for line in misses.mismatches[:5])
        raise MismatchError(f"the profile does not fit the code that was compiled:{shown}", fix)
    missed = len(misses.functions)
    named = inspection.named(misses.functions, counts, profile.folder)
    missed_many = missed > MAX_MISSED_SHARE * trained and not staleness
    if not built.compilations or not trained or missed_many:
        raise ProfileError(
            f"the profile was not applied: the compiler missed it for {missed} "
            f"functions, and training ran {trained}" + (f": {named}" if missed else ""),
            fix,
        )
    notes = list(profile.notes)
    if staleness and staleness.functions:
        notes.append(f"the code has changed since the training: {staleness}")
    elif missed and not staleness:
        notes.append(f"the compiler missed the profile of {missed} functions: {named}")
    return Build(
        recipe=recipe,
        injection=injection,
        compiled=built,
        linked=built.artifact,
        artifact=built.artifact,
        inputs=[*profile.inputs, built.inputs],
        profile_folders=[profile.folder],
        functions=max(profile.functions, len(counts)),
        profiled_functions=trained - (len(staleness.functions) if staleness else missed),
        stale_share=staleness.share if staleness else None,
        notes=notes,
    )


def in_workspace(work: Work, build: Build) -> Built:
    """The same compilation with its workspace, which a build from the cache no longer has."""
    return work.target.build(build.recipe.toolchain, build.injection, work.cache, in_workspace=True)


def _with_remedies(work: Work, build: Build, trained: Sequence[str]) -> Build:
    """Each program that training runs gets those of the recipe's remedies that are safe for it."""
    programs, notes = Programs(build.artifact, work.target.source_folders), list(build.notes)
    by_program: dict[str, dict[str, str]] = {}
    for name, option in build.recipe.remedies.items():
        for program in programs.among(trained):
            if reason := REMEDIES[name].obstacle(programs, program, option):
                notes.append(REMEDIES[name].refusal(program, option, reason))
            else:
                by_program.setdefault(program, {})[name] = option
    applied = {name: option for each in by_program.values() for name, option in each.items()}
    build = replace(build, recipe=replace(build.recipe, remedies=applied), notes=notes)
    if not applied:
        return build
    artifact, read = relinking.apply(
        by_program, programs, partial(in_workspace, work, build), work.cache
    )
    return replace(build, linked=artifact, artifact=artifact, inputs=[*build.inputs, read])


def _transformed(work: Work, build: Build) -> Build:
    context = Context(
        built=build.compiled,
        toolchain=build.recipe.toolchain,
        workload=work.plan.workload,
        cache=work.cache,
        saved_profile=next(iter(build.profile_folders), None) if work.plan.bundle else None,
        has_other_code=bool(work.plan.bundle and work.plan.bundle.is_outdated),
    )
    for transform in transforms_of(work.plan, build.recipe):
        after = transform.apply(build.artifact, context)
        build = replace(
            build,
            artifact=after.artifact,
            profile_folders=[*build.profile_folders, *filter(None, [after.profile])],
            notes=[*build.notes, *after.notes],
        )
    return build


def _with_untrained_binaries_plain(work: Work, build: Build, plain: Baseline) -> Build:
    """No check has run a binary that training never ran, so it is the plain build's."""
    before, after = plain.build.artifact, build.artifact
    untrained = [
        name for name in before.native if name not in plain.trained and name in after.native
    ]
    if not untrained:
        return build

    def fill(folder: Path) -> None:
        (folder / "artifact").mkdir()
        after.with_files({name: before.content(name) for name in untrained}, folder / "artifact")

    entry = work.store.entry("mixed", cache.key(before.path, after.path, untrained), fill)
    return replace(build, artifact=after.at(target.artifact_path(entry)))
