"""Chooses the hot sources, and reads what compiling them again must take care of."""

import functools
import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from hotforge.core import HotforgeError
from hotforge.pgo import parallel
from hotforge.pgo.artifacts import ar, elf, objects
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.artifacts.symbols import stable_name
from hotforge.pgo.profiles.functions import Counted
from hotforge.pgo.recording import linking
from hotforge.pgo.recording.record import Link, Record, Unit
from hotforge.pgo.replacing import boundaries, interface, layouts, preprocessing
from hotforge.pgo.replacing.preprocessing import Preprocessed
from hotforge.pgo.toolchains.recipe import Placement

HOT_SHARE = 0.99
"""The hot sources are the fewest that hold this share of the time in the project's code."""

_MANY_OPERATIONS = 40
_WITHOUT_LIBC = ("-nostdlib", "-nodefaultlibs", "-nolibc")
_OF_THE_RUNTIME = re.compile(r"(ld-|lib(c|m|mvec|dl|rt|pthread|gcc\w*|stdc\+\+)[._]).*|.*\.o")
_SEES_TRAPS = re.compile(r"fe(enableexcept|testexcept|getexceptflag|setenv|holdexcept|raiseexcept)")


@dataclass(frozen=True, kw_only=True)
class HotSource:
    name: str
    """That of its unit."""
    share: float
    language: str
    placement: Placement
    preprocessed: Preprocessed
    functions: frozenset[str]
    opaque_functions: frozenset[str]
    links: Sequence[int]
    """The trained links that it goes into, by their places in the record."""
    in_shared_library: bool
    in_static_library: bool
    """In one that is installed."""
    meets_other_cxx: bool
    """Whether C++ that another compiler may have compiled can be in its process."""
    traps_show: bool
    """Whether a floating-point exception could be noticed."""

    @property
    def has_large_dispatch(self) -> bool:
        """Whether it chooses among many cases or labels, as an interpreter's loop does."""
        text = layouts.own_lines(self.preprocessed.text.read_bytes())
        targets = (re.findall(rb"\bcase\b|[{,]\s*&&\s*\w", each) for each in text.split(b"\n}"))
        return max(map(len, targets)) >= _MANY_OPERATIONS


@dataclass(frozen=True, kw_only=True)
class Hot:
    sources: Mapping[str, HotSource] = field(default_factory=dict)
    binaries: Sequence[str] = ()
    """The trained binaries that they go into."""
    cold_names: frozenset[str] = frozenset()
    """The files and functions that only other sources have."""

    def is_cold(self, function: Counted) -> bool:
        """Whether counts that were saved for it are of no use, and yet not stale."""
        return (_plain_name(function.file) or stable_name(function.name)) in self.cold_names


