"""How to build: a compiler, and all that hotforge adds to the project's own flags."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hotforge.pgo.toolchains.base import Toolchain


@dataclass(frozen=True, kw_only=True)
class Remedies:
    """What is done about time that a compiler's profile cannot reach."""

    allocator: str = "system"
    huge_pages: bool = False
    """With the system's allocator, only for the memory that does not come from `malloc`."""
    own_libraries: bool = False
    """Whether the project's shared libraries are linked into its programs."""
    dispatch: str = ""
    """An instruction set for a second copy of the binaries, which newer processors run."""
    cpu: str = ""
    """An instruction set that all binaries need."""
    binaries: tuple[str, ...] = ()
    """The programs and libraries that training ran. No other is changed."""

    @property
    def change_memory(self) -> bool:
        return self.allocator != "system" or self.huge_pages

    @property
    def need_new_links(self) -> bool:
        return self.change_memory or self.own_libraries or bool(self.dispatch)

    def memory_names(self) -> list[str]:
        if self.allocator == "system":
            return ["huge pages for the program's own arenas"] * self.huge_pages
        allocator = "glibc's allocator, tuned" if self.allocator == "glibc" else self.allocator
        return [allocator, "huge pages"] if self.huge_pages else [allocator]

    def names(self) -> list[str]:
        wanted = {
            "own libraries linked in": self.own_libraries,
            f"{self.dispatch} behind a dispatch": bool(self.dispatch),
        }
        return [*self.memory_names(), *(name for name, is_on in wanted.items() if is_on)]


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
    remedies: Remedies = Remedies()

    def __str__(self) -> str:
        parts = [f"{self.toolchain.compiler} {shlex.join(self.all_flags)}".strip()]
        if self.context_sensitive:
            parts.append("context-sensitive")
        return ", ".join(
            [*parts, *self.remedies.names(), *(name.upper() for name in self.transforms)]
        )

    @property
    def has_c_lto(self) -> bool:
        """Whether gcc or clang leaves LTO code in its objects."""
        return any(flag.startswith("-flto") for flag in self.flags)

    @property
    def all_flags(self) -> tuple[str, ...]:
        return (*self.flags, *self.codegen_flags)


def compose(toolchain: Toolchain, chosen: Mapping[str, str], extra: Sequence[str] = ()) -> Recipe:
    """The recipe with these options and extra flags. Other knobs stand at their defaults."""
    options = [knob[chosen.get(name) or next(iter(knob))] for name, knob in toolchain.knobs.items()]
    flags = (*dict.fromkeys(flag for each in options for flag in each.flags), *extra)
    codegen_flags = tuple(flag for each in options for flag in each.codegen_flags)
    return Recipe(
        toolchain,
        flags,
        codegen_flags + toolchain.for_linker(codegen_flags, flags),
        any(each.context_sensitive for each in options),
    )
