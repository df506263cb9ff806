"""What the stages need from a compiler."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Protocol

from hotforge.core.identity import file_identity

NOWHERE = "/dev/null/hotforge"
"""Compiled in as the profile's folder, so that only the environment can name a real one."""


@dataclass(frozen=True)
class Compiler:
    family: str
    version: tuple[int, ...]
    cc: str
    cxx: str | None

    def __str__(self) -> str:
        return f"{self.family} {'.'.join(map(str, self.version))}"

    def identity(self) -> object:
        return str(self), [(path, file_identity(path)) for path in (self.cc, self.cxx) if path]


@dataclass(frozen=True)
class Compilation:
    """One compiler call, as the wrapper recorded it."""

    name: str
    sources: Sequence[str]
    optimised: bool
    warnings: Sequence[str]


@dataclass(frozen=True)
class Misses:
    """What a build did not take from its profile."""

    mismatches: Sequence[str]
    """The compiler's warnings about code that differs from the profiled code."""
    functions: int
    """Functions that it could not match up with the profile by name."""


@dataclass(frozen=True)
class Choice:
    """One position of a knob: its part of a `Recipe`."""

    flags: tuple[str, ...] = ()
    late_flags: tuple[str, ...] = ()
    context_sensitive: bool = False
    bolt: bool = False


Knobs = Mapping[str, Mapping[str, Choice]]
"""Each knob's first choice is the default. The search turns the first knobs first."""


def both(flags: str) -> Choice:
    return Choice(flags=tuple(flags.split()))


def late(flags: str) -> Choice:
    return Choice(late_flags=tuple(flags.split()))


class Toolchain(Protocol):
    names_units: ClassVar[bool]
    """Whether the wrapper must give each compilation's profile file a stable name."""
    version_parts: ClassVar[int]
    """How many parts of the version must be equal for a profile to be usable."""
    runtime_fix: ClassVar[str]

    @property
    def compiler(self) -> Compiler: ...

    @property
    def knobs(self) -> Knobs:
        """Those that this machine can follow. `lto` has the choice `on`, if it is there."""

    def generate_flags(self) -> list[str]: ...

    def use_flags(self, profile: Path) -> list[str]: ...

    def counting_into(self, raw: Path) -> dict[str, str]:
        """The variables that make instrumented programs write their counts to `raw`."""

    def merge(self, raw: Path, profile: Path) -> None:
        """Add the counts in `raw` to the folder `profile`."""

    def counts(self, profile: Path) -> dict[str, int]:
        """Each function in the profile, with the sum of its counters."""

    def misses(self, counts: Mapping[str, int], built: Sequence[Compilation]) -> Misses: ...
