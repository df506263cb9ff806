"""Which recipes to try, and in which order. Nothing is built here."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest

from hotforge.pgo.toolchains.base import Toolchain
from hotforge.pgo.toolchains.recipe import Recipe, Remedies, compose
from hotforge.pgo.transforms import TRANSFORMS

ALLOCATOR, HUGE_PAGES, ARENAS = "allocator", "huge pages", "huge pages for arenas"
OWN_LIBRARIES, DISPATCH = "own libraries", "dispatch"

_CLOSE = 0.96
"""Another compiler stays in the search while its best has this share of the leader's speed."""
_KNOBS_BEFORE_TRANSFORMS = 3


@dataclass(frozen=True)
class Point:
    """A compiler with a position for each knob."""

    toolchain: Toolchain
    options: Mapping[str, str] = field(default_factory=dict)
    """The knobs that are not at their default."""

    def __str__(self) -> str:
        changes = [f"{knob}: {option}" for knob, option in self.options.items()]
        return ", ".join([str(self.toolchain.compiler), *(changes or ["default"])])


@dataclass(frozen=True, kw_only=True)
class Space:
    baseline: Toolchain
    """The compiler of the plain build."""
    toolchains: Sequence[Toolchain]
    fixed: Mapping[str, str] = field(default_factory=dict)
    """The knobs that the user's flags have set, and that the search leaves alone."""
    extra_flags: Sequence[str] = ()
    transforms: Sequence[str] = ()
    """The optional transforms to try. Each is a knob that is off or on."""
    only: Recipe | None = None
    """The one recipe to build, if there is no choice but among the remedies."""
    remedies: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The knobs that only the time profile turns, each with its options. The default is first."""
    cpu: str = ""
    """The instruction set that every candidate is built for, if the user has named one."""
    binaries: tuple[str, ...] = ()
    """Those that training runs, once the time profile has shown them."""

    @classmethod
    def of(cls, recipe: Recipe) -> "Space":
        return cls(baseline=recipe.toolchain, toolchains=(recipe.toolchain,), only=recipe)

    def recipe(self, point: Point) -> Recipe:
        recipe = self.only or self._compiling(point)
        if not self.remedies:
            return recipe
        chosen = {knob: point.options.get(knob, each[0]) for knob, each in self.remedies.items()}
        allocator = chosen.get(ALLOCATOR, "system")
        remedies = Remedies(
            allocator=allocator,
            huge_pages=chosen.get(ARENAS if allocator == "system" else HUGE_PAGES) == "on",
            own_libraries=chosen.get(OWN_LIBRARIES, "off") != "off",
            dispatch=chosen.get(DISPATCH, ""),
            cpu=self.cpu,
        )
        binaries = self.binaries if remedies.need_new_links else ()
        return replace(recipe, remedies=replace(remedies, binaries=binaries))

    def _compiling(self, point: Point) -> Recipe:
        chosen, toolchain = {**point.options, **self.fixed}, point.toolchain
        for_cpu = toolchain.cpu_flags(self.cpu) if self.cpu else ()
        recipe = compose(toolchain, chosen, [*for_cpu, *self.extra_flags])
        transforms = tuple(name for name in TRANSFORMS if chosen.get(name) == "on")
        if any(TRANSFORMS[name].needs_relocations for name in transforms):
            codegen_flags = (*recipe.codegen_flags, *toolchain.post_link_flags)
            recipe = replace(recipe, codegen_flags=codegen_flags)
        return replace(recipe, transforms=transforms)

    def knobs(self, toolchain: Toolchain) -> dict[str, Sequence[str]]:
        """The knobs that the search may turn, each with its options. The default comes first."""
        knobs = [(name, tuple(options)) for name, options in toolchain.knobs.items()]
        place = _KNOBS_BEFORE_TRANSFORMS
        knobs[place:place] = [(name, ("off", "on")) for name in self.transforms]
        return {name: options for name, options in knobs if name not in self.fixed}

    def with_options(self, point: Point, changes: Mapping[str, str]) -> Point:
        chosen = {**point.options, **changes}
        options = {
            knob: chosen[knob]
            for knob, choices in {**self.knobs(point.toolchain), **self.remedies}.items()
            if chosen.get(knob, choices[0]) != choices[0]
        }
        return Point(point.toolchain, options)

    def defaults(self) -> list[Point]:
        """Each compiler with its default recipe."""
        return [Point(each) for each in self.toolchains]

    def first_changes(self) -> list[Point]:
        """Each compiler with the change that is likeliest to help."""
        return [
            self.with_options(each, dict([next(self._steps(each))])) for each in self.defaults()
        ]

    def fallbacks(self) -> list[Point]:
        """Ever more cautious recipes for the plain build's compiler, for when all others fail."""
        point, found = Point(self.baseline), []
        for options in () if self.only else self.baseline.fallback_options:
            if (safer := self.with_options(point, options)) != point:
                found.append(point := safer)
        return found

    def with_other_code(self, point: Point) -> list[Point]:
        """Changes of one knob that need no new training."""
        own, steps = self.recipe(point), () if self.only else self._steps(point)
        return [
            other
            for other in (self.with_options(point, dict([step])) for step in steps)
            if replace(self.recipe(other), codegen_flags=own.codegen_flags) == own
        ]

    def _steps(self, point: Point) -> Iterator[tuple[str, str]]:
        """Changes of one knob. Every knob's first alternative comes before any knob's second."""
        alternatives = [
            [(knob, each) for each in options if each != point.options.get(knob, options[0])]
            for knob, options in self.knobs(point.toolchain).items()
        ]
        return filter(None, chain.from_iterable(zip_longest(*alternatives)))

    def proposals(self, best: Point, tried: Sequence[tuple[Point, float | None]]) -> list[Point]:
        """New points, the likeliest first. `tried` has each point's speed, or None if it failed."""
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
                merged = self.with_options(merged, {**point.options, **best.options})
        seen = [
            (point.toolchain, (knob, point.options.get(knob, options[0])))
            for point, _ in tried
            for knob, options in self.knobs(point.toolchain).items()
        ]
        steps = [[(centre, change) for change in self._steps(centre)] for centre in centres]
        in_turn = filter(None, chain.from_iterable(zip_longest(*steps)))
        ordered = sorted(in_turn, key=lambda step: (step[0].toolchain, step[1]) in seen)
        known, found = [point for point, _ in tried], []
        for point in [merged, *(self.with_options(c, dict([change])) for c, change in ordered)]:
            if point not in known and point not in found:
                found.append(point)
        return found
