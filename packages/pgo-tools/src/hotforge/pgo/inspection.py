"""The hottest functions of a profile, and how far two profiles agree."""

import json
import os
import re
import shutil
import tempfile
import zipfile
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from hotforge.core import UsageError, process
from hotforge.pgo import bundle, profdata, publishing
from hotforge.pgo.toolchains import gcda, gcno


@dataclass(frozen=True)
class Function:
    name: str
    count: int
    """The sum of its counters."""
    share: float
    other_share: float | None


@dataclass(frozen=True, kw_only=True)
class Inspection:
    functions: int
    executed: int
    hottest: tuple[Function, ...]
    overlap: float | None
    """1 if both spread their counts over the functions alike, and 0 if they share none."""


def inspect(
    profile: str | os.PathLike[str], against: str | os.PathLike[str] | None = None, *, top: int = 20
) -> Inspection:
    """Each is a bundle, a profile of LLVM or of `pgo.llvm`, or a published one."""
    counts = read(os.fspath(profile))
    own = _shares(counts)
    other = None if against is None else _shares(read(os.fspath(against)))
    hottest = [name for name, count in Counter(counts).most_common(top) if count]
    return Inspection(
        functions=len(counts),
        executed=sum(map(bool, counts.values())),
        hottest=tuple(
            Function(shown, counts[name], own[name], None if other is None else other.get(name, 0))
            for name, shown in zip(hottest, demangled(hottest), strict=True)
        ),
        overlap=None if other is None else sum(min(s, other.get(n, 0)) for n, s in own.items()),
    )


def _shares(counts: Mapping[str, int]) -> dict[str, float]:
    total = sum(counts.values()) or 1
    return {name: count / total for name, count in counts.items()}


def demangled(names: list[str]) -> list[str]:
    if not names or not shutil.which("c++filt"):
        return names
    lines = process.run(["c++filt", "--no-verbose", "--", *names]).stdout.splitlines()
    return lines if len(lines) == len(names) else names


def read(name: str) -> dict[str, int]:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(name).expanduser()
        if publishing.is_published(name):
            path = publishing.fetch(name, Path(scratch), needs_manifest=False)
        try:
            return by_name(_members(path))
        except ValueError:
            fix = "give a .hfprofile bundle, or a profile that llvm-profdata or pgo.llvm wrote"
            raise UsageError(f"{name} is not a profile", fix) from None


def by_name(members: Mapping[str, bytes], tool: str | None = None) -> dict[str, int]:
    """By the function's name alone, since its file's path differs between checkouts."""
    counts: Counter[str] = Counter()
    names = json.loads(members.get(gcno.NAMES, b"{}"))
    for member, data in members.items():
        if data.startswith(profdata.MAGIC):
            with tempfile.NamedTemporaryFile() as copy:
                Path(copy.name).write_bytes(data)
                for function, count in profdata.counts(Path(copy.name), tool).items():
                    counts[re.split(r"[:;]", function)[-1]] += count
        elif member != gcno.NAMES and not member.endswith(".fdata"):
            for number, count in gcda.counts(data).items():
                counts[names.get(f"{member}:{number}", f"{member}:{number}")] += count
    return counts


def _members(path: Path) -> dict[str, bytes]:
    if not path.is_file():
        raise UsageError(f"there is no profile {path}", "give its path or its URL")
    if path.suffix != ".zip" and zipfile.is_zipfile(path):
        return dict(bundle.read(path).profile)
    if path.suffix == ".zip" and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(info.file_size for info in archive.infolist()) <= bundle.MAX_BYTES:
                return {name: archive.read(name) for name in archive.namelist()}
    return {path.name: path.read_bytes()}
