"""What the pipeline needs from the thing that a build gives."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, Protocol, Self

from hotforge.core import cache
from hotforge.pgo.artifacts import ar, elf
from hotforge.pgo.artifacts.build_folder import BuildFolder
from hotforge.pgo.cross import Cross
from hotforge.pgo.monitor.view import View
from hotforge.pgo.python.venvs import Packages


class Installation(Protocol):
    """An artifact in a place of its own, for the user's commands to run against."""

    def environment(self, base: Mapping[str, str]) -> dict[str, str]:
        """Add to `base` what makes commands find the build."""

    def entered(self) -> AbstractContextManager[View]:
        """Held while a command runs. It gives the view that the command needs."""

    def was_used(self) -> bool:
        """Whether a command ran this build since the last call."""

    def binaries(self) -> Mapping[str, Path]:
        """Where each program and library of the build lies."""

    def used_binaries(self) -> list[str]:
        """Those that commands may have run since the last call of `was_used`."""


@dataclass(frozen=True)
class Artifact(ABC):
    path: Path
    files: Mapping[str, str]
    """Each installed file, with what it is: "file", "executable" or "link to TARGET"."""
    native: tuple[str, ...]
    """The programs and shared libraries."""
    symbols: tuple[Callable[[bytes], bytes | None], ...] = field(
        default=(), kw_only=True, repr=False
    )
    """Each gives the unstripped form of a stripped binary, if it knows that."""
    cross: Cross | None = field(default=None, kw_only=True)
    """The processor that it is for, if that is not this machine's."""

    kind: ClassVar[str]
    """A word for messages."""
    is_for_python: ClassVar[bool]
    """Whether it is built with, and only for, one Python."""
    how_to_run: ClassVar[str]
    """The fix for a command that does not reach the build."""

    @classmethod
    @abstractmethod
    def read(cls, path: Path) -> Self: ...

    def at(self, path: Path) -> Self:
        """Read a changed copy of this artifact."""
        return replace(self.read(path), symbols=self.symbols)

    @property
    def runnable(self) -> tuple[str, ...]:
        """The names of all binaries that commands can run, also of those that are not installed."""
        return self.native

    @property
    @abstractmethod
    def stem(self) -> str:
        """What the bundle and the reports are named after."""

    @property
    def title(self) -> str:
        return self.stem

    @abstractmethod
    def content(self, name: str) -> bytes: ...

    @abstractmethod
    def with_files(self, changed: Mapping[str, bytes], folder: Path) -> Self:
        """Write a copy into `folder`, in which these files are replaced or added."""

    @abstractmethod
    def venv(self, packages: Packages, store: cache.Cache) -> Path | None:
        """The cached venv that commands need beside the build, if they need one."""

    @abstractmethod
    def install(self, folder: Path, venv: Path | None) -> Installation:
        """Install into an empty folder, which gets a clone of `venv`."""

    @abstractmethod
    def save(self, target: Path) -> None:
        """Put it in the output folder, whole or not at all."""

    @abstractmethod
    def save_as_instrumented(self, out: Path) -> Path:
        """Put it in the folder under a name that no final build has, and return its path."""

    @classmethod  # noqa: B027
    def require_replaceable(cls, target: Path) -> None:
        """Raise if saving to `target` would destroy someone's work."""

    @property
    def uses_build_folder(self) -> bool:
        return False

    def with_build_folder(self, folder: BuildFolder | None) -> Self:
        """For commands that use $HOTFORGE_BUILD."""
        return self

    @property
    def has_programs(self) -> bool:
        """Whether it installs a program that hotforge may link in another way."""
        return not self.is_for_python and not all(map(elf.is_library, self.native))

    def metadata(self) -> dict[str, str]:
        """What a drop-in replacement must keep, beside its files."""
        return {}

    def load_command(self) -> list[str] | None:
        """A command that loads the native code and calls nothing in it, if there is one."""
        return None

    def with_copies(self, used: Collection[str]) -> set[str]:
        """The binaries that commands ran, and the installed ones that have the same code."""
        return {*used}

    def warnings(self) -> list[str]:
        """What someone who ships it should know."""
        return []

    def unstripped(self, name: str) -> bytes:
        """A binary with its symbols, if the build kept those, and otherwise as it is."""
        content = self.content(name)
        finders = () if ".symtab" in elf.section_names(content) else self.symbols
        return next(filter(None, (find(content) for find in finders)), content)

    def binaries(self) -> dict[str, bytes]:
        return {name: self.content(name) for name in self.native}

    def static_libraries(self) -> dict[str, bytes]:
        names = (n for n, kind in self.files.items() if n.endswith(".a") and "link" not in kind)
        return {name: data for name in names if (data := self.content(name)).startswith(ar.MAGIC)}

    def instrumented(self) -> list[str]:
        """The binaries that count what they run."""
        return [name for name in self.runnable if elf.is_instrumented(self.content(name))]

    def native_digest(self) -> str:
        """Equal for builds with the same binaries."""
        return cache.key({n: hashlib.sha256(self.content(n)).hexdigest() for n in self.runnable})

    def run_key(self) -> str:
        """Covers all of a build that a command can use, and not the artifact's path."""
        names = {*self.runnable, *(name for name, kind in self.files.items() if "link" not in kind)}
        digests = {name: hashlib.sha256(self.content(name)).hexdigest() for name in names}
        return cache.key(self.stem, self.files, digests)

    def native_size(self) -> int:
        return sum(len(self.content(name)) for name in self.native)


@dataclass(frozen=True)
class SymbolFolder:
    """Has unstripped binaries, each named by the digest of the stripped one."""

    path: Path

    def __call__(self, stripped: bytes) -> bytes | None:
        return self.file_of(stripped).read_bytes() if self.file_of(stripped).exists() else None

    def file_of(self, stripped: bytes) -> Path:
        return self.path / hashlib.sha256(stripped).hexdigest()
