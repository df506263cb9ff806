"""Names the recipes to try next. Nothing is built or run here."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from hotforge.core import HotforgeError, UsageError
from hotforge.pgo.checks.base import ProjectError
from hotforge.pgo.checks.stack import DeeperStackError
from hotforge.pgo.pipeline.plain import Plain
from hotforge.pgo.pipeline.stages import Build
from hotforge.pgo.pipeline.standings import Runner, Standings
from hotforge.pgo.pipeline.tuning import search
from hotforge.pgo.toolchains.llvm_profiles import FOR_SMALL_FRAME
from hotforge.pgo.toolchains.recipe import Recipe
from hotforge.pgo.workloads.training import ProfileError

_HOPELESS_SPEED = 0.5
"""No knob makes up for a loss beyond this."""


def next_recipes(
    plain: Plain, standings: Standings, search_seconds: float, wave_size: int
) -> list[Recipe]:
    """There are none once the leader is ready to be confirmed, or once all hope is gone."""
    waves = map(standings.untried, _waves(plain, standings, search_seconds, wave_size))
    return next(filter(None, waves), [])


def _waves(
    plain: Plain, standings: Standings, search_seconds: float, wave_size: int
) -> Iterator[Sequence[Recipe]]:
    space, leader = plain.space, standings.leader
    yield [] if standings.trials else plain.first_recipes
    if not leader:
        own = [error for each, error in standings.errors if each.toolchain == space.baseline]
        if not own or not isinstance(own[-1], ProjectError | ProfileError | UsageError):
            yield from (
                [each] for each in (*plain.first_recipes, space.most_cautious, *space.fallbacks())
            )
        return
    if not leader.is_confirmed:
        for name, option in plain.remedies:  # Each is added to the leader, so they add up.
            if name not in leader.recipe.remedies:
                yield [replace(leader.recipe, remedies={**leader.recipe.remedies, name: option})]
        yield search.next_wave(
            space, standings, search_seconds, 0 if plain.is_silent else wave_size
        )
    # A loss is often due to where the code lies, so turn each knob once. A search has done so.
    measured = ((each, each.comparison) for each in standings.trials if isinstance(each, Runner))
    slower = [
        (each, found.speedup) for each, found in measured if found and found.verdict == "slower"
    ]
    is_first_loss = len(slower) == 1 and slower[0][0] is leader and slower[0][1] > _HOPELESS_SPEED
    if is_first_loss and not search_seconds and not plain.is_silent:
        yield space.with_other_code(leader.recipe)


def successor(
    plain: Plain, recipe: Recipe, build: Build | None, error: HotforgeError
) -> Recipe | None:
    """The recipe with a step down for as little of the code as may cure the error."""
    if build and isinstance(error, DeeperStackError):
        return (
            _with_sources_stepped_down(plain, recipe, build, error)
            or _with_attributes(plain, recipe, error)
            or _with_cautious_knob(plain, recipe)
        )
    if recipe.attributes and isinstance(error, ProfileError):
        # An attribute may change a function so much that its counts no longer fit.
        return _with_cautious_knob(plain, recipe)
    return None


def _with_sources_stepped_down(
    plain: Plain, recipe: Recipe, build: Build, error: DeeperStackError
) -> Recipe | None:
    placements, blamed = build.built.placements, {}
    for name, source in plain.baseline.hot.sources.items():
        functions = source.functions.intersection(error.functions)
        if functions and name in placements and placements[name].form != "plain":
            has_tried = placements[name].form == "with less inlining"
            blamed[name] = placements[name]._replace(
                form="plain" if has_tried else "with less inlining",
                reason=f"a recursion through {min(functions)} would take more stack",
            )
    return replace(recipe, hot={**recipe.hot, **blamed}) if blamed else None


def _with_attributes(plain: Plain, recipe: Recipe, error: DeeperStackError) -> Recipe | None:
    """A whole build has no sources that could step down, so its functions do."""
    is_whole = recipe.toolchain.language == "Rust" or not plain.baseline.hot.sources
    if not is_whole or not recipe.toolchain.takes_attributes or "stack frames" in recipe.options:
        return None
    added = []
    for symbol in error.symbols:
        lines = (f"{symbol},{attribute}" for attribute in FOR_SMALL_FRAME)
        added += [each for each in lines if each not in recipe.attributes][:1]
    return replace(recipe, attributes=(*recipe.attributes, *sorted(added))) if added else None


def _with_cautious_knob(plain: Plain, recipe: Recipe) -> Recipe | None:
    cures = [{"stack frames": "small"}, {"stack frames": "smallest"}, {"lto": "off"}]
    done = [n for n, each in enumerate(cures) if each.items() <= recipe.options.items()]
    others = (
        plain.space.with_options(replace(recipe, attributes=()), each)
        for each in cures[max(done, default=-1) + 1 :]
    )
    return next((each for each in others if each.all_flags != recipe.all_flags), None)
