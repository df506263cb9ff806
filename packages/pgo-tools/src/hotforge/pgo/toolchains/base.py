"""What the pipeline needs from a compiler."""

import platform
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import ClassVar, Self

from hotforge.core import files
from hotforge.core.identity import file_identity
from hotforge.pgo.cross import Cross
from hotforge.pgo.python.interpreter import Interpreter

NOWHERE = "/dev/null/hotforge"
"""Compiled in as the profile's folder, so that only the environment can name a real one."""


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
class Compilation:
    """One call of the compiler during a build."""

    name: str
    sources: Sequence[str]
    level: str
    """The project's own -O flag. It is empty where that is not known."""
    warnings: Sequence[str]
    is_trained: bool = False
    """Whether its code is known to be part of the program that training ran."""
    paths: Sequence[str] = ()
    """Where its sources lie in the workspace."""
    semantics: Sequence[str] = ()
    """The project's flags that change what the code means, such as -ffast-math."""
    has_constructors: bool = False
    has_simd_reduction: bool = False
    """Whether `omp simd` lets the vectoriser add numbers up in an order of its own choice."""


def usual_level(compilations: Sequence[Compilation]) -> str:
    return max(
        Counter(each.level for each in compilations).items(), key=lambda e: e[1], default=[""]
    )[0]


@dataclass(frozen=True)
class Misses:
    """What a build did not take from its profile."""

    mismatches: Sequence[str]
    """The compiler's warnings about code that differs from the profiled code."""
    functions: Sequence[str]
    """The trained functions that it could not find by name, as `ProfileTools.counts` has them."""


@dataclass(frozen=True)
class Option:
    """One position of a knob, and its part of a `Recipe`."""

    flags: tuple[str, ...] = ()
    codegen_flags: tuple[str, ...] = ()
    context_sensitive: bool = False


Knobs = Mapping[str, Mapping[str, Option]]
"""Each knob's first option is the default. The search tries the first knobs first."""


def flags(text: str) -> Option:
    """An option whose flags go to the instrumented and the optimised build alike."""
    return Option(flags=tuple(text.split()))


def codegen(text: str) -> Option:
    """An option whose flags act after the profile is read, and so need no new training."""
    return Option(codegen_flags=tuple(text.split()))


@dataclass(frozen=True, kw_only=True)
class Injection:
    """What one build adds to the project's own flags. The plain build adds nothing."""

    flags: tuple[str, ...] = ()
    codegen_flags: tuple[str, ...] = ()
    instrument: bool = False
    profile: Path | None = None
    keep_relocations: bool = False
    """Keep relocations and symbols, for a tool that rewrites the linked binaries."""
    cpu: str = ""
    """The instruction set that the binaries must check for when they start."""
    without_lto: tuple[str, ...] = ()
    untouched: tuple[str, ...] = ()
    """Sources that are compiled as in the plain build."""
    has_threads: bool = True
    """Whether the counters must be atomic, which slows the training."""
    collects_for: str = ""
    """For a build that counts in service, the line by which its counts describe it."""
    survey: bool = False
    """Make the compiler list its functions, as `ProfileTools.surveyed` reads them."""
    stand_ins: tuple[str, ...] = ()
    """Calls of the compiler in the plain build, whose results this build takes as they are."""

    @property
    def stage(self) -> str:
        if self.instrument:
            return "instrumented"
        return "optimised" if self.profile else "plain"


@dataclass(frozen=True, kw_only=True)
class WrapperSite:
    """The workspace in which wrappers take the compiler's place."""

    root: Path
    injection: Injection
    python: Interpreter | None
    """The Python that the build is for, if it is for one."""
    runtime: Path | None
    """The object that is linked into instrumented code."""
    cpu_check: Path | None = None
    """The object that refuses to run on a processor that lacks `Injection.cpu`."""
    position_independent: bool = False
    """Whether static libraries will become part of shared ones."""
    is_movable: bool = False
    """Whether the binaries get a run path to the libraries of their own tree."""


