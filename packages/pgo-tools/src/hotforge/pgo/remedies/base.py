"""What a remedy is given, and what it must say about itself."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from hotforge.pgo.recording.linking import Change
from hotforge.pgo.remedies.programs import Programs
from hotforge.pgo.replacing.assembly import Assembly
from hotforge.pgo.settings import RemedySettings
from hotforge.pgo.toolchains import runtime
from hotforge.pgo.workloads.time_profile import TimeProfile

MIN_SHARE = 0.04
"""The share of the time that a remedy must be able to reach, to be worth a new link and a race."""


@dataclass(frozen=True)
class Choice:
    option: str
    """The variant of the remedy, in the words that reports and bundles use for it."""
    is_forced: bool
    """Whether a flag insists on it. If not, it must be called for and win a race."""


@dataclass(frozen=True, kw_only=True)
class Site:
    """A program that is to be linked again."""

    name: str
    programs: Programs
    assembly: Assembly

    def compiled(self, asset: str, flags: Sequence[str]) -> str:
        """One of hotforge's C files as an object for the program's processor."""
        cc = self.assembly.link_of(self.name).call.program if self.programs.artifact.cross else None
        return str(runtime.small_object(self.assembly.record.store, asset, "-xc", *flags, cc=cc))


@dataclass(frozen=True, kw_only=True)
class Exported:
    """How a project's own build applies a remedy: by linking one more C file into its programs."""

    source: str
    """The file's name among the assets."""
    flags: tuple[str, ...]
    link_flags: tuple[str, ...]
    library: str = ""
    """The file name of a library that must be installed where the project is built."""


class Remedy(ABC):
    name: ClassVar[str]
    """Its key in recipes and bundles."""
    off_flag: ClassVar[str]

    @abstractmethod
    def choose(self, settings: RemedySettings, saved: str | None) -> Choice | None:
        """Read its flags. `saved` is a bundle's option. None means that it is not to be used."""

    def is_called_for(self, programs: Programs, profile: TimeProfile) -> bool:
        """Whether it is worth trying unasked. Only a remedy that is safe as a default may be."""
        return False

    def second_choices(self, option: str, profile: TimeProfile) -> tuple[str, ...]:
        """The options that may still win after this one has lost its race."""
        return ()

    @abstractmethod
    def obstacle(self, programs: Programs, name: str, option: str) -> str | None:
        """Why that program cannot have it, or None."""

    def refusal(self, name: str, option: str, reason: str) -> str:
        """The sentence that reports an obstacle."""
        return f'"{option}" is ruled out for {name}: {reason}'

    @abstractmethod
    def change(self, site: Site, option: str) -> Change:
        """How it changes the program's link."""

    def files(self, option: str) -> dict[str, bytes]:
        """What it adds to the tree, by path."""
        return {}

    def confirm(self, programs: Programs, name: str, option: str) -> None:  # noqa: B027
        """Raise if it has not taken effect in the newly linked program."""

    @abstractmethod
    def price(self, option: str) -> str:
        """What it costs the one who ships the build."""

    def exported(self, option: str) -> Exported | None:
        """None if `pgo.export` cannot carry it."""
        return None
