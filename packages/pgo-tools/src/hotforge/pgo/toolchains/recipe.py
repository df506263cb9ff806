"""How to build a candidate. This one value is tried, stored, exported and shown."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from hotforge.core.credentials import without_credentials
from hotforge.pgo.toolchains.base import Toolchain

Form = Literal["merged", "alone", "with less inlining", "plain"]
FORMS: tuple[Form, ...] = ("merged", "alone", "with less inlining", "plain")
"""What becomes of a hot source, from the fastest to the most cautious."""


class Placement(NamedTuple):
    """What a recipe does with one hot source."""

    path: str
    form: Form
    reason: str = ""
    """Why it is not merged, or what the merge must leave as it is."""


@dataclass(frozen=True)
class Recipe:
    toolchain: Toolchain
    flags: tuple[str, ...] = ()
    """These go to the instrumented and the optimised build alike."""
    codegen_flags: tuple[str, ...] = ()
    """These act after the compiler has read the profile, and go to the optimised build alone."""
    options: Mapping[str, str] = field(default_factory=dict)
    """The knobs that gave other flags than their defaults."""
    transforms: tuple[str, ...] = ()
    """The names of the transforms that follow the build."""
    remedies: Mapping[str, str] = field(default_factory=dict)
    """The option of each remedy, by the remedy's name."""
    cpu: str = ""
    """An instruction set that all binaries need, beyond the plain build's."""
    hot: Mapping[str, Placement] = field(default_factory=dict)
    """By the name of each unit. Before a build, it has only those that must step down."""
    attributes: tuple[str, ...] = ()
    """In a whole build, how single functions step down. Each is a line of `profdata.ATTRIBUTES`."""

    def __str__(self) -> str:
        shown = shlex.join(map(without_credentials, self.all_flags))
        compiler = f"{self.toolchain.compiler} {shown}".strip()
        return ", ".join([compiler, *self.remedies.values(), *map(str.upper, self.transforms)])

    @property
    def name(self) -> str:
        """What tells it from the other candidates."""
        changes = [f"{knob}: {option}" for knob, option in self.options.items()]
        changes += self.remedies.values()
        return ", ".join([str(self.toolchain.compiler), *(changes or ["default"])])

    @property
    def as_proposed(self) -> "Recipe":
        """Before any source or function stepped down."""
        return replace(self, hot={}, attributes=())

    @property
    def needs_relocations(self) -> bool:
        """Whether a tool will rewrite the linked binaries, which must keep their symbols for it."""
        return "bolt" in self.transforms

    @property
    def has_c_lto(self) -> bool:
        switches = [flag for flag in self.all_flags if flag.startswith(("-flto", "-fno-lto"))]
        return bool(switches) and switches[-1] != "-fno-lto"

    @property
    def has_lto(self) -> bool:
        return self.has_c_lto or any(flag in ("-Clto=fat", "-Clto=thin") for flag in self.flags)

    @property
    def all_flags(self) -> tuple[str, ...]:
        return (*self.flags, *self.codegen_flags)