class ProfileTools(ABC):
    """How a compiler's counts are collected and merged, and how their use is confirmed."""

    llvm_profdata: str | None
    """The program that reads the profiles, if they are LLVM's."""
    surveys_apart: ClassVar[bool] = False
    """Whether a survey needs a build of its own, with an empty profile."""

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
    def misses(self, counts: Mapping[str, int], built: Sequence[Compilation]) -> Misses: ...

    @abstractmethod
    def surveyed(self, entry: Path, built: Sequence[Compilation]) -> set[str]:
        """The key of each function of a survey build, as `profiles.functions` has it."""

    def write_empty(self, profile: Path) -> None:  # noqa: B027
        """Put a profile without counts in the folder, for a survey that is made apart."""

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

    language: ClassVar[str]
    """Toolchains of one language can stand in for each other."""
    version_parts: ClassVar[int]
    """How many parts of the version must be equal for a profile to be usable."""
    fallback_options: ClassVar[Sequence[Mapping[str, str]]]
    """Ever more cautious options, which add up, for a project that fails with the defaults."""
    jump_padding_flag: ClassVar[str]
    leading_flags: ClassVar[tuple[str, ...]] = ()
    """Flags of every build but the plain one. They go before the project's, which may undo them."""
    untrained_flags: ClassVar[tuple[str, ...]]
    """Code generation flags with which code that training hardly ran keeps its speed."""
    early_flags: ClassVar[tuple[str, ...]] = ()
    """How those code generation flags start that now and then act before the profile is read."""
    gains_from_o3: ClassVar[bool] = False
    """Whether -O3 adds to what a profile does at -O2. gcc turns most of it on for any profile."""
    lto_reorders_constructors: ClassVar[bool] = False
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
        return [
            name
            for name, knob in self.knobs.items()
            if any(each.flags or each.context_sensitive for each in knob.values())
        ]

    @property
    def machine(self) -> str:
        return self.cross.machine if self.cross else platform.machine()

    @property
    @abstractmethod
    def runtime_compiler(self) -> list[str]:
        """The command that compiles the C which is linked into instrumented code."""

    def identity(self) -> object:
        paths = filter(None, (self.compiler.cc, self.compiler.cxx, self.compiler.fc))
        return repr(self), [_state_of(path, file_identity(path)) for path in paths]

    @property
    def default_flags(self) -> tuple[str, ...]:
        """Flags that go before the project's own, in place of the compiler's built-in defaults."""
        return ()

    def with_default_flags(self, default_flags: Sequence[str]) -> Self:
        return self

    def built_in_defaults(self) -> set[str]:
        """The flags for linking and hardening that this compiler applies unasked."""
        return set()

    @abstractmethod
    def profile_flags(self, injection: Injection) -> list[str]:
        """The flags that instrument, that use the profile, or both."""

    @abstractmethod
    def cpu_flags(self, cpu: str) -> tuple[str, ...]:
        """The flags for an instruction set, with floating-point results as without them."""

    def for_linker(self, codegen_flags: Sequence[str], flags: Sequence[str]) -> tuple[str, ...]:
        """More flags that carry `codegen_flags` to a linker that generates code under `flags`."""
        return ()

    def unwrapped_flags(self, injection: Injection, build_folder: Path) -> list[str]:
        """All flags for a build without wrappers, whose stages take turns in one folder."""
        leading = self.leading_flags if injection.stage != "plain" else ()
        return [
            *leading,
            *injection.flags,
            *self.profile_flags(injection),
            *injection.codegen_flags,
        ]

    @abstractmethod
    def write_wrappers(self, site: WrapperSite, env: Mapping[str, str]) -> dict[str, str]:
        """Write the wrappers, and return the environment that makes a build use them."""

    @abstractmethod
    def build_runtime(self, recipe_flags: Sequence[str], folder: Path) -> None:
        """Make `runtime.o` in the folder, and prove that instrumented code links with it."""

    def lto_to_native_command(
        self, source: Path, target: Path, built_in: str
    ) -> list[str | Path] | None:
        """The command, to run in /, that turns an object file for LTO into machine code.

        `built_in` is the workspace that the object came from. None means that there is no way.
        """
        return None
