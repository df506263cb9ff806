"""`pgo.instrument`: a build that counts what it runs, wherever it is deployed."""

from dataclasses import dataclass, replace
from pathlib import Path

from hotforge.core import UsageError
from hotforge.pgo.builders.project import Project
from hotforge.pgo.pipeline import compilers, planning, project, stages
from hotforge.pgo.pipeline import plain as plain_build
from hotforge.pgo.pipeline.plan import Work
from hotforge.pgo.pipeline.space import Point
from hotforge.pgo.profiles.bundle import CompilerName
from hotforge.pgo.profiles.counts_file import CountingBuild
from hotforge.pgo.python import venvs
from hotforge.pgo.settings import BuildSettings, InstrumentSettings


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

    def task(work: Work) -> Instrumented:
        point = _point(work, stages.make_plain(work))
        recipe, described = work.plan.space.recipe(point), _described(work, whole, point)
        artifact = stages.make_collecting(work, recipe, described, is_atomic=settings.atomic)
        out.mkdir(parents=True, exist_ok=True)
        return Instrumented(
            artifact=artifact.save_as_instrumented(out), compiler=str(point.toolchain.compiler)
        )

    return project.with_work(whole, task, keeps_build_folder=False)


def _point(work: Work, plain: stages.Build) -> Point:
    """The plain build's own compiler, whose builds the checks are least likely to refuse.

    Frames are kept small from the start where that could not be done without new counts.
    """
    space = replace(work.plan.space, toolchains=(work.plan.space.baseline,))
    (point,), _ = plain_build.default_points(replace(work.plan, space=space), plain, None)
    if "stack frames" in point.toolchain.knobs_of_counts:
        return space.with_options(point, {"stack frames": "small"})
    return point


def _described(work: Work, settings: BuildSettings, point: Point) -> CountingBuild:
    target, toolchain = work.target, point.toolchain
    assert isinstance(target, Project)
    chosen = {**point.options, **work.plan.space.fixed}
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
