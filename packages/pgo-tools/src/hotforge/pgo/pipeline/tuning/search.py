"""What `--tune` tries next, and how it divides its time."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, zip_longest

from hotforge.pgo.pipeline.space import Space
from hotforge.pgo.pipeline.standings import Standings
from hotforge.pgo.toolchains.recipe import Recipe

RACE_SHARE = 0.6
"""A race's time, over that of the builds before it."""
_MIN_RACE_SHARE = 0.05
"""A race's least time, over the search's. Builds that were quick are no easier to rank."""
_CLOSE = 0.96
"""Another compiler stays in the search while its best has this share of the leader's speed."""


def race_seconds(budget: float, spent: float, building: float) -> float:
    """The time for the race that follows so many seconds of builds."""
    wanted = max(RACE_SHARE * building, _MIN_RACE_SHARE * budget)
    return max(min(wanted, budget - spent - building), 1e-3)


def next_wave(space: Space, standings: Standings, budget: float, size: int) -> list[Recipe]:
    """The recipes to build next, with the leader's remedies. There are none once the time is up."""
    leader, left = standings.leader, budget - standings.seconds
    if not leader or left <= 0:
        return []
    affordable = math.floor(left * len(standings.trials) / standings.seconds)
    remedies, bare = leader.recipe.remedies, replace(leader.recipe.as_proposed, remedies={})
    # Recipes that were tried before the remedies won would gain as much from them.
    gain = math.prod(standings.remedy_gains().values())
    speeds = [
        (
            replace(each.recipe.as_proposed, remedies={}),
            each.speed and each.speed * (1 if each.recipe.remedies else gain),
        )
        for each in (leader, *standings.shown)
        if each.recipe.remedies in (space.forced_remedies, remedies)
    ]
    found = proposals(space, bare, speeds)[: min(affordable, size)]
    return [replace(recipe, remedies=remedies) for recipe in found]


def proposals(
    space: Space, best: Recipe, tried: Sequence[tuple[Recipe, float | None]]
) -> list[Recipe]:
    """New recipes, the likeliest first. `tried` has each recipe's speed, or None if it failed."""
    speeds = [(recipe, speed) for recipe, speed in tried if speed]
    top = next(speed for recipe, speed in speeds if recipe == best)
    centres = [best]
    for recipe, speed in sorted(speeds, key=lambda each: -each[1]):
        if speed >= _CLOSE * top and all(recipe.toolchain != c.toolchain for c in centres):
            centres.append(recipe)
    # What did well apart may do better together.
    merged = best
    for recipe, speed in sorted(speeds, key=lambda each: each[1]):
        if recipe.toolchain == best.toolchain and speed >= 0.99 * top:
            merged = space.with_options(merged, {**recipe.options, **best.options})
    seen = [
        (recipe.toolchain, (knob, recipe.options.get(knob, options[0])))
        for recipe, _ in tried
        for knob, options in space.knobs(recipe.toolchain).items()
    ]
    steps = [[(centre, change) for change in space.steps(centre)] for centre in centres]
    in_turn = filter(None, chain.from_iterable(zip_longest(*steps)))
    ordered = sorted(in_turn, key=lambda step: (step[0].toolchain, step[1]) in seen)
    known, found = [recipe for recipe, _ in tried], []
    for recipe in [merged, *(space.with_options(c, dict([change])) for c, change in ordered)]:
        if recipe not in known and recipe not in found:
            found.append(recipe)
    return found
