"""`pgo.instrument`: a build that counts what it runs, wherever it is deployed."""

from dataclasses import dataclass, replace
from pathlib import Path

from hotforge.core import UsageError
from hotforge.pgo.builders.project import Project
from hotforge.pgo.builders.target import Baseline
from hotforge.pgo.pipeline import compilers, planning, project, stages
from hotforge.pgo.pipeline import plain as plain_build
from hotforge.pgo.pipeline.plan import Work
from hotforge.pgo.pipeline.space import Space
from hotforge.pgo.profiles.bundle import CompilerName
from hotforge.pgo.profiles.counts_file import CountingBuild
from hotforge.pgo.python import venvs
from hotforge.pgo.replacing.hot import Candidates
from hotforge.pgo.settings import BuildSettings, InstrumentSettings
from hotforge.pgo.toolchains.base import Profiling
from hotforge.pgo.toolchains.recipe import Recipe


@dataclass(frozen=True, kw_only=True)
class Instrumented:
    """What `instrument` hands back."""

    artifact: Path
    """The wheel or the install tree, which has "instrumented" in its name."""
    compiler: str


def instrument(settings: InstrumentSettings) -> Instrumented:
    if len(settings.python) > 1:
        raise UsageError("counts fit the wheel of one Python", "give one --python")
    shared = {name: value for name, value in vars(settings).items() if name != "atomic"}
    whole, out = BuildSettings(**shared), planning.output_folder(settings.out)

    def task(work: Work, target: Project) -> Instrumented:
        built = work.target.build_plain()
        recorded, binaries = built.assembly.recorded, built.artifact.native
        candidates = Candidates(recorded.record, recorded.installed, binaries)
        every_source = candidates.examined(dict.fromkeys(candidates.all, 1))
        plain = Baseline(built, binaries, has_threads=False, hot=every_source)
        recipe = _recipe(work, plain)
        described = _described(target, whole, recipe, work.plan.space).as_line()
        counting = Profiling(has_threads=settings.atomic, collects_for=described)
        build = stages.packaged(work, recipe, stages.instrumented(work, plain, recipe, counting))
        out.mkdir(parents=True, exist_ok=True)
        return Instrumented(
            artifact=build.artifact.save_as_instrumented(out),
            compiler=str(recipe.toolchain.compiler),
        )

    return project.with_work(whole, task)


def _recipe(work: Work, plain: Baseline) -> Recipe:
    """The plain build's own compiler, whose builds the checks are least likely to refuse.

    Frames are kept small from the start where that could not be done without new counts.
    """
    space = plain_build.space_for(work.plan.space, plain)
    space = replace(space, toolchains=(space.baseline,))
    (recipe,), _ = plain_build.default_recipes(work.plan, space, plain, None)
    if "stack frames" in recipe.toolchain.knobs_of_counts:
        return space.with_options(recipe, {"stack frames": "small"})
    return recipe


def _described(
    target: Project, settings: BuildSettings, recipe: Recipe, space: Space
) -> CountingBuild:
    toolchain, chosen = recipe.toolchain, {**recipe.options, **space.fixed}
    return CountingBuild(
        name=target.source.name,
        source_digest=target.digest,
        source_date=target.source.date,
        compiler=CompilerName(toolchain.compiler.family, toolchain.compiler.version),
        machine=toolchain.machine,
        python_abi=target.python.abi if target.python else None,
        build_tools=tuple(venvs.pins(target.tools)) if target.tools else (),
        options={
            knob: chosen.get(knob) or next(iter(toolchain.knobs[knob]))
            for knob in toolchain.knobs_of_counts
        },
        settings=compilers.settings_of_code(settings),
    )
