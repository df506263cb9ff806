"""What the pipeline needs from a compiler."""

import platform
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import ClassVar, Self

from hotforge.core import files
from hotforge.core.identity import file_identity
from hotforge.pgo.cross import Cross
from hotforge.pgo.profiles.functions import Counted

NOWHERE = "/dev/null/hotforge"
"""Compiled in as the profile's folder, so that only the environment can name a real one."""


LINE_TABLES = ("-g1", "-fdebug-prefix-map=/=/")
"""For gcc and clang. The second undoes a project's own mapping of the paths."""


@dataclass(frozen=True)
class Compiler:
    family: str
    version: tuple[int, ...]
    cc: str
    cxx: str | None
    fc: str | None = None

    def __str__(self) -> str:
        return f"{self.family} {'.'.join(map(str, self.version))}"


@dataclass(frozen=True)
class Listing:
    """What a compiler told of the functions that it compiled."""

    notes: Mapping[str, Path] = field(default_factory=dict)
    """gcc's note files, by the names of their counter files."""
    messages: Sequence[str] = ()

    def __add__(self, other: "Listing") -> "Listing":
        return Listing({**self.notes, **other.notes}, [*self.messages, *other.messages])


@dataclass(frozen=True)
class Option:
    """One position of a knob, and its part of a `Recipe`."""

    flags: tuple[str, ...] = ()
    codegen_flags: tuple[str, ...] = ()


Knobs = Mapping[str, Mapping[str, Option]]
"""Each knob's first option is the default. The search tries the first knobs first."""


def flags(text: str) -> Option:
    """An option whose flags go to the instrumented and the optimised build alike."""
    return Option(flags=tuple(text.split()))


def codegen(text: str) -> Option:
    """An option whose flags act after the profile is read, and so need no new training."""
    return Option(codegen_flags=tuple(text.split()))


@dataclass(frozen=True, kw_only=True)
class Profiling:
    """Whether a build counts what it runs, or uses such counts."""

    profile: Path | None = None
    """Without one, the build is instrumented."""
    has_threads: bool = True
    """Whether the counters must be atomic, which slows the training."""
    is_brief: bool = False
    """Whether the training is so short that the time to compile counts for more than its own."""
    collects_for: str = ""
    """For a build that counts in service, the line by which its counts describe it."""
    lists_functions: bool = False
    """Whether the compiler must name every function, also where that is costly."""

    @property
    def stage(self) -> str:
        return "optimised" if self.profile else "instrumented"


class ProfileTools(ABC):
    """How a compiler's counts are collected and merged, and how their use is confirmed."""

    llvm_profdata: str | None
    """The program that reads the profiles, if they are LLVM's."""

    @abstractmethod
    def counting_into(self, raw: Path) -> dict[str, str]:
        """The variables that make instrumented programs write their counts to `raw`."""

    @abstractmethod
    def merge(self, raw: Path, profile: Path) -> None:
        """Add the counts in `raw` to the folder `profile`."""

    @abstractmethod
    def combine(self, parts: Sequence[tuple[int, Path]], profile: Path) -> None:
        """Write the sum of the counts in these folders, each times its weight, to `profile`."""

    @abstractmethod
    def counts(self, profile: Path) -> dict[str, int]:
        """Each function in the profile, with the sum of its counters."""

    @abstractmethod
    def unused(self, counted: Sequence[Counted], listing: Listing) -> list[Counted]:
        """The functions of a profile whose counts an optimised build did not take."""

    def write_empty(self, profile: Path) -> None:  # noqa: B027
        """Put a profile without counts in the folder."""

    def require_readable(self, profile: Path, scratch: Path) -> None:  # noqa: B027
        """Raise if the compiler would ignore this profile in silence."""


@cache
def _state_of(program: str, identity: tuple[int, ...]) -> tuple[str, int]:
    """The same when a package is installed anew, as in each CI job, so that the cache serves."""
    return files.file_digest(Path(program)), Path(program).stat().st_mtime_ns


@dataclass(frozen=True)
class Toolchain(ABC):
    """How a compiler is called."""

    compiler: Compiler
    pads_jumps: bool = field(default=False, kw_only=True)
    """Whether this machine's processor needs jumps kept off 32-byte boundaries."""
    cross: Cross | None = field(default=None, kw_only=True)
    """What it compiles for, if that is not this machine."""

    manylinux: str = field(default="", kw_only=True)
    """The glibc that it links wheels against, such as 2_17, if that is not this machine's."""
    pins: tuple[str, ...] = field(default=(), kw_only=True)
    """The packages from conda-forge, if hotforge has installed it."""

    language: ClassVar[str]
    """Toolchains of one language can stand in for each other."""
    version_parts: ClassVar[int]
    """How many parts of the version must be equal for a profile to be usable."""
    fallback_options: ClassVar[Sequence[Mapping[str, str]]]
    """Ever more cautious options, which add up, for a project that fails with the defaults."""
    jump_padding_flag: ClassVar[str]
    untrained_flags: ClassVar[tuple[str, ...]]
    """Code generation flags with which code that training hardly ran keeps its speed."""
    gains_from_o3: ClassVar[bool] = False
    """Whether -O3 adds to what a profile does at -O2. gcc turns most of it on for any profile."""
    post_link_flags: ClassVar[tuple[str, ...]] = ()
    """Code generation flags for binaries that will be rewritten after the link."""

    @classmethod
    @abstractmethod
    def find(cls, name: str, project: Path, *, instrumenting: bool) -> Self | None:
        """The compiler of that name or path, or None if it is not of this family.

        Raises `MissingError` if it is of this family and cannot build with a profile.
        """

    @property
    @abstractmethod
    def profiles(self) -> ProfileTools: ...

    @abstractmethod
    def own_knobs(self) -> Knobs:
        """The knobs of this installation. `lto`, if it is there, has the options `on` and `off`."""

    @property
    def knobs(self) -> Knobs:
        padding = {"jump padding": {"on": codegen(self.jump_padding_flag), "off": Option()}}
        return {**self.own_knobs(), **padding} if self.pads_jumps else self.own_knobs()

    @property
    def knobs_of_counts(self) -> list[str]:
        """The knobs that cannot be turned once counts have been collected."""
        return [name for name, knob in self.knobs.items() if any(e.flags for e in knob.values())]

    @property
    def takes_attributes(self) -> bool:
        """Whether a file beside the profile can give single functions an attribute."""
        return False

    @property
    def machine(self) -> str:
        return self.cross.machine if self.cross else platform.machine()

    @property
    @abstractmethod
    def runtime_compiler(self) -> list[str]:
        """The command that compiles the C which is linked into instrumented code."""

    @property
    def for_c(self) -> "Toolchain | None":
        """What a project's build must be led to as its C compiler, if anything."""
        return self

    def identity(self) -> object:
        paths = filter(None, (self.compiler.cc, self.compiler.cxx, self.compiler.fc))
        return repr(self), [_state_of(path, file_identity(path)) for path in paths]

    @abstractmethod
    def profile_flags(self, profiling: Profiling) -> list[str]:
        """The flags that instrument, or that use the profile."""

    @abstractmethod
    def cpu_flags(self, cpu: str) -> tuple[str, ...]:
        """The flags for an instruction set, with floating-point results as without them."""

    @abstractmethod
    def build_runtime(self, recipe_flags: Sequence[str], folder: Path) -> None:
        """Make `runtime.o` in the folder, and prove that instrumented code links with it."""
