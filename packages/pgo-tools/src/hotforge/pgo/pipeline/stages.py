"""The stages that make a build from a recipe, each with the proof that it did its job."""

import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hotforge.core import UsageError
from hotforge.pgo.artifacts import elf
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.builders.target import Baseline, Built
from hotforge.pgo.pipeline.plan import Plan, Work
from hotforge.pgo.profiles import bundle, functions, gcno, profdata
from hotforge.pgo.profiles.functions import Staleness
from hotforge.pgo.remedies import REMEDIES, relinking
from hotforge.pgo.remedies.programs import Programs
from hotforge.pgo.toolchains.base import Profiling
from hotforge.pgo.toolchains.recipe import Recipe
from hotforge.pgo.transforms import TRANSFORMS
from hotforge.pgo.transforms.base import Context, Transform
from hotforge.pgo.workloads import training
from hotforge.pgo.workloads.training import Profile, ProfileError

MAX_MISSED_SHARE = 0.1
"""The share of the counts that may go unused on unchanged source, since system headers differ."""


@dataclass(frozen=True, kw_only=True)
class Build:
    """A plain or an optimised build, after its remedies and transforms."""

    recipe: Recipe
    built: Built
    linked: Artifact
    """With its remedies, and before any transform."""
    artifact: Artifact
    profile_folders: Sequence[Path] = ()
    functions: int = 0
    profiled_functions: int = 0
    stale_share: float | None = None
    notes: Sequence[str] = ()

    def profile_files(self) -> dict[str, bytes]:
        return {
            n: data for each in self.profile_folders for n, data in bundle.files_in(each).items()
        }


def packaged(work: Work, recipe: Recipe, built: Built) -> Build:
    """A build without a profile, with the transforms that package it."""
    build = Build(recipe=recipe, built=built, linked=built.artifact, artifact=built.artifact)
    return _transformed(work, replace(build, recipe=replace(recipe, transforms=())), ())


def make_candidate(
    work: Work, plain: Baseline, recipe: Recipe, profile: Profile | None = None
) -> Build:
    """Without a `profile`, it trains or takes the plan's saved counts."""
    build = _optimised(work, plain, recipe, profile)
    build = _with_remedies(work, build, plain.trained)
    before = plain.built.artifact
    stripped = [n for n in before.native if ".symtab" not in elf.section_names(before.content(n))]
    return _transformed(work, _with_untrained_binaries_plain(work, build, plain), stripped)


def transforms_of(plan: Plan, recipe: Recipe) -> list[Transform]:
    return [
        each for name, each in TRANSFORMS.items() if name in (*recipe.transforms, *plan.packaging)
    ]


def _built(work: Work, plain: Baseline, recipe: Recipe, profiling: Profiling) -> Built:
    record = plain.built.assembly.record
    return record.steps.value(
        profiling.stage,
        (repr(recipe), repr(profiling), record.edit),
        lambda: work.target.build(plain, recipe, profiling, work.steps),
    )


def instrumented(work: Work, plain: Baseline, recipe: Recipe, profiling: Profiling) -> Built:
    """Candidates that differ only in what acts after the training share this build."""
    recipe = replace(recipe.as_proposed, codegen_flags=(), options={}, transforms=(), remedies={})
    built = _built(work, plain, recipe, profiling)
    if not built.artifact.instrumented():
        reasons = "".join(f"\n  {each.path}: {each.reason}" for each in built.placements.values())
        raise ProfileError(
            f"no source of the native code in {built.artifact.path.name} can be compiled again"
            + (f":{reasons}" if reasons else ": hotforge saw no compiler make it"),
            "remove ready-made binaries from the source, and let the build run gcc or clang, "
            "or for Rust use its release profile",
        )
    return built


def trained(work: Work, plain: Baseline, recipe: Recipe) -> tuple[Profile, Built]:
    counting = Profiling(has_threads=plain.has_threads, is_brief=plain.is_brief)
    built = instrumented(work, plain, recipe, counting)
    workload, toolchain = work.plan.workload, recipe.toolchain
    return training.train(
        workload, toolchain, built.artifact, built.listing, work.store, work.steps
    ), built


def _saved(work: Work, plain: Baseline, recipe: Recipe) -> Path | None:
    """A bundle's profile or the collected counts, fitted to this build."""
    plan, saved = work.plan, work.plan.bundle.profile if work.plan.bundle else None
    saved = plan.counts.profile if plan.counts else saved

    def fill(folder: Path) -> None:
        bundle.unpack(saved or {}, folder)
        work.target.fit(plain, recipe, folder, work.steps)

    key = repr(recipe.toolchain), recipe.flags
    return None if saved is None else plain.built.assembly.record.steps.folder("fitted", key, fill)


def _profile(work: Work, plain: Baseline, recipe: Recipe, saved: Path | None) -> Profile:
    plan = work.plan
    if saved and (not plan.counts or not plan.workload.train):
        return Profile(saved, plan.bundle.functions if plan.bundle else 0)
    own, built = trained(work, plain, recipe)
    if not saved or not plan.counts:
        return own
    parts = [(1, saved), (plan.counts.weight_of_training, own.folder)]

    def fill(folder: Path) -> None:
        shutil.copytree(saved, folder, dirs_exist_ok=True)
        recipe.toolchain.profiles.combine(parts, folder)
        gcno.complete(folder, built.listing.notes)

    key = [(weight, bundle.folder_key(folder)) for weight, folder in parts]
    return replace(own, folder=work.steps.folder("sum", key, fill))


