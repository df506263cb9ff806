"""The stages that make a build from a recipe, each with the proof that it did its job.

`make_candidate` runs the list that `stages_of` gives, and `--dry-run` prints the same list.
"""

import math
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from hotforge.core import UsageError
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.builders.target import Built, Target
from hotforge.pgo.monitor.inputs import Inputs
from hotforge.pgo.monitor.reuse import RunCache
from hotforge.pgo.pipeline.plan import Plan
from hotforge.pgo.profiles import bundle, functions
from hotforge.pgo.profiles.functions import Staleness
from hotforge.pgo.remedies import relinking
from hotforge.pgo.remedies.relinking import Original
from hotforge.pgo.toolchains.base import Compilation, Injection
from hotforge.pgo.toolchains.recipe import Recipe
from hotforge.pgo.transforms import TRANSFORMS
from hotforge.pgo.transforms.base import Context, Transform
from hotforge.pgo.workloads import training
from hotforge.pgo.workloads.training import Profile, ProfileError

MAX_MISSED_SHARE = 0.1
"""Of the trained functions. Inline functions of system headers differ between machines."""


@dataclass(frozen=True, kw_only=True)
class Build:
    """A plain or an optimised build, after its transforms."""

    artifact: Artifact
    seconds: float
    inputs: Sequence[Inputs]
    """What each build on the way to it read."""
    profile_folders: Sequence[Path] = ()
    functions: int = 0
    profiled_functions: int = 0
    notes: Sequence[str] = ()
    compilations: Sequence[Compilation] = ()
    workspace: str = ""
    added: Mapping[str, str | None] = field(default_factory=dict)
    """The files that remedies added, each with the binary that it is a twin of, if it is one."""
    stale_share: float | None = None

    def profile_files(self) -> dict[str, bytes]:
        paths = (path for folder in self.profile_folders for path in folder.iterdir())
        return {path.name: path.read_bytes() for path in paths}


@dataclass
class _Work:
    """What the stages have made so far."""

    plan: Plan
    recipe: Recipe
    target: Target
    cache: RunCache
    builds: list[Built] = field(default_factory=list)
    profile: Profile | None = None
    staleness: Staleness | None = None
    result: Build | None = None


@dataclass(frozen=True)
class Stage:
    name: str
    description: str
    run: Callable[[_Work], None]


def plain_stages(plan: Plan) -> list[Stage]:
    compiler = plan.space.baseline.compiler
    stages = [Stage(f"plain build ({compiler})", "the project's own flags", _build_plainly)]
    return stages + [_stage_of(TRANSFORMS[name]) for name in plan.packaging]


def stages_of(plan: Plan, recipe: Recipe) -> list[Stage]:
    """The stages that make one candidate."""
    compiler, stages = recipe.toolchain.compiler, []
    profile = None
    for _ in range(0 if plan.bundle else 2 if recipe.context_sensitive else 1):
        flags = _describe(recipe, _instrumenting(recipe, profile))
        stages.append(Stage(f"instrumented build ({compiler})", flags, _instrument))
        stages.append(Stage(f"training ({compiler})", "; ".join(plan.workload.train), _train))
        profile = Path("PROFILE")
    if plan.max_stale is not None:
        stages.append(Stage("staleness", "a build that shows which counts still fit", _survey))
    flags = _describe(recipe, _optimising(recipe, Path("PROFILE")))
    stages.append(Stage(f"optimised build ({compiler})", flags, _optimise))
    if recipe.remedies.need_new_links:
        stages.append(Stage(relinking.STAGE, ", ".join(recipe.remedies.names()), _relink))
    for name, transform in TRANSFORMS.items():
        if name in (*recipe.transforms, *plan.packaging) or transform.is_implied_by(recipe):
            stages.append(_stage_of(transform))
    return stages


def make_plain(plan: Plan, target: Target, cache: RunCache) -> Build:
    return _run(plain_stages(plan), _Work(plan, Recipe(plan.space.baseline), target, cache))


def make_candidate(plan: Plan, recipe: Recipe, target: Target, cache: RunCache) -> Build:
    """Instrument, train, optimise and transform."""
    work = _Work(plan, recipe, target, cache)
    if plan.bundle:
        work.profile = Profile(bundle.unpacked(plan.bundle, cache.store), plan.bundle.functions)
    return _run(stages_of(plan, recipe), work)


def _run(stages: Sequence[Stage], work: _Work) -> Build:
    for stage in stages:
        stage.run(work)
    assert work.result
    return work.result


def injections(recipe: Recipe, profile: Path) -> Mapping[str, Injection]:
    """What each of the three usual builds adds, by its stage's name."""
    found = (Injection(), _instrumenting(recipe, None), _optimising(recipe, profile))
    return {each.stage: each for each in found}


def _instrumenting(recipe: Recipe, first_profile: Path | None) -> Injection:
    codegen_flags = recipe.codegen_flags if first_profile else ()
    return Injection(
        flags=recipe.flags, codegen_flags=codegen_flags, instrument=True, profile=first_profile
    )


def _optimising(recipe: Recipe, profile: Path) -> Injection:
    return Injection(
        flags=recipe.flags,
        codegen_flags=recipe.codegen_flags,
        profile=profile,
        cpu=recipe.remedies.cpu,
        keep_relocations=any(TRANSFORMS[name].needs_relocations for name in recipe.transforms),
    )


def _describe(recipe: Recipe, injection: Injection) -> str:
    profiling = recipe.toolchain.profile_flags(injection)
    return f"adds {shlex.join([*injection.flags, *profiling, *injection.codegen_flags])}"


def _build(work: _Work, injection: Injection) -> Built:
    work.builds.append(work.target.build(work.recipe.toolchain, injection, work.cache))
    return work.builds[-1]


