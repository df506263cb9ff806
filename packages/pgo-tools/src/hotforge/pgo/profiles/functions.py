"""The functions of a profile, of either compiler, and how many of their counts still fit."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hotforge.core import process
from hotforge.pgo.profiles import gcda, gcno, profdata

WARNED_OF = re.compile(r"(\S+) Hash = (\d+)")
"""The function in a warning of LLVM's about a missing or mismatched profile."""

_CONTEXT_SENSITIVE = 1 << 60
_WITHOUT_COUNTS = (gcno.NAMES, gcno.PRIORS, profdata.ATTRIBUTES)
_RUST_UNIT = re.compile(r"(\w+)\.[0-9a-f]{8,}-cgu.*")
_GCC_UNIT = re.compile(r"(.*?)(_[A-Za-z]+\d*)?-[0-9a-f]{10}-[0-9a-f]{10}(?:-(.+))?\.gcda")


@dataclass(frozen=True)
class Counted:
    name: str
    file: str
    """Its source file or crate. LLVM's profiles know that only for a static function."""
    checksum: int
    """Of its control flow. A compiler uses the counts only while this stays the same."""
    count: int
    key: str
    """Equal for the functions that the compiler would take for the same one."""
    is_second_pass: bool = False


@dataclass(frozen=True)
class Staleness:
    share: float
    """Of the profile's counts, those that the compiler cannot use."""
    functions: Sequence[str]
    """Their functions, the hottest first."""

    def __str__(self) -> str:
        shown = ", ".join(demangled(list(self.functions[:10])))
        more = f" and {len(self.functions) - 10} more" if len(self.functions) > 10 else ""
        stale = f"{self.share:.1%} of the profile's counts are stale"
        return f"{stale}, in {shown}{more}" if self.functions else stale


def gcc_key(counter_file: str, number: int, checksum: int) -> str:
    return f"{counter_file}:{number}:{checksum}"


def llvm_key(name: str, checksum: int) -> str:
    return f"{bare_name(name)}:{checksum}"


def bare_name(name: str) -> str:
    """LLVM puts the file of a static function before its name."""
    return name.replace(";", ":").rpartition(":")[2]


def read(members: Mapping[str, bytes], profdata_tool: str | None = None) -> list[Counted]:
    """The functions in the files of a profile."""
    found, names = [], json.loads(members.get(gcno.NAMES, b"{}"))
    for member, data in members.items():
        if data.startswith(profdata.MAGIC):
            with tempfile.NamedTemporaryFile() as copy:
                Path(copy.name).write_bytes(data)
                found += [
                    _of_llvm(*each) for each in profdata.records(Path(copy.name), profdata_tool)
                ]
        elif member not in _WITHOUT_COUNTS and not member.endswith(".fdata"):
            for (number, checksum), total in gcda.with_checksums(data).items():
                name = names.get(f"{member}:{number}", f"{member}:{number}")
                key = gcc_key(member, number, checksum)
                found.append(Counted(name, source_of(member), checksum, total, key))
    return found


def _of_llvm(full_name: str, checksum: int, total: int) -> Counted:
    owner, _, name = full_name.replace(";", ":").rpartition(":")
    crate = _RUST_UNIT.fullmatch(owner)
    file, key = crate[1] if crate else os.path.basename(owner), llvm_key(name, checksum)
    return Counted(name, file, checksum, total, key, bool(checksum & _CONTEXT_SENSITIVE))


def source_of(counter_file: str) -> str:
    """A unit's counter file is named after its source, and any other after its object.

    Before version 4 of the bundle, the name starts with the first of a call's sources, and gcc
    has added the stem of the one that the file is for.
    """
    if unit := _GCC_UNIT.fullmatch(counter_file):
        return (unit[3] or unit[1]) + (unit[2] or "").replace("_", ".")
    return counter_file.rpartition("#")[2].removesuffix(".gcda")


def staleness(trained: Sequence[Counted], unused: Iterable[Counted]) -> Staleness:
    stale = sorted(unused, key=lambda each: -each.count)
    share = sum(each.count for each in stale) / (sum(each.count for each in trained) or 1)
    return Staleness(share, list(dict.fromkeys(each.name for each in stale)))


def trained(profile: Iterable[Counted]) -> list[Counted]:
    return [each for each in profile if each.count and not each.is_second_pass]


def demangled(names: list[str]) -> list[str]:
    if not names or not shutil.which("c++filt"):
        return names
    lines = process.run(["c++filt", "--no-verbose", "--", *names]).stdout.splitlines()
    return lines if len(lines) == len(names) else names
