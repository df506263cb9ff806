"""How to build: a compiler, and all that hotforge adds to the project's own flags."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from hotforge.core.credentials import without_credentials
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
    remedies: Mapping[str, str] = field(default_factory=dict)
    """The option of each remedy, by the remedy's name."""
    cpu: str = ""
    """An instruction set that all binaries need, beyond the plain build's."""

    without_lto: tuple[str, ...] = ()
    """Sources with constructors, whose order gcc's LTO would reverse."""
    untouched: tuple[str, ...] = ()
    """Sources whose results or stack frames depend on how they are optimised, so they stay."""

    def __str__(self) -> str:
        shown = shlex.join(map(without_credentials, self.all_flags))
        parts = [f"{self.toolchain.compiler} {shown}".strip()]
        if self.context_sensitive:
            parts.append("context-sensitive")
        return ", ".join([*parts, *self.remedies.values(), *map(str.upper, self.transforms)])

    def with_early_flags_trained(self) -> "Recipe":
        """The instrumented build also gets those `codegen_flags` that may move the counters."""
        early = [each for each in self.codegen_flags if each.startswith(self.toolchain.early_flags)]
        late = tuple(each for each in self.codegen_flags if each not in early)
        return replace(self, flags=(*self.flags, *early), codegen_flags=late)

    @property
    def has_c_lto(self) -> bool:
        """Whether gcc or clang leaves LTO code in its objects."""
        switches = [flag for flag in self.all_flags if flag.startswith(("-flto", "-fno-lto"))]
        return bool(switches) and switches[-1] != "-fno-lto"

    @property
    def has_lto(self) -> bool:
        return self.has_c_lto or any(flag in ("-Clto=fat", "-Clto=thin") for flag in self.flags)

    @property
    def all_flags(self) -> tuple[str, ...]:
        return (*self.flags, *self.codegen_flags)


def compose(toolchain: Toolchain, chosen: Mapping[str, str], extra: Sequence[str] = ()) -> Recipe:
    """The recipe with these options and extra flags. Other knobs stand at their defaults."""
    options = [knob[chosen.get(name) or next(iter(knob))] for name, knob in toolchain.knobs.items()]
    flags = (*(flag for each in options for flag in each.flags), *extra)
    codegen_flags = (
        *toolchain.untrained_flags,
        *(flag for each in options for flag in each.codegen_flags),
    )
    return Recipe(
        toolchain,
        flags,
        codegen_flags + toolchain.for_linker(codegen_flags, flags),
        any(each.context_sensitive for each in options),
    )
