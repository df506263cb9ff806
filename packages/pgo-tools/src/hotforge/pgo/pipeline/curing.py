"""The next thing to try for a candidate that a check has refused."""

from collections.abc import Collection
from dataclasses import replace

from hotforge.pgo.artifacts.symbols import stable_name
from hotforge.pgo.builders import stand_ins
from hotforge.pgo.checks.base import CurableError
from hotforge.pgo.pipeline.space import Point, Space
from hotforge.pgo.pipeline.stages import Build
from hotforge.pgo.pipeline.standings import Out, Trial
from hotforge.pgo.profiles import functions

_MAX_SHARE = 0.05
"""The share of the counts that may be in sources which are compiled as in the plain build."""


def next_point(space: Space, plain: Build, trial: Trial) -> Point | None:
    """Giving up a few sources that hardly run costs less than a knob, which slows all code."""
    if not isinstance(trial, Out) or not isinstance(error := trial.reason, CurableError):
        return None
    if trial.build and error.functions:
        untouched = _sources_to_give_up(plain, trial.build, trial.point, error.functions)
        if untouched != trial.point.untouched:
            return replace(trial.point, untouched=untouched)
    return space.cure(trial.point, error.cures)


def _sources_to_give_up(
    plain: Build, build: Build, point: Point, failed: Collection[str]
) -> tuple[str, ...]:
    """Those of the point, and those that define the `failed` functions if that will do."""
    defined = stand_ins.functions_by_source(plain.compiled)
    sources = {path for path, names in defined.items() if not names.isdisjoint(failed)}
    sources.update(point.untouched)
    names = {name for path in sources for name in defined.get(path, ())}
    counted = functions.read(build.profile_files(), build.recipe.toolchain.profiles.llvm_profdata)
    lost = sum(each.count for each in counted if stable_name(each.name) in names)
    is_cheap = lost <= _MAX_SHARE * sum(each.count for each in counted)
    return tuple(sorted(sources)) if is_cheap and names.issuperset(failed) else point.untouched
