"""The hottest functions of a profile, and how far two profiles agree."""

import json
import os
import re
import tempfile
import zipfile
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hotforge.core import UsageError
from hotforge.pgo.profiles import bundle, functions, gcno, profdata, publishing

_MAX_NAMED = 20
_AFTER_FILE = re.compile(r"(?<!:)[:;](?![:\d])")
"""What parts a static function's name from its file's, in LLVM's profiles."""


@dataclass(frozen=True)
class Function:
    name: str
    count: int
    """The sum of its counters."""
    share: float
    other_share: float | None
    file: str = ""
    """Its source file, or else its program or library. It is empty if the profile has neither."""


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
    by_version: Mapping[str, int]
    """By its name and the checksum of its control flow."""
    files: Mapping[str, str]
    functions: int
    executed: int
    is_llvm: bool


def inspect(
    profile: str | os.PathLike[str], against: str | os.PathLike[str] | None = None, *, top: int = 20
) -> Inspection:
    """Show a profile's hottest functions, and how far it agrees with the profile `against`.

    Each is a bundle, a profile of LLVM or of `pgo.llvm`, or a published one.
    """
    found = _read(os.fspath(profile))
    counts, own = found.by_name, _shares(found.by_name)
    second = None if against is None else _read(os.fspath(against))
    other = None if second is None else _shares(second.by_name)
    hottest = [name for name, total in Counter(counts).most_common(top) if total]
    return Inspection(
        functions=found.functions,
        executed=found.executed,
        hottest=tuple(
            Function(
                name=shown,
                count=counts[name],
                share=own[name],
                other_share=None if other is None else other.get(name, 0),
                file=found.files[name],
            )
            for name, shown in zip(hottest, functions.demangled(hottest), strict=True)
        ),
        overlap=None if second is None else _overlap(found, second),
    )


def _shares(counts: Mapping[str, int]) -> dict[str, float]:
    total = sum(counts.values()) or 1
    return {name: count / total for name, count in counts.items()}


def _overlap(first: Counts, second: Counts) -> float:
    """Between profiles of one compiler, a function whose code has changed counts as another."""
    if first.is_llvm != second.is_llvm:
        own, other = _shares(first.by_name), _shares(second.by_name)
    else:
        own, other = _shares(first.by_version), _shares(second.by_version)
    return sum(min(share, other.get(name, 0)) for name, share in own.items())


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
                files = {n: file or saved.binaries.get(n, "") for n, file in counts.files.items()}
                total = max(saved.functions, counts.functions)
                return replace(counts, functions=total, files=files)
            return count(_members(path))
        except ValueError:
            fix = "give a .hfprofile bundle, or a profile that llvm-profdata or pgo.llvm wrote"
            raise UsageError(f"{name} is not a profile", fix) from None


def count(members: Mapping[str, bytes], profdata_tool: str | None = None) -> Counts:
    """Add up the files of a profile."""
    found = functions.read(members, profdata_tool)
    by_name: Counter[str] = Counter()
    by_version: Counter[str] = Counter()
    for each in found:
        by_name[each.name] += each.count
        by_version[f"{each.name} {each.checksum}"] += each.count
    return Counts(
        by_name=by_name,
        by_version=by_version,
        files={each.name: each.file for each in sorted(found, key=lambda each: each.count)},
        functions=len(found),
        executed=sum(each.count > 0 for each in found),
        is_llvm=any(data.startswith(profdata.MAGIC) for data in members.values()),
    )


def named(keys: Sequence[str], counts: Mapping[str, int], profile: Path) -> str:
    """The names of these functions, the hottest first. gcc's counts know them only by number."""
    path = profile / gcno.NAMES
    known = json.loads(path.read_bytes()) if keys and path.exists() else {}
    hottest = sorted(keys, key=lambda key: -counts.get(key, 0))[:_MAX_NAMED]
    symbols = [known.get(key) or _AFTER_FILE.split(key)[-1] for key in hottest]
    more = f" and {len(keys) - _MAX_NAMED} more" if len(keys) > _MAX_NAMED else ""
    return ", ".join(functions.demangled(symbols)) + more


def _members(path: Path) -> dict[str, bytes]:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(info.file_size for info in archive.infolist()) <= bundle.MAX_BYTES:
                return {name: archive.read(name) for name in archive.namelist()}
    return {path.name: path.read_bytes()}
