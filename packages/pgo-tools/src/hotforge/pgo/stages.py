"""The stages of a profile-guided build, each with the proof that it did its job."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from hotforge.core import HotforgeError, UsageError, cache, progress
from hotforge.pgo import (
    building,
    bundle,
    commands,
    comparison,
    elf,
    installation,
    plan,
    relayout,
    runtime,
    sources,
    training,
)
from hotforge.pgo.artifacts import Artifact
from hotforge.pgo.building import Built, Project
from hotforge.pgo.toolchains.rust import Rust
from hotforge.pgo.training import Profile
from hotforge.pgo.wrappers import Injection

TOLERATED_MISSES = 0.1
"""Of the trained functions. Inline functions of system headers differ between machines."""
_EVERYWHERE = ("ld-", "libc.", "libm.", "libdl.", "libpthread.", "libgcc_s.", "libstdc++.")
"""Another compiler may link these where the first did not, but not, say, its own OpenMP."""


@dataclass(frozen=True)
class Optimised:
    artifact: Artifact
    profile: Profile
    profiled_functions: int
    notes: Sequence[str]
    seconds: float
    bolt_profile: Path | None = None

    def profile_files(self) -> dict[str, bytes]:
        folders = filter(None, (self.profile.folder, self.bolt_profile))
        return {path.name: path.read_bytes() for folder in folders for path in folder.iterdir()}


def prepare(planned: plan.Plan, store: cache.Cache) -> Project:
    with store.heavy_work(), progress.stage("source"):
        source = sources.fetch(planned, store)
        planned = plan.settle(planned, source.folder)
        if not planned.bundle:
            runtime.compiled(store, planned.recipe)
        elif planned.bundle.source_digest != source.digest:
            raise UsageError(
                f"the profile was made from other source ({planned.bundle.package}): "
                f"the native code or the build files of the {planned.origin} differ",
                f"give the source that it was made from, {bundle.RETRAIN}",
            )
        return building.prepare(planned, store, source)


def plain(project: Project) -> Built:
    return building.build(project, "plain", Injection(project.plan.baseline))


def instrumented(project: Project, first: Profile | None = None) -> Built:
    """With the `first` profile, for the second run of context-sensitive training."""
    recipe = project.plan.recipe
    injection = Injection(
        recipe.toolchain, recipe.flags, (), runtime.compiled(project.store, recipe)
    )
    if first:
        injection = replace(injection, late_flags=recipe.late_flags, profile=first.folder)
    built = building.build(project, "instrumented", injection)
    if not built.compilations or not built.artifact.instrumented:
        raise HotforgeError(
            f"the native code in {built.artifact.path.name} was not compiled through hotforge: "
            "the project ships it ready-made, or names its compiler by an absolute path",
            "remove old build products from the source, and let the build use $CC and $CXX, "
            "or for Rust its release profile",
        )
    return built


def profile(project: Project) -> Profile:
    """Train, or unpack the bundle."""
    if saved := project.plan.bundle:
        return Profile(bundle.unpacked(saved, project.store), saved.functions)
    found = training.train(project, instrumented(project))
    if project.plan.recipe.context_sensitive:
        found = training.train(project, instrumented(project, found), found)
    return found


def optimised(project: Project, used: Profile) -> Optimised:
    recipe = project.plan.recipe
    toolchain = recipe.toolchain
    if isinstance(toolchain, Rust):
        with project.store.scratch() as scratch:
            toolchain.require_readable(used.folder, scratch)
    injection = Injection(
        toolchain, recipe.flags, recipe.late_flags, None, used.folder, recipe.bolt
    )
    built = building.build(project, "optimised", injection)
    if left := built.artifact.instrumented:
        raise HotforgeError(
            f"the optimised build still has instrumentation, in {', '.join(left)}",
            "remove coverage and profiling flags from the project's build",
        )
    applied, notes = _applied(project, built, used)
    result = Optimised(built.artifact, used, applied, notes, built.seconds)
    if not recipe.bolt:
        return result
    new = relayout.rearrange(project, built, used.folder)
    return replace(
        result, artifact=new.artifact, bolt_profile=new.profile, notes=[*notes, *new.notes]
    )


def _applied(project: Project, built: Built, used: Profile) -> tuple[int, list[str]]:
    """How many trained functions the compiler matched up with the profile, and notes."""
    toolchain = project.plan.recipe.toolchain
    counts = toolchain.counts(used.folder)
    trained = sum(map(bool, counts.values()))
    misses = toolchain.misses(counts, built.compilations)
    fix = "make the build give the compiler the same code and flags every time, and train again"
    if misses.mismatches:
        shown = "".join(f"\n  | {line}" for line in misses.mismatches[:5])
        raise HotforgeError(f"the profile does not fit the code that was compiled:{shown}", fix)
    if not built.compilations or not trained or misses.functions > TOLERATED_MISSES * trained:
        raise HotforgeError(
            f"the profile was not applied: the compiler missed it for {misses.functions} "
            f"functions, and training ran {trained}",
            fix,
        )
    notes = list(used.notes)
    if misses.functions:
        notes.append(f"the compiler missed the profile of {misses.functions} functions")
    if not any(each.optimised for each in built.compilations):
        notes.append("the project compiles without optimisation: add --cflags=-O2")
    return trained - misses.functions, notes


def require_complete(project: Project, baseline: Artifact, candidate: Artifact) -> None:
    if lacking := sorted(set(baseline.native) - set(candidate.native)):
        raise HotforgeError(
            f"the optimised build left out {', '.join(lacking)}, which the plain build has",
            f"see why in the newest log of that build, in {project.store.root / 'logs'}",
        )
    if project.plan.recipe.toolchain != project.plan.baseline:
        before, after = (
            {name for content in each.binaries().values() for name in elf.needed(content)}
            for each in (baseline, candidate)
        )
        if new := sorted(n for n in after - before if not n.startswith(_EVERYWHERE)):
            raise HotforgeError(f"the build would need {', '.join(new)}, unlike the plain one")


def compare(project: Project, baseline: Artifact, candidate: Artifact) -> comparison.Comparison:
    store, method = project.store, project.plan.method
    require_complete(project, baseline, candidate)
    measure = partial(commands.measure, project.plan, method)
    with (
        installation.installed(baseline, project.plan, store) as before,
        installation.installed(candidate, project.plan, store) as after,
        store.exclusive_timing(),
    ):
        return comparison.in_pairs(
            partial(measure, "plain", before), partial(measure, "optimised", after), method
        )
