"""The stages that a run would go through, for `--dry-run`. A test holds them to those that run."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from hotforge.core.credentials import without_credentials
from hotforge.pgo import checks
from hotforge.pgo.builders import testing
from hotforge.pgo.pipeline import line_views, stages
from hotforge.pgo.pipeline.plan import Plan
from hotforge.pgo.remedies import relinking
from hotforge.pgo.toolchains.base import Profiling
from hotforge.pgo.toolchains.recipe import Recipe


def stages_of(plan: Plan) -> dict[str, str]:
    """Each stage, with what it does."""
    described: dict[str, str] = {}
    for name, what in _steps(plan):
        described.setdefault(name if described.get(name, what) == what else f"{name}, again", what)
    return described


def _steps(plan: Plan) -> Iterator[tuple[str, str]]:
    space, workload = plan.space, plan.workload
    if plan.counts:
        yield "reading the counts", "; ".join(plan.counts.origins)
    yield f"plain build ({space.baseline.compiler})", "the project's own build, which is recorded"
    for transform in stages.transforms_of(plan, Recipe(space.baseline)):
        yield transform.stage, transform.description
    if workload.evaluate:
        yield "plain run", "; ".join(dict.fromkeys([*workload.train, *workload.evaluate]))
    if workload.evaluate and plan.is_timeable:
        yield "time profile", "; ".join(workload.train or workload.evaluate)
    yield "hot sources", "the fewest that hold 99% of the time in the project's code"
    for toolchain in space.toolchains:
        yield from _steps_of_candidate(plan, space.default(toolchain))
    yield "checks", ", ".join(name for name in checks.CHECKS if name != "command" or workload.check)
    if len(space.toolchains) > 1:
        yield "race", f"{len(space.toolchains)} candidates"
    if plan.is_timeable and (optional := ", ".join(space.optional_remedies.values())):
        yield "remedies", f"if the time profile calls for them: {optional}"
    if plan.search_seconds:
        yield "search", f"more waves of recipes, for {plan.search_seconds:.0f} s"
    if plan.test_timeout:
        yield testing.STAGE, f"if it has any, on the winner, for up to {plan.test_timeout:g} s"
    if plan.compares:
        yield "comparison", f"{'; '.join(workload.evaluate)} ({plan.method.metric})"
    if workload.evaluate and plan.is_timeable:
        yield line_views.STAGE, "the winner's, for the report"


def _steps_of_candidate(plan: Plan, recipe: Recipe) -> Iterator[tuple[str, str]]:
    compiler, profile = recipe.toolchain.compiler, Path("PROFILE")

    def added(*flags: str) -> str:
        return f"adds {shlex.join(map(without_credentials, flags))}"

    if (plan.bundle or plan.counts) and compiler.family == "gcc":
        yield "fitting the profile", "lists the functions of the hot sources"
    if not plan.bundle and plan.workload.train:
        counting = recipe.toolchain.profile_flags(Profiling())
        yield f"instrumented build ({compiler})", added(*recipe.flags, *counting)
        yield f"training ({compiler})", "; ".join(plan.workload.train)
    using = recipe.toolchain.profile_flags(Profiling(profile=profile))
    yield f"optimised build ({compiler})", added(*recipe.flags, *using, *recipe.codegen_flags)
    if recipe.remedies:
        yield relinking.STAGE, ", ".join(recipe.remedies.values())
    for transform in stages.transforms_of(plan, recipe):
        yield transform.stage, transform.description
