"""Which recipes there are. Nothing is built here."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest

from hotforge.pgo.toolchains.base import Toolchain
from hotforge.pgo.toolchains.recipe import Recipe
from hotforge.pgo.transforms import TRANSFORMS

_KNOBS_BEFORE_TRANSFORMS = 3


@dataclass(frozen=True, kw_only=True)
class Space:
    baseline: Toolchain
    """The compiler of the plain build."""
    toolchains: Sequence[Toolchain]
    is_named: bool = False
    """Whether the user has named the compiler, which then stays whatever the project calls."""
    fixed: Mapping[str, str] = field(default_factory=dict)
    """The knobs that the user's flags have set, and that the search leaves alone."""
    extra_flags: Sequence[str] = ()
    transforms: Sequence[str] = ()
    """The optional transforms to try. Each is a knob that is off or on."""
    only: Recipe | None = None
    """The one recipe to build, if there is no choice but among the remedies."""
    has_saved_counts: bool = False
    """They must still fit that recipe, so a step down can only change the code generation."""
    forced_remedies: Mapping[str, str] = field(default_factory=dict)
    """The remedies that flags give to every candidate, each with its option."""
    optional_remedies: Mapping[str, str] = field(default_factory=dict)
    """The remedies that are tried if the time profile calls for them."""
    cpu: str = ""
    """The instruction set that every candidate is built for, if the user has named one."""

    @classmethod
    def of(cls, recipe: Recipe) -> "Space":
        return cls(
            baseline=recipe.toolchain, toolchains=(recipe.toolchain,), is_named=True, only=recipe
        )

    def default(self, toolchain: Toolchain) -> Recipe:
        remedies = {**(self.only.remedies if self.only else {}), **self.forced_remedies}
        return self.with_options(replace(self.only or Recipe(toolchain), remedies=remedies), {})

    def with_options(self, recipe: Recipe, changes: Mapping[str, str]) -> Recipe:
        toolchain, asked = recipe.toolchain, {**recipe.options, **changes}
        options = {
            knob: asked[knob]
            for knob, choices in self.knobs(toolchain).items()
            if asked.get(knob, choices[0]) != choices[0]
        }
        chosen = options | dict(self.fixed)
        if self.only:
            turned = [toolchain.knobs[knob][option] for knob, option in options.items()]
            before = (flag for each in turned for flag in each.flags if not self.has_saved_counts)
            after = (flag for each in turned for flag in each.codegen_flags)
            return replace(
                recipe,
                options=options,
                flags=(*self.only.flags, *before),
                codegen_flags=(*self.only.codegen_flags, *after),
            )
        parts = [
            knob[chosen.get(name) or next(iter(knob))] for name, knob in toolchain.knobs.items()
        ]
        for_cpu = toolchain.cpu_flags(self.cpu) if self.cpu else ()
        recipe = replace(
            recipe,
            options=options,
            flags=(*(flag for each in parts for flag in each.flags), *for_cpu, *self.extra_flags),
            transforms=tuple(name for name in TRANSFORMS if chosen.get(name) == "on"),
            cpu=self.cpu,
        )
        codegen_flags = (
            *toolchain.untrained_flags,
            *(flag for each in parts for flag in each.codegen_flags),
            *toolchain.post_link_flags * recipe.needs_relocations,
        )
        return replace(recipe, codegen_flags=codegen_flags)

    def knobs(self, toolchain: Toolchain) -> dict[str, Sequence[str]]:
        """The knobs that the search may turn, each with its options. The default comes first."""
        knobs = [(name, tuple(options)) for name, options in toolchain.knobs.items()]
        place = _KNOBS_BEFORE_TRANSFORMS
        knobs[place:place] = [(name, ("off", "on")) for name in self.transforms]
        return {name: options for name, options in knobs if name not in self.fixed}

    def first_change(self, recipe: Recipe) -> Recipe:
        """The recipe with the change that is likeliest to help."""
        return self.with_options(recipe, dict([next(self.steps(recipe))]))

    @property
    def most_cautious(self) -> Recipe:
        """The plain build's compiler with the profile, and with no more than flags force."""
        return self.with_options(self.default(self.baseline), {} if self.only else {"lto": "off"})

    def is_cautious(self, recipe: Recipe) -> bool:
        """Whether it is the most cautious recipe, or that with less inlining."""
        usual = self.with_options(recipe, {"stack frames": "own"})
        return usual.as_proposed == self.most_cautious.as_proposed

    def fallbacks(self) -> list[Recipe]:
        """Ever more cautious recipes for the plain build's compiler, for when all others fail."""
        found = [self.default(self.baseline)]
        for options in () if self.only else self.baseline.fallback_options:
            found.append(self.with_options(found[-1], options))
        return found[1:]

    def with_other_code(self, recipe: Recipe) -> list[Recipe]:
        """The first change of each knob that needs no new training."""
        steps = dict[str, str]()
        for knob, option in () if self.only else self.steps(recipe):
            steps.setdefault(knob, option)
        others = (self.with_options(recipe, dict([step])) for step in steps.items())
        return [
            each
            for each in others
            if (each.flags, each.transforms) == (recipe.flags, recipe.transforms)
        ]

    def steps(self, recipe: Recipe) -> Iterator[tuple[str, str]]:
        """Changes of one knob. Every knob's first alternative comes before any knob's second."""
        alternatives = [
            [(knob, each) for each in options if each != recipe.options.get(knob, options[0])]
            for knob, options in self.knobs(recipe.toolchain).items()
        ]
        return filter(None, chain.from_iterable(zip_longest(*alternatives)))
