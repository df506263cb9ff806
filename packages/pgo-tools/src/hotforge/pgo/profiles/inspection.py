"""The hottest functions of a profile, and how far two profiles agree."""

import json
import os
import re
import shutil
import tempfile
import zipfile
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from hotforge.core import UsageError, process
from hotforge.pgo.profiles import bundle, gcda, gcno, profdata, publishing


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


@dataclass(frozen=True)
class Counts:
    """A profile's counts. Functions of one name, such as static ones in two files, count apart."""

    by_name: Mapping[str, int]
    """By the function's name alone, since its file's path differs between checkouts."""
    functions: int
    executed: int


def inspect(
    profile: str | os.PathLike[str], against: str | os.PathLike[str] | None = None, *, top: int = 20
) -> Inspection:
    """Show a profile's hottest functions, and how far it agrees with the profile `against`.

    Each is a bundle, a profile of LLVM or of `pgo.llvm`, or a published one.
    """
    found = _read(os.fspath(profile))
    counts, own = found.by_name, _shares(found.by_name)
    other = None if against is None else _shares(_read(os.fspath(against)).by_name)
    hottest = [name for name, total in Counter(counts).most_common(top) if total]
    return Inspection(
        functions=found.functions,
        executed=found.executed,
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


def _read(name: str) -> Counts:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(name).expanduser()
        if publishing.is_published(name):
            path = publishing.fetch(name, Path(scratch), needs_manifest=False)
        if not path.is_file():
            raise UsageError(f"there is no profile {path}", "give its path or its URL")
        try:
            if path.suffix != ".zip" and zipfile.is_zipfile(path):
                saved = bundle.read(path)
                counts = count(saved.profile)
                return replace(counts, functions=max(saved.functions, counts.functions))
            return count(_members(path))
        except ValueError:
            fix = "give a .hfprofile bundle, or a profile that llvm-profdata or pgo.llvm wrote"
            raise UsageError(f"{name} is not a profile", fix) from None


def count(members: Mapping[str, bytes], profdata_tool: str | None = None) -> Counts:
    """Add up the files of a profile."""
    functions: list[tuple[str, int]] = []
    names = json.loads(members.get(gcno.NAMES, b"{}"))
    for member, data in members.items():
        if data.startswith(profdata.MAGIC):
            with tempfile.NamedTemporaryFile() as copy:
                Path(copy.name).write_bytes(data)
                for function, total in profdata.counts(Path(copy.name), profdata_tool).items():
                    functions.append((re.split(r"[:;]", function)[-1], total))
        elif member != gcno.NAMES and not member.endswith(".fdata"):
            for number, total in gcda.counts(data).items():
                functions.append((names.get(f"{member}:{number}", f"{member}:{number}"), total))
    by_name: Counter[str] = Counter()
    for name, total in functions:
        by_name[name] += total
    return Counts(by_name, len(functions), sum(total > 0 for _, total in functions))


def _members(path: Path) -> dict[str, bytes]:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(info.file_size for info in archive.infolist()) <= bundle.MAX_BYTES:
                return {name: archive.read(name) for name in archive.namelist()}
    return {path.name: path.read_bytes()}
