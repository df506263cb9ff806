"""How to build: a compiler, and all that hotforge adds to the project's own flags."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hotforge.pgo.toolchains.base import Toolchain


@dataclass(frozen=True)
class Recipe:
    toolchain: Toolchain
    flags: tuple[str, ...] = ()
    """Given to the instrumented and the optimised build alike."""
    late_flags: tuple[str, ...] = ()
    """For the optimised build alone. They act after the compiler has read the profile."""
    context_sensitive: bool = False
    bolt: bool = False

    def __str__(self) -> str:
        steps = ["context-sensitive"] * self.context_sensitive + ["BOLT"] * self.bolt
        flags = shlex.join([*self.flags, *self.late_flags])
        return ", ".join([f"{self.toolchain.compiler} {flags}".strip(), *steps])


def compose(toolchain: Toolchain, chosen: Mapping[str, str], extra: Sequence[str] = ()) -> Recipe:
    """Knobs that are not in `chosen` stand at their first choice."""
    choices = [
        options[chosen.get(knob) or next(iter(options))]
        for knob, options in toolchain.knobs.items()
    ]
    return Recipe(
        toolchain,
        (*dict.fromkeys(flag for each in choices for flag in each.flags), *extra),
        tuple(flag for each in choices for flag in each.late_flags),
        any(each.context_sensitive for each in choices),
        any(each.bolt for each in choices),
    )
