"""What a build's programs load and call, which decides whether a remedy is safe for them."""

import os
import re
import stat
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from hotforge.core import HotforgeError, process
from hotforge.pgo.artifacts import elf
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.artifacts.install_tree import with_search_paths
from hotforge.pgo.artifacts.symbols import Functions

_PRIVATE_SCOPE = r"deep_?bind|dlopen *\([^;]*[,|] *\(?(0x[0-9a-f]+|[0-9]+)[ul]*\)? *[|)]"
"""RTLD_DEEPBIND, or flags that are given as a number and so might hold it."""
_SANITIZER = re.compile(rb"__(a|hwa|t|m|l|ub)san_(init|handle_|report_)|lib[atl]san\.so")
_OF_GLIBC = re.compile(r"lib(c|m|dl|pthread|rt)\.so\.\d+")
_SOURCE_SUFFIXES = ("[ch]", "[ch]pp", "[ch]xx", "cc", "hh", "C", "inc", "rs", "[fF]", "[fF]90")


@dataclass(frozen=True)
class Programs:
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

    def ask_loader(self, name: str, **variables: str) -> process.Finished:
        """Have the dynamic loader load a program and its libraries, without running either."""
        env, runner, cross = dict(os.environ), list[str](), self.artifact.cross
        variables |= {"LD_TRACE_LOADED_OBJECTS": "1", "LD_PRELOAD": ""}
        if cross:  # In qemu's own environment, they would be for the loader of qemu.
            for_guest = ",".join(f"{key}={value}" for key, value in variables.items())
            env, runner = cross.with_libraries(env), [*cross.runner]
            variables = {"QEMU_SET_ENV": for_guest}
        env = with_search_paths(env, [self.artifact.path]) | variables
        return process.run([*runner, self.artifact.path / name], env=env, timeout=60)

    def loaded(self, name: str) -> dict[str, elf.Interface]:
        """A program and each library that it starts with, the system's too, but for glibc's."""
        found = {os.path.basename(name): self.interfaces[name]}
        listing = self.ask_loader(name).stdout if self.interfaces[name].loader else ""
        # The loader, and a library that was linked by its path, are listed by that path alone.
        for soname, path in re.findall(r"(?m)^\t(?:(.+?) => )?(.*/.+) \(0x\w+\)$", listing):
            file = os.path.basename(path)
            if not _OF_GLIBC.fullmatch(soname or file) and not re.match(r"ld(-linux|64\.)", file):
                found[soname or path] = elf.interface(Path(path).read_bytes())
        return found

    def first_call(self, name: str, functions: Collection[str]) -> str | None:
        """Says which binary of a program's process calls one of these functions, if any does."""
        calls = (
            f"{binary} calls {function}"
            for binary, interface in self.loaded(name).items()
            for function in sorted(interface.imports.intersection(functions))
        )
        return next(calls, None)

    def reason_to_keep_malloc(self, name: str) -> str | None:
        """Why no remedy may touch this program's allocator, or None."""
        interface, content = self.interfaces[name], self.artifact.content(name)
        exports = (each for binary in self.loaded(name).values() for each in binary.exports)
        if _SANITIZER.search(content):
            return "it has a sanitizer"
        if any(each.partition("@")[0] == "malloc" for each in exports) or (
            interface.loader and "malloc" in Functions(content).defined()
        ):
            return "it has a malloc of its own"
        if (self.artifact.path / name).stat().st_mode & (stat.S_ISUID | stat.S_ISGID):
            return "it is setuid or setgid"
        if call := self.first_call(name, {"mlockall"}):
            return f"{call}, which would lock memory that an allocator only reserves"
        if interface.loader and "libc.so.6" not in interface.needed:
            return "it does not use glibc"
        return None

    def require_malloc_in(self, name: str, definer: str, fix: str) -> None:
        """Raise unless glibc, in the program `name`, calls the `malloc` of the file `definer`."""
        said = self.ask_loader(name, LD_BIND_NOW="1", LD_WARN="1", LD_DEBUG="bindings").stderr
        bound = re.search(r"/libc\.so\.6 \[0\] to (.*) \[0\]: normal symbol `malloc'", said)
        if not bound or not Path(bound[1]).samefile(self.artifact.path / definer):
            raise HotforgeError(f"the allocator does not take the place of malloc in {name}", fix)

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
