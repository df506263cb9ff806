"""Decides whether the record can follow an edit, and compiles the sources that it touches."""

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

from hotforge.core import HotforgeError
from hotforge.pgo import parallel
from hotforge.pgo.edits import changes
from hotforge.pgo.pipeline.last_run import LastRun
from hotforge.pgo.recording import command_line, remaking
from hotforge.pgo.recording.record import Record, Unit
from hotforge.pgo.replacing import preprocessing
from hotforge.pgo.replacing.hot import Candidates
from hotforge.pgo.sources import listing, snapshot

_CLOCK_NS = 20_000_000
"""The clock that stamps files lags by up to a tick."""
_DEPENDS_ON_LAYOUT = re.compile(r'__builtin_(LINE|source_location)|\.incbin|\b(u8|[uUL])?R"\w*\(')


class NeedsWholeBuild(Exception):
    """The message is the reason."""


def files_to_follow(last: LastRun, changed: Mapping[str, Path | None]) -> dict[str, Path]:
    """Those that the build read, by their real paths in the record's copy."""
    recorded, found = last.plain.built.assembly.recorded, {}
    record, reads = recorded.record, recorded.first_reads
    sources = {record.place(each.call.process, each.source.path) for each in record.units}
    knows_reads = not sources or not sources.isdisjoint(reads)
    for name, new in changed.items():
        path = f"{record.root}/src/{name}"
        is_new = not os.path.lexists(last.project.source.tree / name)
        if knows_reads and not is_new and path not in reads and path not in record.journal.changes:
            continue
        if not new or is_new or new.is_symlink():
            raise NeedsWholeBuild(f"{name} is new, gone or a link")
        if not knows_reads:
            raise NeedsWholeBuild("the cache's file system does not note which files a build reads")
        if path in record.journal.changes:
            raise NeedsWholeBuild(f"the build changes {name} itself")
        found[path] = new
    for started, path in remaking.files_given_to_tools(record) if found else ():
        if path in found:
            raise NeedsWholeBuild(f"the build gives {_shown(record, path)} to {started.name}")
    return found


def touched_units(last: LastRun, paths: Collection[str]) -> list[Unit]:
    """Those that read any of the files. Raises if anything else in the build did so first."""
    recorded = last.plain.built.assembly.recorded
    record, named = recorded.record, dict[str, list[Unit]]()
    for unit in record.units:
        named.setdefault(record.place(unit.call.process, unit.source.path), []).append(unit)
    readers = {path: named.get(path, []) for path in paths}
    includable = [p for p in paths if p not in named or _is_included(last.project.source.tree, p)]
    read_by = cache(partial(_read_by, record))
    if any(map(_may_be_header, includable)):
        for unit, own in zip(record.units, parallel.each(read_by, record.units), strict=True):
            readers |= {path: [*readers[path], unit] for path in own.intersection(includable)}
    for path, units in readers.items():
        if not units:
            raise NeedsWholeBuild(f"{_shown(record, path)} is not read by a C or C++ compilation")
        if recorded.first_reads[path] < min(u.call.process.time_ns for u in units) - _CLOCK_NS:
            raise NeedsWholeBuild(f"the build reads {_shown(record, path)} before it compiles it")
        if any(each.source.language == "fortran" for each in units):
            raise NeedsWholeBuild(f"other sources may use a module in {_shown(record, path)}")
        _require_no_later_generator(record, path, min(u.call.process.start for u in units), read_by)
    return list(dict.fromkeys(unit for units in readers.values() for unit in units))


def _require_no_later_generator(
    record: Record, path: str, first_compiled: int, read_by: Callable[[Unit], set[str]]
) -> None:
    """Only a file's first use is known. Code that is generated after that may come from it."""
    last_compiled = max(each.call.process.start for each in record.units)
    generated = {
        name
        for name, moments in record.journal.changes.items()
        if _may_be_header(name) and any(first_compiled < at < last_compiled for at, _ in moments)
    }
    if not generated:
        return
    later = (each for each in record.units if each.call.process.start > first_compiled)
    if used := generated & set().union(*parallel.each(read_by, later)):
        raise NeedsWholeBuild(
            f"the build may read {_shown(record, path)} to make {_shown(record, min(used))}"
        )


