"""The plain build with its run and its time profile, and what they mean for the candidates."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from hotforge.core import HotforgeError, MissingError, progress
from hotforge.pgo import toolchains
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.builders import places
from hotforge.pgo.builders.target import Baseline, Built
from hotforge.pgo.checks.base import Reference
from hotforge.pgo.pipeline import building, stages
from hotforge.pgo.pipeline.plan import Plan, Work
from hotforge.pgo.pipeline.space import Space
from hotforge.pgo.pipeline.stages import Build
from hotforge.pgo.profiles import functions
from hotforge.pgo.recording.record import Unit
from hotforge.pgo.remedies import REMEDIES
from hotforge.pgo.remedies.base import MIN_SHARE
from hotforge.pgo.remedies.programs import Programs
from hotforge.pgo.replacing import extensions, other_compiler
from hotforge.pgo.replacing.assembly import Recorded
from hotforge.pgo.replacing.hot import Candidates, Hot
from hotforge.pgo.reports import hotspots
from hotforge.pgo.toolchains.c_family import CToolchain
from hotforge.pgo.toolchains.recipe import Recipe
from hotforge.pgo.wording import listed
from hotforge.pgo.workloads import time_profile
from hotforge.pgo.workloads.observation import BuildFolderNeeded
from hotforge.pgo.workloads.time_profile import TimeProfile

_MIN_SECONDS = 0.02
"""A shorter training is mostly the start of a process, and has too few samples to choose by."""
_MIN_GAIN = 1.03
_BRIEF_SECONDS = 3
_MIN_DISPATCH_SHARE = 0.1

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Plain:
    build: Build
    baseline: Baseline
    reference: Reference
    time_profile: TimeProfile | None
    space: Space
    """With the compiler that the project has turned out to call."""
    first_recipes: list[Recipe]
    remedies: list[tuple[str, str]]
    """The remedies to try, each with its option. A remedy keeps the first option that wins."""
    notes: list[str]
    """What the user should know of the project, and why a compiler or a remedy is not tried."""
    is_silent: bool
    """Whether nothing could show a wrong result: no output, no tests and no --check."""


def build_and_observe(work: Work) -> tuple[Build, Reference]:
    """A mistake in the project or in the user's commands shows here, and ends the run."""
    plan, built = work.plan, building.build_plain(work)

    def observed(built: Built) -> tuple[Build, Reference]:
        build = stages.packaged(work, Recipe(plan.space.baseline), built)
        reference = Reference(build.artifact, plan.workload, plan.method, work.store)
        if plan.workload.evaluate:
            with progress.stage("plain run"):
                reference.runs.append(reference.observe(build.artifact, "plain"))
        return build, reference

    with suppress(BuildFolderNeeded):  # A script may use it, which only running it shows.
        if "HOTFORGE_BUILD" not in repr(plan.workload):
            return observed(built)
    return observed(built.with_build_folder())


def _trained(artifact: Artifact, reference: Reference) -> set[str]:
    ran = reference.runs[0].trained if reference.runs else frozenset(artifact.native)
    return artifact.with_copies(ran) & {*artifact.runnable}


def baseline_of(build: Build, reference: Reference, profile: TimeProfile | None) -> Baseline:
    """It has no hot sources yet."""
    return Baseline(
        built=build.built,
        trained=tuple(sorted(_trained(build.linked, reference))),
        has_threads=all(run.has_threads for run in reference.runs),
        hot=Hot(),
        is_brief=bool(
            profile and profile.seconds < _BRIEF_SECONDS and not reference.workload.server
        ),
    )


