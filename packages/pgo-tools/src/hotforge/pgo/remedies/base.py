"""What the remedies have in common."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from hotforge.core import process
from hotforge.pgo.artifacts import elf
from hotforge.pgo.artifacts.base import Artifact

_PRIVATE_SCOPE = r"deep_?bind|dlopen *\([^;]*[,|] *\(?(0x[0-9a-f]+|[0-9]+)[ul]*\)? *[|)]"
"""RTLD_DEEPBIND, or flags that are given as a number and so might hold it."""
_SOURCE_SUFFIXES = ("[ch]", "[ch]pp", "[ch]xx", "cc", "hh", "C", "inc", "rs", "[fF]", "[fF]90")


@dataclass(frozen=True)
class Programs:
    """A build's programs, with what decides whether a remedy is safe for each."""

    artifact: Artifact
    source_folders: Sequence[Path]

    @cached_property
    def interfaces(self) -> dict[str, elf.Interface]:
        return {name: elf.interface(content) for name, content in self.artifact.binaries().items()}

    def among(self, binaries: Sequence[str]) -> list[str]:
        """Those of the binaries that are final programs. A wheel has none that may be changed."""
        return [
            name
            for name in binaries
            if name in self.interfaces and not self.artifact.is_for_python
            if not elf.is_library(name) and not self.interfaces[name].soname
        ]

    def own_libraries(self, name: str) -> list[str]:
        """The build's shared libraries that a binary loads at its start, its own needs first."""
        by_soname = {i.soname or os.path.basename(n): n for n, i in self.interfaces.items()}
        found = [name]
        for each in found:
            needed = (by_soname.get(soname) for soname in sorted(self.interfaces[each].needed))
            found += [library for library in needed if library and library not in found]
        return found[1:]

    def imports(self, name: str) -> set[str]:
        """What a program and its own libraries take from the system's."""
        binaries = (name, *self.own_libraries(name))
        return {symbol for each in binaries for symbol in self.interfaces[each].imports}

    def is_privileged(self, name: str) -> bool:
        return bool((self.artifact.path / name).stat().st_mode & 0o6000)

    @cached_property
    def may_bind_deeply(self) -> bool:
        """Whether the source may load a plug-in that looks past the program for `malloc`."""
        included = [f"--include=*.{suffix}" for suffix in _SOURCE_SUFFIXES]
        search = [
            "grep",
            "-rqiE",
            *included,
            "-e",
            _PRIVATE_SCOPE,
            "--",
            *map(str, self.source_folders),
        ]
        return process.run(search).status != 1
