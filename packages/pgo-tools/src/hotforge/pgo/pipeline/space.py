"""Which recipes to try, and in which order. Nothing is built here."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest
from pathlib import PurePosixPath

from hotforge.pgo.toolchains.base import Toolchain
from hotforge.pgo.toolchains.recipe import Recipe, compose
from hotforge.pgo.transforms import TRANSFORMS

_KNOBS_BEFORE_TRANSFORMS = 3


@dataclass(frozen=True)
class Point:
    """A compiler with a position for each knob, and with remedies."""

    toolchain: Toolchain
    options: Mapping[str, str] = field(default_factory=dict)
    """The knobs that are not at their default."""
    remedies: Mapping[str, str] = field(default_factory=dict)
    """The remedies that no flag forces, each with its option."""
    untouched: tuple[str, ...] = ()
    """Sources that are compiled as in the plain build, so that a check passes."""

    def __str__(self) -> str:
        changes = [f"{knob}: {option}" for knob, option in self.options.items()]
        changes += self.remedies.values()
        changes += [f"{PurePosixPath(path).name} without the profile" for path in self.untouched]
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
    forced_remedies: Mapping[str, str] = field(default_factory=dict)
    """The remedies that flags give to every candidate, each with its option."""
    optional_remedies: Mapping[str, str] = field(default_factory=dict)
    """The remedies that are tried if the time profile calls for them."""
    cpu: str = ""
    """The instruction set that every candidate is built for, if the user has named one."""

    @classmethod
    def of(cls, recipe: Recipe) -> "Space":
        return cls(baseline=recipe.toolchain, toolchains=(recipe.toolchain,), only=recipe)

    def recipe(self, point: Point) -> Recipe:
        recipe = self._compiling(point)
        if self.only:  # Its counts must still fit, so only the code generation can change.
            default = self._compiling(Point(point.toolchain)).codegen_flags
            added = recipe.codegen_flags if recipe.codegen_flags != default else ()
            recipe = replace(self.only, codegen_flags=(*self.only.codegen_flags, *added))
        return replace(
            recipe,
            remedies={**recipe.remedies, **self.forced_remedies, **point.remedies},
            untouched=(*recipe.untouched, *point.untouched),
        )

    def _compiling(self, point: Point) -> Recipe:
        chosen, toolchain = {**point.options, **self.fixed}, point.toolchain
        for_cpu = toolchain.cpu_flags(self.cpu) if self.cpu else ()
        recipe = compose(toolchain, chosen, [*for_cpu, *self.extra_flags])
        transforms = tuple(name for name in TRANSFORMS if chosen.get(name) == "on")
        if any(TRANSFORMS[name].needs_relocations for name in transforms):
            codegen_flags = (*recipe.codegen_flags, *toolchain.post_link_flags)
            recipe = replace(recipe, codegen_flags=codegen_flags)
        return replace(recipe, transforms=transforms, cpu=self.cpu)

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
            for knob, choices in self.knobs(point.toolchain).items()
            if chosen.get(knob, choices[0]) != choices[0]
        }
        return replace(point, options=options)

    def first_change(self, point: Point) -> Point:
        """The point with the change that is likeliest to help."""
        return self.with_options(point, dict([next(self.steps(point))]))

    def cure(self, point: Point, cures: Sequence[Mapping[str, str]]) -> Point | None:
        """The point with the next of these changes that makes another recipe, if there is one."""
        done = [n for n, each in enumerate(cures) if each.items() <= point.options.items()]
        others = (self.with_options(point, each) for each in cures[max(done, default=-1) + 1 :])
        return next((each for each in others if self.recipe(each) != self.recipe(point)), None)

    @property
    def most_cautious(self) -> Point:
        """The plain build's compiler with the profile, and with no more than flags force."""
        return self.with_options(Point(self.baseline), {} if self.only else {"lto": "off"})

    def is_cautious(self, point: Point) -> bool:
        """Whether it is the most cautious point, or that with less inlining."""
        options = {knob: each for knob, each in point.options.items() if knob != "stack frames"}
        return replace(point, options=options, untouched=()) == self.most_cautious

    def fallbacks(self) -> list[Point]:
        """Ever more cautious recipes for the plain build's compiler, for when all others fail."""
        point, found = Point(self.baseline), []
        for options in () if self.only else self.baseline.fallback_options:
            if (safer := self.with_options(point, options)) != point:
                found.append(point := safer)
        return found

    def with_other_code(self, point: Point) -> list[Point]:
        """The first change of each knob that needs no new training."""
        own, steps = self.recipe(point), dict[str, str]()
        for knob, option in () if self.only else self.steps(point):
            steps.setdefault(knob, option)
        return [
            other
            for other in (self.with_options(point, dict([step])) for step in steps.items())
            if replace(self.recipe(other), codegen_flags=own.codegen_flags) == own
        ]

    def steps(self, point: Point) -> Iterator[tuple[str, str]]:
        """Changes of one knob. Every knob's first alternative comes before any knob's second."""
        alternatives = [
            [(knob, each) for each in options if each != point.options.get(knob, options[0])]
            for knob, options in self.knobs(point.toolchain).items()
        ]
        return filter(None, chain.from_iterable(zip_longest(*alternatives)))