def _with_attributes(work: Work, profile: Profile, recipe: Recipe) -> Profile:
    """They lie beside the counts, and so go into the bundle and its export."""

    def fill(folder: Path) -> None:
        shutil.copytree(profile.folder, folder, dirs_exist_ok=True)
        with (folder / profdata.ATTRIBUTES).open("a", encoding="utf-8") as file:
            file.writelines(f"{line}\n" for line in recipe.attributes)

    if not recipe.attributes:
        return profile
    key = bundle.folder_key(profile.folder), recipe.attributes
    return replace(profile, folder=work.steps.folder("attributes", key, fill))


def _optimised(work: Work, plain: Baseline, recipe: Recipe, profile: Profile | None) -> Build:
    plan, tools, saved = work.plan, recipe.toolchain.profiles, _saved(work, plain, recipe)
    profile = _with_attributes(work, profile or _profile(work, plain, recipe, saved), recipe)
    with work.store.scratch() as scratch:
        tools.require_readable(profile.folder, scratch)
    origin = plan.counts.build if plan.counts else plan.bundle
    is_changed = bool(origin and origin.source_digest != work.target.digest)
    is_cheap = work.target.replaces_objects and recipe.toolchain.language == "C"
    profiling = Profiling(profile=profile.folder, lists_functions=bool(saved) or is_cheap)
    built = _built(work, plain, replace(recipe, options={}, remedies={}), profiling)
    if left := built.artifact.instrumented():
        raise ProfileError(
            f"the optimised build still has instrumentation, in {', '.join(left)}",
            "remove coverage and profiling flags from the project's build",
        )
    every = functions.read(bundle.files_in(saved or profile.folder), tools.llvm_profdata)
    ran = [each for each in functions.trained(every) if not (saved and plain.hot.is_cold(each))]
    stale = functions.staleness(ran, tools.unused(ran, built.listing))
    _require_applied(plan, stale, is_changed=is_changed, has_counts=bool(ran))
    cause = (
        "the code has changed since the training"
        if is_changed
        else "the compiler missed some counts"
    )
    return Build(
        recipe=replace(recipe, hot=built.placements),
        built=built,
        linked=built.artifact,
        artifact=built.artifact,
        profile_folders=[profile.folder],
        functions=max(profile.functions, len(every)),
        profiled_functions=len(ran) - len(stale.functions),
        stale_share=stale.share
        if is_changed or (plan.bundle and plan.bundle.is_outdated)
        else None,
        notes=[
            *profile.notes,
            *[f"{cause}: {stale}"] * (stale.share >= (1e-12 if is_changed else 0.01)),
        ],
    )


def _require_applied(plan: Plan, stale: Staleness, *, is_changed: bool, has_counts: bool) -> None:
    if is_changed and stale.share > plan.max_stale:
        fix = f"allow that with --max-stale {math.ceil(stale.share * 100) / 100:g}, "
        if plan.counts:
            cause = f"the counts are from other source, that of {plan.counts.build}"
            raise UsageError(f"{cause}: {stale}", f"{fix}or build the source that was instrumented")
        assert plan.bundle
        cause = f"the profile was made from other source ({plan.bundle.package})"
        raise UsageError(f"{cause}: {stale}", fix + bundle.RETRAIN)
    is_excused = is_changed or (plan.bundle and plan.bundle.is_outdated)
    if not has_counts or (stale.share > MAX_MISSED_SHARE and not is_excused):
        raise ProfileError(
            f"the profile was not applied: {stale if has_counts else 'it has no counts to use'}",
            "make the build give the compiler the same code and flags every time, and train again",
        )


def _with_remedies(work: Work, build: Build, ran: Sequence[str]) -> Build:
    """Each program that training runs gets those of the recipe's remedies that are safe for it."""
    programs, notes = Programs(build.artifact, work.target.source_folders), list(build.notes)
    by_program: dict[str, dict[str, str]] = {}
    for name, option in build.recipe.remedies.items():
        for program in programs.among(ran):
            if reason := REMEDIES[name].obstacle(programs, program, option):
                notes.append(REMEDIES[name].refusal(program, option, reason))
            else:
                by_program.setdefault(program, {})[name] = option
    applied = {name: option for each in by_program.values() for name, option in each.items()}
    build = replace(build, recipe=replace(build.recipe, remedies=applied), notes=notes)
    if not applied:
        return build
    artifact = relinking.apply(by_program, programs, build.built.assembly)
    return replace(build, linked=artifact, artifact=artifact)


def _transformed(work: Work, build: Build, stripped: Sequence[str]) -> Build:
    saved = work.plan.bundle
    context = Context(
        workload=work.plan.workload,
        store=work.store,
        steps=work.steps,
        baseline=work.plan.space.baseline,
        stripped=stripped,
        saved_profile=next(iter(build.profile_folders), None) if saved else None,
        has_other_code=bool(saved and (saved.is_outdated or not saved.hot)),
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
    """No check has run a binary that training never ran. Only a whole new build changes those."""
    before, after = plain.built.artifact, build.artifact
    if build.built.assembly.record.root == plain.built.assembly.record.root:
        return build
    untrained = {
        n: before.content(n) for n in before.native if n not in plain.trained and n in after.native
    }
    artifact = after.with_files(untrained, work.steps.new_folder()) if untrained else after
    return replace(build, linked=artifact, artifact=artifact)