def build_and_run(work: Work) -> Plain:
    plan, (build, reference) = work.plan, build_and_observe(work)
    artifact, recorded, profile = build.linked, build.built.assembly.recorded, None
    trained = _trained(artifact, reference)
    if plan.workload.evaluate and plan.is_timeable:
        # New samples would lead a resumed run to other choices than its finished steps are for.
        profile = work.steps.value(
            "time",
            (build.artifact.run_key(), reference.runs[0].inputs),
            partial(take_time_profile, work, build.artifact, reference),
        )
        for sentence in hotspots.advice(profile, artifact):
            _log.info("%s", sentence)
        if plan.method.reads_output:
            _log.info("Those shares are of the whole training, and --metric may time only a part.")
    if plan.bundle and (plan.bundle.trained is not None or not plan.workload.train):
        trained = _renamed(plan.bundle.trained or artifact.native, artifact.runnable) | (
            trained - {*artifact.native}
        )
    if artifact.native and trained.isdisjoint(artifact.native) and not artifact.static_libraries():
        raise HotforgeError(
            "training never entered the native code: it did not load hotforge's build of "
            + listed(artifact.native),
            artifact.how_to_run,
        )
    notes = [*recorded.notes]
    hot = Hot()
    if work.target.replaces_objects:
        notes += places.notes_on_paths(artifact, recorded.record, trained)
        with work.store.heavy_work(), progress.stage("hot sources"):
            hot = _hot(plan, Candidates(recorded.record, recorded.installed, trained), profile)
    baseline = replace(
        baseline_of(build, reference, profile), trained=tuple(sorted(trained)), hot=hot
    )
    space, programs = (
        space_for(plan.space, baseline),
        Programs(artifact, work.target.source_folders),
    )
    space = _for_extensions(work, space, recorded, hot)
    remedies, about_remedies = _remedies(plan, programs, programs.among(baseline.trained), profile)
    recipes, about_compilers = default_recipes(plan, space, baseline, profile)
    if plan.known:
        recipes, remedies = [_again(plan.known, space)], []
    elif _has_little_to_gain(plan, profile, artifact) and len(recipes) > 1:
        recipes = recipes[:1]
        about_compilers.append("no other compiler is tried, since no build could gain 3%")
    prints_nothing = reference.runs[0].is_silent if reference.runs else bool(plan.counts)
    is_silent = prints_nothing and not (
        plan.workload.check or (plan.test_timeout and recorded.suite)
    )
    if is_silent and not space.only:
        recipes, remedies = [space.most_cautious], []
        about_remedies = ["with no output and no tests to compare, only the profile is used"]
    if plan.counts and (unchecked := set(artifact.native) - trained):
        notes.append(f"left as in the plain build, since no command runs them: {listed(unchecked)}")
    levels = _levels(baseline)
    if levels["-O0"] > 0.5:
        notes.insert(
            0,
            f"the project gives {space.baseline.compiler} no -O flag, or -O0, so the plain "
            "build is not optimised: -O2 in its own flags would gain more than any profile",
        )
    elif levels["-Os"] + levels["-Oz"] > 0.5:
        notes.insert(
            0,
            "the project optimises its hot code for size, which hotforge keeps: "
            "-O2 in its own flags may gain more than any profile",
        )
    return Plain(
        build=build,
        baseline=baseline,
        reference=reference,
        time_profile=profile,
        space=space,
        first_recipes=recipes,
        remedies=remedies,
        notes=[*notes, *about_compilers, *about_remedies],
        is_silent=is_silent,
    )


def _for_extensions(work: Work, space: Space, recorded: Recorded, hot: Hot) -> Space:
    """Add the flags for extension modules where they are sound. Saved counts fix the flags."""
    plan, saved = work.plan, space.only
    is_sound = partial(extensions.may_bind_early, recorded, hot, space.baseline)
    if not plan.bundle and not plan.counts and is_sound():
        return replace(space, extra_flags=(*extensions.FLAGS, *space.extra_flags))
    is_changed = plan.bundle and plan.bundle.source_digest != work.target.digest
    if saved and is_changed and recorded.installed.is_for_python and not is_sound():
        flags = tuple(flag for flag in saved.flags if flag not in extensions.FLAGS)
        return replace(space, only=replace(saved, flags=flags))
    return space


def _again(known: Recipe, space: Space) -> Recipe:
    """An earlier winner's choices, with the flags that this build allows."""
    start = Recipe(known.toolchain, remedies=known.remedies)
    return space.with_options(start, known.options)


def take_time_profile(work: Work, artifact: Artifact, plain: Reference) -> TimeProfile:
    is_brief = plain.runs[0].seconds < _BRIEF_SECONDS
    profile = time_profile.take(work.plan.workload, artifact, work.store, is_brief=is_brief)
    return hotspots.for_metric(profile, work.plan.method.metric)


def _hot(plan: Plan, candidates: Candidates, profile: TimeProfile | None) -> Hot:
    """A bundle lists the hot sources, saved counts choose them, and otherwise the time does."""
    weights, everything = dict[Unit, float](), dict.fromkeys(candidates.all, 1.0)
    if plan.bundle and plan.bundle.hot:
        names = {each.name for each in plan.bundle.hot}
        return candidates.examined({u: 1.0 for u in candidates.all if u.name in names})
    if saved := plan.bundle or plan.counts:
        tool = plan.space.toolchains[0].profiles.llvm_profdata
        weights = _shares(candidates.by_counts(functions.read(saved.profile, tool)))
    if not plan.bundle and plan.workload.train:
        is_sampled = profile and sum(profile.by_function.values()) >= _MIN_SECONDS
        weights |= _shares(
            candidates.by_time(profile.by_function) if profile and is_sampled else everything
        )
    hot = candidates.examined(weights)
    if all(each.placement.form == "plain" for each in hot.sources.values()):
        return candidates.examined(everything)
    return hot


def _shares(weights: dict[Unit, float]) -> dict[Unit, float]:
    return {unit: weight / (sum(weights.values()) or 1) for unit, weight in weights.items()}


def _levels(plain: Baseline) -> defaultdict[str, float]:
    """The share of the hot code that has each -O flag."""
    units, found = plain.built.assembly.record.by_name, defaultdict[str, float](float)
    for name, each in plain.hot.sources.items():
        found[units[name].level] += each.share
    return found


