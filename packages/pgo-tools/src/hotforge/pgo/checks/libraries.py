"""The candidate needs no other system library, and no newer version of one."""

import re
from collections.abc import Collection, Iterable
from pathlib import PurePosixPath

from hotforge.core import HotforgeError
from hotforge.pgo.artifacts import elf
from hotforge.pgo.artifacts.elf import Interface
from hotforge.pgo.checks.base import TRY_ANOTHER, Finding, Subject
from hotforge.pgo.wording import listed
from hotforge.probes.internal_api import numbers

_LOADER = re.compile(r"ld(64|-linux[\w-]*)\.so.*")
"""Every dynamic program has it, whether it names it or not."""
_OF_GLIBC = {"libm.so.6", "libdl.so.2", "libpthread.so.0"}
"""These come with libc.so.6."""
_ON_EVERY_SYSTEM: dict[str, tuple[int, ...]] = {
    "GLIBC": (2, 17),
    "GLIBCXX": (3, 4, 19),
    "CXXABI": (1, 3, 7),
    "GCC": (4, 8, 0),
}
"""The versions of manylinux2014. Whether a call of memcpy is inlined must not fail a build."""
_LIBSTDCXX_RELEASES: list[dict[str, tuple[int, ...]]] = [
    {"GLIBCXX": (3, 4, glibcxx), "CXXABI": (1, 3, cxxabi)}
    for glibcxx, cxxabi in ((20, 8), (21, 9), (22, 10), (23, 11), (26, 12), (29, 13), (31, 14))
]
"""The versions that came together, from GCC 4.9 to 13. A library that has one has the other."""


def check(subject: Subject) -> Finding:
    shipped = {PurePosixPath(name).name for name in subject.artifact.files}
    before = [each for each, _ in subject.interfaces.values()]
    after = [elf.interface(content) for content in subject.artifact.binaries().values()]
    needed = {name for each in after for name in each.needed if not _LOADER.fullmatch(name)}
    had_before = {name for each in before for name in each.needed}
    if new := needed - shipped - had_before - (_OF_GLIBC if "libc.so.6" in had_before else set()):
        raise HotforgeError(
            f"the build would need {listed(new)}, unlike the plain one", TRY_ANOTHER
        )
    allowed, wanted = _newest_versions(before, shipped), _newest_versions(after, shipped)
    implied = [
        release
        for release in _LIBSTDCXX_RELEASES
        if any(allowed.get(family, ()) >= version for family, version in release.items())
    ]
    for family, version in wanted.items():
        limits = [each[family] for each in (allowed, _ON_EVERY_SYSTEM, *implied) if family in each]
        if not limits or version > max(limits):
            had = f"needs {_name(family, allowed[family])}" if family in allowed else "does not"
            cause = f"the build would need {_name(family, version)}, and the plain one {had}"
            raise HotforgeError(cause, TRY_ANOTHER)
    versions = [_name(family, version) for family, version in sorted(wanted.items())]
    return Finding(
        f"nothing new is needed: {', '.join([*sorted(needed - shipped), *versions]) or 'none'}",
        warning="; ".join(subject.artifact.warnings()),
    )


def _newest_versions(
    binaries: Iterable[Interface], shipped: Collection[str]
) -> dict[str, tuple[int, ...]]:
    """The newest symbol version of each family, such as GLIBC, that the system must have."""
    newest: dict[str, tuple[int, ...]] = {}
    for binary in binaries:
        for library, names in binary.needed_versions.items():
            for name in () if library in shipped else names:
                match = re.fullmatch(r"(.+?)_(\d[\d.]*)", name)
                family, version = (match[1], numbers(match[2])) if match else (name, ())
                newest[family] = max(version, newest.get(family, ()))
    return newest


def _name(family: str, version: tuple[int, ...]) -> str:
    return f"{family}_{'.'.join(map(str, version))}" if version else family
