"""The stages of a profile-guided build, each with the proof that it did its job."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from hotforge.core import HotforgeError, UsageError, cache, process, progress
from hotforge.pgo import bundle, comparison, installation, pep517, sources, training, wrappers
from hotforge.pgo.installation import Installation
from hotforge.pgo.pep517 import Built, Project
from hotforge.pgo.plan import Plan
from hotforge.pgo.training import Profile
from hotforge.pgo.wheels import Wheel
from hotforge.pgo.wrappers import Injection

TOLERATED_MISSES = 0.1
"""Of the trained functions. Inline functions of system headers differ between machines."""


@dataclass(frozen=True)
class Optimised:
    wheel: Wheel
    profile: Profile
    profiled_functions: int
    notes: Sequence[str]


def prepare(plan: Plan, store: cache.Cache) -> Project:
    if not plan.bundle:
        wrappers.runtime_object(store, plan.toolchain, plan.flags)
    with store.busy(), progress.stage("source"):
        source = sources.fetch(plan, store)
        if plan.bundle and plan.bundle.source_digest != source.digest:
            raise UsageError(
                f"the profile was made from other source ({plan.bundle.package}): "
                f"the native code or the build files of the {plan.origin} differ",
                f"give the source that it was made from, {bundle.RETRAIN}",
            )
        return pep517.prepare(plan, store, source)


def plain(project: Project) -> Wheel:
    return _build(project, "plain", Injection()).wheel


def instrumented(project: Project) -> Built:
    plan = project.plan
    runtime = wrappers.runtime_object(project.store, plan.toolchain, plan.flags)
    built = _build(project, "instrumented", Injection(plan.flags, runtime=runtime))
    if not built.compilations or not built.wheel.instrumented:
        raise HotforgeError(
            f"the native code in {built.wheel.path.name} was not compiled through hotforge: "
            "the project ships it ready-made, or names its compiler by an absolute path",
            "remove old build products from the source, and let the build use $CC and $CXX",
        )
    return built


def profile(project: Project) -> Profile:
    """Train, or unpack the bundle."""
    plan, store = project.plan, project.store
    if saved := plan.bundle:
        return Profile(bundle.unpacked(saved, store), saved.functions)
    built = instrumented(project)
    with store.busy(), progress.stage("training"):
        return training.train(plan, store, built)


def optimised(project: Project, used: Profile) -> Optimised:
    toolchain = project.plan.toolchain
    built = _build(project, "optimised", Injection(project.plan.flags, profile=used.folder))
    if left := built.wheel.instrumented:
        raise HotforgeError(
            f"the optimised wheel still has instrumentation, in {', '.join(left)}",
            "remove coverage and profiling flags from the project's build",
        )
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
    return Optimised(built.wheel, used, trained - misses.functions, notes)


def _build(project: Project, stage: str, injection: Injection) -> Built:
    with project.store.busy():
        return pep517.build_wheel(project, stage, injection)


def check(project: Project, wheel: Wheel, command: str) -> list[str]:
    """Returns notes."""
    plan, store = project.plan, project.store
    with store.busy(), progress.stage("check"), installation.installed(wheel, plan, store) as build:
        finished = process.run(
            process.shell(command),
            cwd=plan.cwd,
            env=build.environment(),
            timeout=plan.method.timeout,
            log=store.new_log("check"),
        )
        finished.check("the check of the optimised build", comparison.fix_for(finished))
        return [] if build.was_used() else ["--check passed without importing the optimised build"]


def compare(project: Project, baseline: Wheel, candidate: Wheel) -> comparison.Comparison:
    plan, store = project.plan, project.store
    if lacking := sorted(set(baseline.native) - set(candidate.native)):
        raise HotforgeError(
            f"the optimised build left out {', '.join(lacking)}, which the plain build has",
            f"see why in the newest log of that build, in {store.root / 'logs'}",
        )

    def measure(name: str, build: Installation) -> float:
        what = f"the comparison's run on the {name} build"
        value = plan.method.measure(what, plan.evaluate, plan.cwd, build.environment())
        if not build.was_used():
            raise HotforgeError(
                f"{what} did not import it, so it measures something else:\n  "
                + "; ".join(plan.evaluate),
                "start Python as plain `python` in --eval, and import the package",
            )
        return value

    with (
        installation.installed(baseline, plan, store) as before,
        installation.installed(candidate, plan, store) as after,
        store.quiet(),
    ):
        return comparison.in_pairs(
            partial(measure, "plain", before), partial(measure, "optimised", after), plan.method
        )