def space_for(space: Space, plain: Baseline) -> Space:
    """Let the compiler that the project calls take the place of the one that was expected."""
    hottest = max(plain.hot.sources.values(), key=lambda each: each.share, default=None)
    expected = space.baseline
    if space.is_named or not hottest or not isinstance(expected, CToolchain) or expected.cross:
        return space
    if not other_compiler.is_other(hottest, expected):
        return space
    program = plain.built.assembly.record.by_name[hottest.name].call.program
    with suppress(MissingError):
        own = toolchains.find(re.sub(r"g\+\+|gfortran", "gcc", program).replace("clang++", "clang"))
        others = (e for e in space.toolchains if e.pins or e.compiler.family != own.compiler.family)
        return replace(space, baseline=own, toolchains=(own, *others))
    return space


def _has_little_to_gain(plan: Plan, profile: TimeProfile | None, artifact: Artifact) -> bool:
    """A printed metric may time only a part of the work, of which the profile tells nothing."""
    if not profile or plan.search_seconds or plan.races_all or plan.method.reads_output:
        return False
    return (
        profile.seconds >= _MIN_SECONDS
        and 1 <= (hotspots.max_speedup(profile, artifact) or 0) < _MIN_GAIN
    )


def _renamed(trained: Sequence[str], native: Collection[str]) -> set[str]:
    """The binaries that a bundle names, which a later release may give other version numbers."""

    def without_version(name: str) -> str:
        return re.sub(r"\.so(\.\d+)*$|-[0-9a-f]{8}(?=\.so)", "", name)

    return {name for name in native if without_version(name) in map(without_version, trained)}


def default_recipes(
    plan: Plan, space: Space, plain: Baseline, profile: TimeProfile | None
) -> tuple[list[Recipe], list[str]]:
    """The first candidates, and why any compiler is left out."""
    sources, usable, notes = plain.hot.sources.values(), [], []
    for toolchain in space.toolchains:
        reasons = defaultdict[str, float](float)
        if isinstance(toolchain, CToolchain) and toolchain != space.baseline and not space.only:
            for each in sources:
                if reason := other_compiler.obstacle(each, toolchain):
                    reasons[reason] += each.share
        if sum(reasons.values()) > 0.5:
            notes.append(
                f"{toolchain.compiler} is not tried: {max(reasons, key=reasons.__getitem__)}"
            )
        else:
            usable.append(toolchain)
    is_c = bool(sources) and all(each.language == "c" for each in sources)
    if not plan.search_seconds:
        # C++ from a newer gcc would need that gcc's libraries.
        last = {each.compiler.family: each for each in (usable if is_c else usable[::-1])}
        usable = [last[name] for name in dict.fromkeys(each.compiler.family for each in usable)]
    recipes = [space.default(each) for each in usable]
    if is_c and space.baseline.language == "C":
        recipes = [
            space.with_options(each, _for_c(space, each, plain, profile)) for each in recipes
        ]
    if plan.search_seconds:
        return recipes + [space.first_change(each) for each in recipes], notes
    dispatching = sum(each.share for each in sources if each.has_large_dispatch)
    if profile and not space.only and dispatching >= _MIN_DISPATCH_SHARE:
        recipes = [space.with_options(each, {"dispatch": "threaded"}) for each in recipes]
    return recipes, notes


def _for_c(
    space: Space, recipe: Recipe, plain: Baseline, profile: TimeProfile | None
) -> dict[str, str]:
    """The knobs that the plain build points to. A bundle's are set already."""
    options: dict[str, str] = {}
    if space.only:
        return options
    # Another compiler's frames often fail the check, and C loses little by smaller ones.
    if recipe.toolchain.compiler.family != space.baseline.compiler.family:
        options["stack frames"] = "small"
    if recipe.toolchain.gains_from_o3 and "-O2" in _levels(plain):
        options["level"] = "-O3"
    if profile and profile.seconds >= _MIN_SECONDS and hotspots.strcmp_share(profile) >= MIN_SHARE:
        options["strcmp"] = "inline"
    return options


def _remedies(
    plan: Plan, programs: Programs, names: list[str], profile: TimeProfile | None
) -> tuple[list[tuple[str, str]], list[str]]:
    """The optional remedies that are called for and safe, and why others are ruled out.

    A search tries all that are safe. Raises if a flag forces one that no program can have.
    """

    def refusals(name: str, option: str) -> list[str]:
        reasons = ((each, REMEDIES[name].obstacle(programs, each, option)) for each in names)
        return [REMEDIES[name].refusal(each, option, why) for each, why in reasons if why]

    for name, option in plan.space.forced_remedies.items():
        if len(refused := refusals(name, option)) == len(names):
            cause = "; ".join(refused) or f'"{option}" is for programs, and training runs none'
            raise HotforgeError(cause, f"give {REMEDIES[name].off_flag}")
    wanted, notes = [], []
    for name, option in plan.space.optional_remedies.items():
        if not profile or profile.seconds < _MIN_SECONDS:
            break
        if plan.search_seconds or plan.races_all or REMEDIES[name].is_called_for(programs, profile):
            if len(refused := refusals(name, option)) < len(names):
                options = (option, *REMEDIES[name].second_choices(option, profile))
                wanted += [(name, each) for each in options]
            else:
                notes += refused
    return wanted, notes