class Candidates:
    """The units in the trained binaries, if they also go into something that is delivered."""

    def __init__(self, record: Record, artifact: Artifact, trained: Collection[str]) -> None:
        self.record, self.artifact = record, artifact
        found = {name: record.link_of(artifact.content(name)) for name in sorted(trained)}
        self.links = {name: link for name, link in found.items() if link}
        every = list(dict.fromkeys(self.links.values()))
        self.units = dict(zip(every, parallel.each(self._units_in, every), strict=True))
        archives = artifact.static_libraries().values()
        self.archived = {each for content in archives for each in record.makers(content)}
        delivered = self.archived.union(
            *(self.units[link] for name, link in self.links.items() if name in artifact.files)
        )
        self.all = list(
            dict.fromkeys(u for each in self.units.values() for u in each if u in delivered)
        )

    def _units_in(self, link: Link) -> list[Unit]:
        inputs, end = linking.trace(self.record, link).inputs, link.call.process.end
        makers = (maker for each in inputs for maker in self.record.makers(each.content, end))
        return [each for each in makers if isinstance(each, Unit)]

    def _definers(self, units: Iterable[Unit]) -> dict[str, list[Unit]]:
        """Of a function that several objects share, the linker keeps the first copy."""
        found, shared = defaultdict(list), set[str]()
        for unit in units:
            own = interface.of(self.record.object_of(unit))
            for name in own.functions - shared:
                found[name].append(unit)
            shared |= {name for name, each in own.defined.items() if each.is_shared}
        return found

    def by_time(
        self, seconds: Mapping[tuple[str, str], float], share: float = HOT_SHARE
    ) -> dict[Unit, float]:
        """`seconds` has the time in each function, by its binary and its symbol."""
        definers = {link: self._definers(units) for link, units in self.units.items()}
        weights = defaultdict[Unit, float](float)
        for (binary, symbol), time in seconds.items():
            for name in self.artifact.with_copies([binary]) & self.links.keys():
                for unit in (units := definers[self.links[name]].get(stable_name(symbol), [])):
                    weights[unit] += time / len(units)
        return self._fewest(weights, share)

    def by_counts(self, counted: Iterable[Counted]) -> dict[Unit, float]:
        definers, by_file = self._definers(self.all), defaultdict(list)
        for unit in self.all:
            by_file[_plain_name(unit.path)].append(unit)
        weights = defaultdict[Unit, float](float)
        for each in counted:
            units = by_file.get(_plain_name(each.file)) or definers.get(stable_name(each.name), [])
            for unit in units:
                weights[unit] += each.count / len(units)
        return self._fewest(weights, HOT_SHARE)

    def _fewest(self, weights: Mapping[Unit, float], share: float) -> dict[Unit, float]:
        """Under the project's own LTO, inlining hides which source the time belongs to."""
        own = Counter({unit: weights.get(unit, 0) for unit in self.all})
        total, reached, found = own.total(), 0.0, {}
        for unit, weight in own.most_common():
            if reached < share * total or unit.lto_switch == "-flto":
                found[unit], reached = float(weight), reached + weight
        return found

    def examined(self, weights: Mapping[Unit, float], *, instruments: bool = True) -> Hot:
        """Raises if a program cannot be instrumented."""
        links = {n: link for n, link in self.links.items() if weights.keys() & self.units[link]}
        for name, link in links.items() if instruments else ():
            self._require_libc(name, link)
        total = sum(weights.values())
        around = {link: self._surroundings(link) for link in links.values()}

        def examine(unit: Unit) -> HotSource:
            own = [link for link in around if unit in self.units[link]]
            is_shared = any(around[link].is_library for link in own)
            is_in_library = is_shared or unit in self.archived
            symbols = {name for link in own for name in around[link].symbols}
            words = [word for link in own for word in around[link].words]
            read = preprocessing.of(self.record, unit)
            form, reason = boundaries.of(
                unit,
                self.record.object_of(unit),
                read.text.read_bytes(),
                boundaries.Surroundings(words, symbols, is_in_library),
            )
            return HotSource(
                name=unit.name,
                share=weights[unit] / total if total else 1 / len(weights),
                language=unit.source.language,
                placement=Placement(
                    unit.path, *(("plain", read.problem) if read.problem else (form, reason))
                ),
                preprocessed=read,
                opaque_functions=boundaries.opaque_functions(self.record.object_of(unit)),
                functions=interface.of(self.record.object_of(unit)).functions,
                links=[self.record.links.index(link) for link in own],
                in_shared_library=is_shared,
                in_static_library=unit in self.archived,
                meets_other_cxx=unit.source.language == "c++"
                and (is_in_library or "dlopen" in symbols or any(map(self._loads_cxx, own))),
                traps_show=is_in_library or any(map(_SEES_TRAPS.fullmatch, symbols)),
            )

        sources = parallel.each(examine, weights)
        return Hot(
            sources={each.name: each for each in sources},
            binaries=list(links),
            cold_names=self._names(u for u in self.record.units if u not in weights)
            - self._names(weights),
        )

    def _names(self, units: Iterable[Unit]) -> frozenset[str]:
        contents = ((u, self.record.object_of(u) if u in self.all else b"") for u in units)
        return frozenset(
            name
            for u, data in contents
            for name in (_plain_name(u.path), *interface.of(data).functions)
        )

    def _surroundings(self, link: Link) -> boundaries.Surroundings:
        traced, words = linking.trace(self.record, link), linking.linker_words(self.record, link)
        symbols = {name for each in traced.inputs for name in interface.of(each.content).needed}
        return boundaries.Surroundings(words, symbols, "-shared" in words or "--shared" in words)

    def _loads_cxx(self, link: Link) -> bool:
        paths = linking.trace(self.record, link).libraries
        others = (path for path in paths if not _OF_THE_RUNTIME.fullmatch(os.path.basename(path)))
        return any(b"\0_ZN" in (self.record.content(path) or b"") for path in others)

    def _require_libc(self, name: str, link: Link) -> None:
        words = linking.linker_words(self.record, link)
        libraries = map(os.path.basename, linking.trace(self.record, link).libraries)
        flag = next((word for word in words if word in (*_WITHOUT_LIBC, "-nostartfiles")), None)
        has_libc = any(each.startswith("libc.") for each in libraries)
        if "-shared" not in words and (flag == "-nostartfiles" or not has_libc):
            raise HotforgeError(
                f"{name} is linked without the C library or its start-up files"
                f"{f' ({flag})' if flag else ''}, and an instrumented program needs both",
                "train a build of it that links the C library",
            )


def is_provided(record: Record, source: HotSource, symbol: str) -> bool:
    """Whether each of a source's links has an input that defines or needs a symbol."""
    traces = (linking.trace(record, record.links[number]) for number in source.links)
    return all(
        any(
            symbol in own.defined or symbol in own.needed
            for own in (interface.of(e.content) for e in traced.inputs)
        )
        or any(symbol in offered_by(record.content(path) or b"") for path in traced.libraries)
        for traced in traces
    )


@functools.lru_cache(maxsize=32)
def offered_by(library: bytes) -> set[str]:
    if library.startswith(ar.MAGIC):
        return set(map(os.fsdecode, ar.symbols(library)))
    if not elf.has_linked_header(library):
        return set()
    listed = objects.symbols(library, objects.sections(library), objects.DYNAMIC_SYMBOLS)
    return {each.name for each in listed if each.section}


def _plain_name(path: str) -> str:
    """A file's name as it can be read from the name of a counter file."""
    return re.sub(r"[^A-Za-z0-9]", "_", os.path.basename(path)[:40])