def _build_plainly(work: _Work) -> None:
    built = _build(work, Injection())
    work.result = Build(
        artifact=built.artifact,
        seconds=built.seconds,
        inputs=[built.inputs],
        compilations=built.compilations,
    )


def _instrument(work: _Work) -> None:
    first_profile = work.profile.folder if work.profile else None
    built = _build(work, _instrumenting(work.recipe, first_profile))
    if not built.compilations or not built.artifact.instrumented():
        raise ProfileError(
            f"the native code in {built.artifact.path.name} was not compiled through hotforge: "
            "the project ships it ready-made, or names its compiler by an absolute path",
            "remove old build products from the source, and let the build use $CC and $CXX, "
            "or for Rust its release profile; Fortran needs gcc and its gfortran",
        )


def _train(work: _Work) -> None:
    built, toolchain = work.builds[-1], work.recipe.toolchain
    work.profile = training.train(
        work.plan.workload, toolchain, built.artifact, built.folder, work.cache, work.profile
    )


def _optimise(work: _Work) -> None:
    profile, toolchain = work.profile, work.recipe.toolchain
    assert profile
    with work.cache.store.scratch() as scratch:
        toolchain.require_readable(profile.folder, scratch)
    built = _build(work, _optimising(work.recipe, profile.folder))
    if left := built.artifact.instrumented():
        raise ProfileError(
            f"the optimised build still has instrumentation, in {', '.join(left)}",
            "remove coverage and profiling flags from the project's build",
        )
    counts = toolchain.counts(profile.folder)
    trained = sum(map(bool, counts.values()))
    misses = toolchain.misses(counts, built.compilations)
    fix = "make the build give the compiler the same code and flags every time, and train again"
    is_stale = work.staleness is not None  # Then the survey has measured what is missed.
    if misses.mismatches and not is_stale:
        shown = "".join(f"\n  | {line}" for line in misses.mismatches[:5])
        raise ProfileError(f"the profile does not fit the code that was compiled:{shown}", fix)
    missed_many = misses.functions > MAX_MISSED_SHARE * trained and not is_stale
    if not built.compilations or not trained or missed_many:
        raise ProfileError(
            f"the profile was not applied: the compiler missed it for {misses.functions} "
            f"functions, and training ran {trained}",
            fix,
        )
    notes = list(profile.notes)
    missed = len(work.staleness.functions) if work.staleness else misses.functions
    if work.staleness:
        notes.append(f"the source has changed since the training: {work.staleness}")
    elif misses.functions:
        notes.append(f"the compiler missed the profile of {misses.functions} functions")
    if not any(each.optimised for each in built.compilations):
        notes.append("the project compiles without optimisation: add --cflags=-O2")
    work.result = Build(
        artifact=built.artifact,
        seconds=built.seconds,
        inputs=[each.inputs for each in work.builds],
        profile_folders=[profile.folder],
        functions=max(profile.functions, len(counts)),
        profiled_functions=trained - missed,
        notes=notes,
        compilations=built.compilations,
        workspace=built.workspace,
        stale_share=work.staleness.share if work.staleness else None,
    )


def _survey(work: _Work) -> None:
    toolchain, saved, limit = work.recipe.toolchain, work.plan.bundle, work.plan.max_stale or 0
    assert work.profile
    assert saved
    with work.cache.store.scratch() as folder:
        toolchain.survey_profile(work.profile.folder, folder)
        built = _build(work, Injection(flags=work.recipe.flags, profile=folder, survey=True))
    work.staleness = functions.staleness(
        functions.read(saved.profile, toolchain.profdata_tool),
        toolchain.surveyed(built.folder, built.compilations),
    )
    if work.staleness.share > limit:
        enough = math.ceil(work.staleness.share * 100) / 100
        raise UsageError(
            f"the profile was made from other source ({saved.package}): {work.staleness}",
            f"allow that with --max-stale {enough:g}, {bundle.RETRAIN}",
        )


def _relink(work: _Work) -> None:
    recipe, before = work.recipe, work.result
    assert before
    assert work.profile
    anew = replace(work.cache, run=f"{work.cache.run}, again", fresh=True)

    def original(built: Built, injection: Injection) -> Original:
        return Original(built, partial(work.target.build, recipe.toolchain, injection, anew))

    injection = _optimising(recipe, work.profile.folder)
    base, newer = original(work.builds[-1], injection), None
    if cpu := recipe.remedies.dispatch:
        # It shares the profile. Code that the preprocessor chooses for it alone gets none.
        flags = (*injection.codegen_flags, *recipe.toolchain.cpu_flags(cpu))
        injection = replace(injection, codegen_flags=flags)
        newer = original(work.target.build(recipe.toolchain, injection, work.cache), injection)
    after = relinking.apply(recipe.remedies, base, newer, work.target.source_folders, work.cache)
    work.result = replace(
        before,
        artifact=after.artifact,
        inputs=[*before.inputs, after.inputs, *([newer.built.inputs] if newer else [])],
        added=after.added,
    )


def _stage_of(transform: Transform) -> Stage:
    return Stage(transform.stage, transform.description, partial(_transform, transform))


def _transform(transform: Transform, work: _Work) -> None:
    before = work.result
    assert before
    context = Context(
        built=work.builds[-1],
        toolchain=work.recipe.toolchain,
        workload=work.plan.workload,
        cache=work.cache,
        saved_profile=work.profile.folder if work.plan.bundle and work.profile else None,
    )
    after = transform.apply(before.artifact, context)
    work.result = replace(
        before,
        artifact=after.artifact,
        profile_folders=[*before.profile_folders, *filter(None, [after.profile])],
        notes=[*before.notes, *after.notes],
    )
