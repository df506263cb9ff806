"""Whether a wheel that was built here can do all that the published one can.

A package may leave out a feature in silence if a library is missing, as Pillow does with libtiff.
"""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from hotforge.pgo.artifacts import elf
from hotforge.pgo.artifacts.elf import Interface
from hotforge.pgo.artifacts.wheel import ON_EVERY_SYSTEM, Wheel
from hotforge.pgo.wording import listed

_COPIED = re.compile(r"(^|/)[^/]*\.libs/")
"""Where auditwheel puts the libraries that it copies."""
_OF_THE_TOOLS = re.compile(r"__|_Z(T[ISV]|GV|Z)?N?K?(S[tadios]|9__gnu_cxx|10__cxxabi)|CPy|rust_")
"""Symbols that come and go with the version of a compiler, of its runtime or of Cython."""
_NOT_NEEDED_TO_RUN = re.compile(
    r"[^/]+\.dist-info/.*|.*\.([ch](pp|xx)?|cc|pyx|px[di]|py[ci]|html|md|rst)|(.*/)?\.git\w+"
)


@dataclass(frozen=True)
class _Module:
    interface: Interface
    libraries: Mapping[str, Interface | None]
    """Those that it needs, by their stems. Each has its interface if the wheel bundles it."""

    def used_libraries(self) -> set[str]:
        """Some linkers also name the libraries from which a module takes nothing."""
        return {
            name
            for name, library in self.libraries.items()
            if not library or library.defined & self.interface.imports
        }

    def offered(self) -> set[str]:
        """A library may be linked into the one wheel's module, and lie beside the other's."""
        interfaces = filter(None, [self.interface, *self.libraries.values()])
        return {name for each in interfaces for name in each.defined}


def differences(published: Wheel, built: Wheel) -> Iterator[str]:
    """Each way in which the built wheel falls short of the published one."""
    before, after = _modules(published), _modules(built)
    if lacking := before.keys() - after.keys():
        yield f"its source does not build {listed(lacking)} here"
    for name in sorted(before.keys() & after.keys()):
        old, new = before[name], after[name]
        if lost := {
            stem
            for stem in old.used_libraries() - new.libraries.keys()
            if not _is_linked_in(old.libraries[stem], old.interface, new.interface)
        }:
            yield f"{name} is built here without {listed(lost)}, which the published one uses"
        exports = {each.partition("@")[0] for each in old.interface.exports}
        if lost := {each for each in exports - new.offered() if not _OF_THE_TOOLS.match(each)}:
            yield f"{name} does not export {listed(lost)}, as the published one does"
    if needed := {*built.foreign_libraries()} - {*published.foreign_libraries()}:
        yield f"it would need {listed(needed)} from the system, unlike the published one"
    if lacking := _other_files(published) - _other_files(built):
        yield f"it lacks {listed(lacking)}, which the published one has"


def _is_linked_in(library: Interface | None, old: Interface, new: Interface) -> bool:
    return bool(library and library.defined & old.imports <= new.defined)


def _modules(wheel: Wheel) -> dict[str, _Module]:
    """Its extension modules and programs. mypyc names one module after a digest."""
    interfaces = {name: elf.interface(content) for name, content in wheel.binaries().items()}
    bundled = {os.path.basename(name): each for name, each in interfaces.items()}
    return {
        re.sub(r"\.[^/]*$", "", name): _Module(
            each,
            {_stem(n): bundled.get(n) for n in each.needed if not ON_EVERY_SYSTEM.fullmatch(n)},
        )
        for name, each in interfaces.items()
        if not _COPIED.search(name) and "__mypyc" not in name
    }


def _stem(library: str) -> str:
    """A library's name without its version and auditwheel's hashes: libpng for libpng16-….so.16."""
    return re.sub(r"(-[0-9a-f]{8})*\.so.*", "", library).rstrip("0123456789.-_")


def _other_files(wheel: Wheel) -> set[str]:
    names = wheel.files.keys() - {*wheel.native}
    return {
        name
        for name in names
        if not _NOT_NEEDED_TO_RUN.fullmatch(name) and not _COPIED.search(name)
    }
