"""`--counts`: finds the files that instrumented builds saved, and adds up those of one build."""

import logging
import math
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from hotforge.core import UsageError, progress
from hotforge.pgo.pipeline import compilers
from hotforge.pgo.profiles import bundle, counts_file
from hotforge.pgo.profiles.counts_file import CountingBuild
from hotforge.pgo.settings import BuildSettings
from hotforge.pgo.sources import archives
from hotforge.pgo.toolchains.base import ProfileTools

_WEIGHTED = re.compile(r"(.+):([-+]?[\d.]+)", re.DOTALL)
_WEIGHT = re.compile(r"\d{1,4}(\.\d{1,3})?")
_MAX_WEIGHT, _PARTS_OF_A_WEIGHT = 1000, 1000
_MAX_NAMED = 20
_COLLECT = "run the build of pgo.instrument with HOTFORGE_COUNTS set, and give that folder"

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Collected:
    build: CountingBuild
    profile: Mapping[str, bytes]
    """The sum of all files, each times a whole number for its weight."""
    weight_of_training: int
    origins: Sequence[str]
    """A line for the report on each `--counts`."""
    notes: Sequence[str]
    """The files that were skipped, each with the reason."""


@dataclass(frozen=True)
class _Found:
    label: str
    path: Path
    given: int
    """Which of the `--counts` led to it."""
    build: CountingBuild
    series: str
    saves: int


def read(settings: BuildSettings, name: str, folder: Path) -> Collected:
    """`name` and `folder` are the project's."""
    given = [_weighted(each) for each in settings.counts]
    with tempfile.TemporaryDirectory() as scratch, progress.stage("reading the counts"):
        found, skipped = list[_Found](), dict[str, str]()
        for number, (path, _) in enumerate(given):
            for label, file in _files(path, str(path), Path(scratch), skipped):
                try:
                    parsed = counts_file.parse(file.read_bytes())
                except (ValueError, OSError) as why:
                    skipped[label] = str(why)
                    continue
                found.append(_Found(label, file, number, parsed.build, parsed.series, parsed.saves))
        used = _of_one_build(found, name, settings.compiler, skipped)
        lines = [f"skipped {label}: {why}" for label, why in skipped.items()]
        for number, (path, _) in enumerate(given):
            if not any(each.given == number for each in found) or not used:
                cause = "\n  ".join([f"{path} has no counts that can be used", *_first(lines)])
                raise UsageError(cause, _COLLECT)
        build = used[0].build
        tools = compilers.of_counts(settings, build, folder).profiles
        groups = [[each for each in used if each.given == n] for n in range(len(given))]
        weights = [int(weight * _PARTS_OF_A_WEIGHT) for _, weight in given]
        divisor = math.gcd(_PARTS_OF_A_WEIGHT, *weights)
        total = _sum(
            [(weights[each.given] // divisor, each) for each in used], tools, Path(scratch)
        )
    for line in lines[_MAX_NAMED:]:
        _log.warning("%s", line)
    return Collected(
        build=build,
        profile=total,
        weight_of_training=_PARTS_OF_A_WEIGHT // divisor,
        origins=[
            f"{len(group)} of the files in {path}, with the weight {weight}"
            for (path, weight), group in zip(given, groups, strict=True)
        ],
        notes=_first(lines),
    )


def _first(lines: Sequence[str]) -> list[str]:
    more = len(lines) - _MAX_NAMED
    return [*lines[:_MAX_NAMED], *[f"skipped {more} more files"] * (more > 0)]


def _weighted(text: str) -> tuple[Path, Decimal]:
    """PATH or PATH:WEIGHT. A path that exists as it is written has no weight."""
    path, weight = Path(text).expanduser(), "1"
    if not os.path.exists(path) and (parts := _WEIGHTED.fullmatch(text)):
        path, weight = Path(parts[1]).expanduser(), parts[2]
    if not _WEIGHT.fullmatch(weight) or not 0 < Decimal(weight) <= _MAX_WEIGHT:
        fix = f"give a number from 0.001 to {_MAX_WEIGHT}, with up to three decimals"
        raise UsageError(f"the weight of {path} cannot be {weight}", fix)
    if not text or not os.path.exists(path):
        raise UsageError(f"there are no counts at {text!r}", _COLLECT)
    bundle.require_no_perf_data(path)
    return path, Decimal(weight)


def _files(
    path: Path, label: str, scratch: Path, skipped: dict[str, str], *, in_archive: bool = False
) -> Iterator[tuple[str, Path]]:
    """The files that may hold counts, each with a name for messages."""
    if path.is_dir():
        try:
            entries = sorted(path.iterdir())
        except OSError as problem:
            skipped[label], entries = str(problem.strerror), []
        for each in entries:
            # The instrumented build keeps its locks and its unfinished saves in hidden files.
            if each.name.startswith(".") or each.name == "save":
                continue
            if each.is_symlink() and each.is_dir():
                skipped[f"{label}/{each.name}"] = "it is a link: give it a --counts of its own"
            else:
                yield from _files(
                    each, f"{label}/{each.name}", scratch, skipped, in_archive=in_archive
                )
    elif not path.is_file():
        skipped[label] = "it is not a regular file"
    elif path.name.endswith(archives.SUFFIXES) and not in_archive:
        folder = Path(tempfile.mkdtemp(dir=scratch))
        archives.unpack(path, folder, "make the archive again, or give the unpacked folder")
        yield from _files(folder, label, scratch, skipped, in_archive=True)
    elif not path.name.endswith(counts_file.SUFFIX):
        skipped[label] = f"its name does not end in {counts_file.SUFFIX}"
    elif path.stat().st_size > bundle.MAX_BYTES:
        skipped[label] = f"it is past the limit of {bundle.MAX_BYTES >> 30} GiB"
    else:
        yield label, path


def _of_one_build(
    found: Sequence[_Found], name: str, compiler: str | None, skipped: dict[str, str]
) -> list[_Found]:
    """The last save of each series of the build with the newest source. The rest is `skipped`."""
    if not found:
        return []
    builds = [each.build for each in found]
    chosen = max(
        builds,
        key=lambda each: (
            each.compiler.family in os.path.basename(compiler or ""),
            each.name == name,
            each.source_date,
        ),
    )
    last: dict[str, _Found] = {}
    for each in sorted(found, key=lambda each: -each.saves):
        if each.build != chosen:
            skipped[each.label] = f"it is from another build than {chosen}: {each.build}"
        elif last.setdefault(each.series, each) is not each:
            skipped[each.label] = f"its counts are also in {last[each.series].label}"
    return list(last.values())


def _sum(
    found: Sequence[tuple[int, _Found]], tools: ProfileTools, scratch: Path
) -> dict[str, bytes]:
    parts = [(weight, Path(tempfile.mkdtemp(dir=scratch))) for weight, _ in found]
    for (_, each), (_, folder) in zip(found, parts, strict=True):
        bundle.unpack(counts_file.parse(each.path.read_bytes()).members, folder)
    tools.combine(parts, total := Path(tempfile.mkdtemp(dir=scratch)))
    return bundle.files_in(total)
