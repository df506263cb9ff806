"""How to build: a compiler, and all that hotforge adds to the project's own flags."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hotforge.pgo.toolchains.base import Toolchain


@dataclass(frozen=True)
class Recipe:
    toolchain: Toolchain
    flags: tuple[str, ...] = ()
    """These go to the instrumented and the optimised build alike."""
    codegen_flags: tuple[str, ...] = ()
    """These act after the compiler has read the profile, and go to the optimised build alone."""
    context_sensitive: bool = False
    """Whether a second training counts again, after the inlining that the first led to."""
    transforms: tuple[str, ...] = ()
    """The names of the transforms that follow the build."""

    def __str__(self) -> str:
        parts = [f"{self.toolchain.compiler} {shlex.join(self.all_flags)}".strip()]
        if self.context_sensitive:
            parts.append("context-sensitive")
        return ", ".join([*parts, *(name.upper() for name in self.transforms)])

    @property
    def all_flags(self) -> tuple[str, ...]:
        return (*self.flags, *self.codegen_flags)


def compose(toolchain: Toolchain, chosen: Mapping[str, str], extra: Sequence[str] = ()) -> Recipe:
    """The recipe with these options and extra flags. Other knobs stand at their defaults."""
    options = [knob[chosen.get(name) or next(iter(knob))] for name, knob in toolchain.knobs.items()]
    return Recipe(
        toolchain,
        (*dict.fromkeys(flag for each in options for flag in each.flags), *extra),
        tuple(flag for each in options for flag in each.codegen_flags),
        any(each.context_sensitive for each in options),
    )
