"""Which recipes to try next. Nothing is built here."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest

from hotforge.pgo.recipe import Recipe, compose
from hotforge.pgo.toolchains.base import Toolchain

_CLOSE = 0.96
"""Another compiler stays in the search while its best has this share of the leader's speed."""


@dataclass(frozen=True)
class Point:
    toolchain: Toolchain
    turned: Mapping[str, str] = field(default_factory=dict)
    """The knobs that are not at their default."""

    def __str__(self) -> str:
        changes = [f"{knob}: {choice}" for knob, choice in self.turned.items()]
        return ", ".join([str(self.toolchain.compiler), *(changes or ["default"])])

    def chosen(self) -> dict[str, str]:
        knobs = self.toolchain.knobs
        return {knob: self.turned.get(knob) or next(iter(knobs[knob])) for knob in knobs}

    def turning(self, changes: Mapping[str, str]) -> "Point":
        usual, chosen = Point(self.toolchain).chosen(), {**self.chosen(), **changes}
        return Point(self.toolchain, {k: v for k, v in chosen.items() if v != usual[k]})


@dataclass(frozen=True)
class Space:
    toolchains: Sequence[Toolchain]
    fixed: Mapping[str, str]
    """Knobs that the search leaves as given here."""
    extra: Sequence[str]

    def recipe(self, point: Point) -> Recipe:
        return compose(point.toolchain, {**point.turned, **self.fixed}, self.extra)

    def neighbours(self, point: Point) -> Iterator[tuple[str, str]]:
        """Every knob's first alternative comes before any knob's second."""
        alternatives = [
            [(knob, each) for each in choices if point.turning({knob: each}) != point]
            for knob, choices in point.toolchain.knobs.items()
            if knob not in self.fixed
        ]
        return filter(None, chain.from_iterable(zip_longest(*alternatives)))

    def opening(self) -> list[Point]:
        """Each compiler's default, and then each with its likeliest change."""
        plain = [Point(each) for each in self.toolchains]
        bold = [each.turning(dict([next(self.neighbours(each))])) for each in plain]
        return [*plain, *bold]

    def proposals(self, best: Point, tried: Sequence[tuple[Point, float | None]]) -> list[Point]:
        """`tried` holds each point with its speed, or None if it failed. The likeliest first."""
        speeds = [(point, speed) for point, speed in tried if speed]
        top = next(speed for point, speed in speeds if point == best)
        centres = [best]
        for point, speed in sorted(speeds, key=lambda each: -each[1]):
            if speed >= _CLOSE * top and all(point.toolchain != c.toolchain for c in centres):
                centres.append(point)
        # What did well apart may do better together.
        merged = best
        for point, speed in sorted(speeds, key=lambda each: each[1]):
            if point.toolchain == best.toolchain and speed >= 0.99 * top:
                merged = merged.turning({**point.turned, **best.turned})
        seen = [(p.toolchain, change) for p, _ in tried for change in p.chosen().items()]
        steps = [[(centre, change) for change in self.neighbours(centre)] for centre in centres]
        in_turn = filter(None, chain.from_iterable(zip_longest(*steps)))
        ordered = sorted(in_turn, key=lambda step: (step[0].toolchain, step[1]) in seen)
        known, found = [point for point, _ in tried], []
        for point in [merged, *(centre.turning(dict([change])) for centre, change in ordered)]:
            if point not in known and point not in found:
                found.append(point)
        return found