def _shown(record: Record, path: str) -> str:
    return path.removeprefix(f"{record.root}/src/")


def _may_be_header(path: str) -> bool:
    """This spares the search for a Makefile or a script."""
    return path.endswith((*command_line.SOURCE_SUFFIXES, ".def")) or (
        os.path.splitext(path)[1] in snapshot.INCLUDED
    )


def _is_included(tree: Path, path: str) -> bool:
    """Whether any file may include this source, as a unity build does."""
    name = os.fsencode(os.path.basename(path))
    directive = re.compile(rb'#\s*(include|define\s+\w+)\s*["<](.*/)?' + re.escape(name))
    texts = (
        (tree / n).read_bytes()
        for n in listing.source_files(tree)
        if _may_be_header(n) and (tree / n).is_file()
    )
    return any(name in text and directive.search(text) for text in texts)


def _preprocessed(record: Record, unit: Unit, *options: str, inputs: Collection[str] = ()) -> str:
    """It is empty for Fortran, and for a source with an error."""
    own = command_line.joined(preprocessing.without_precompiled(unit))
    argv = [unit.call.program, *own, "-w", *options, *unit.operand()]
    finished = None if unit.source.language == "fortran" else record.replay(unit.call, argv, inputs)
    return finished.stdout if finished and finished.ok else ""


def rewritten_headers(record: Record) -> list[str]:
    """A compilation that is repeated must find these as they were at its time."""
    known = record.journal.changes
    return [path for path in known if _may_be_header(path) and any(kept for _, kept in known[path])]


def _read_by(record: Record, unit: Unit) -> set[str]:
    words = re.findall(r"(?:\\.|[^\s\\])+", _preprocessed(record, unit, "-M", "-MG"))
    return {record.place(unit.call.process, re.sub(r"\\(.)", r"\1", each)) for each in words}


def with_other_meaning(
    record: Record, units: Sequence[Unit], edited: Mapping[str, Path], aside: Path
) -> list[Unit]:
    """An edit of comments or of layout gives the compiler the same words."""
    headers = rewritten_headers(record)

    def words(unit: Unit) -> object:
        text = _preprocessed(record, unit, "-E", "-P", inputs=headers)
        is_telling = text and not _DEPENDS_ON_LAYOUT.search(text)
        return re.sub(r"\n\s*", "\n", text).strip() if is_telling else object()

    before = parallel.each(words, units)
    with changes.applied(edited, aside):
        after = parallel.each(words, units)
    return [unit for unit, *texts in zip(units, before, after, strict=True) if texts[0] != texts[1]]


def binaries_with(last: LastRun, units: Sequence[Unit]) -> list[str]:
    """The binaries that commands can run and that these go into."""
    recorded = last.plain.built.assembly.recorded
    record, installed = recorded.record, recorded.installed
    try:
        candidates = Candidates(record, installed, last.plain.trained)
        if not {*units} <= {unit for each in candidates.units.values() for unit in each}:
            candidates = Candidates(record, installed, installed.runnable)
    except HotforgeError as error:
        raise NeedsWholeBuild(error.cause.splitlines()[0]) from None
    found = {n: {*units} & {*candidates.units[link]} for n, link in candidates.links.items()}
    ran = {record.view.real(each.program) for each in record.journal.processes}
    linked = {
        u.path
        for name, own in found.items()
        for u in own
        if name in installed.files or name in last.plain.trained
    }
    others = [each.path for each in units if each.path not in linked]
    if others and any(link.output in ran for link in record.links):
        raise NeedsWholeBuild(f"{others[0].removeprefix('src/')} may be part of a generator")
    names = [name for name, own in found.items() if own]
    relinked = {name: installed.content(name) for name in (*names, *last.plain.hot.binaries)}
    if reason := remaking.reason_to_build_again(record, relinked):
        raise NeedsWholeBuild(reason)
    return names
