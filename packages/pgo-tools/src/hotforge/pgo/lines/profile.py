"""Charges each sample to the project's line that causes it."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from hotforge.pgo.lines.counts import Count
from hotforge.pgo.lines.source_files import SourceFiles, Spot, loops_around
from hotforge.pgo.lines.stacks import TIME, Samples
from hotforge.pgo.lines.symbolizing import Frame, Place

LONGEST_LOOP = 80
"""In lines. A longer one is an interpreter's or a parser's whole work, and points to nothing."""
_MIN_SHARE = 0.002
_COPIES = re.compile(r"_*(mem|str|wc)\w+")
_KERNEL = {"system-call": "system call", "page-fault": "page faults"}


@dataclass(frozen=True)
class Cause:
    """What a part of a line's time is spent in."""

    name: str
    kind: str
    """own, inlined, allocator, string, python, library, system call or page faults."""
    share: float
    """Of the whole time, like every share here."""
    binary: str = ""
    """The build's binary that makes the call."""

    def __str__(self) -> str:
        if self.kind == "system call":
            return f"the kernel, under {self.name or 'a call'}"
        return self.name or self.kind


@dataclass(frozen=True, kw_only=True)
class Line:
    path: str
    """From the project's folder. A system header's is absolute. Empty where no line is known."""
    line: int
    function: str
    text: str
    share: float
    causes: tuple[Cause, ...]
    runs: int | None = None
    even_branches: int = 0
    remarks: tuple[str, ...] = ()
    mispredictions: int | None = None
    cache_misses: int | None = None

    @property
    def direct_share(self) -> float:
        """Without the time that another of the project's lines is charged with first."""
        return sum(each.share for each in self.causes if each.kind != "inlined")


@dataclass(frozen=True, kw_only=True)
class Loop:
    path: str
    line: int
    last_line: int
    function: str
    share: float
    rounds: int | None
    starts: int | None
    """How often the last line before it ran."""
    remarks: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class LineProfile:
    lines: tuple[Line, ...]
    """The hottest first, as in the next two."""
    loops: tuple[Loop, ...]
    calls: tuple[Cause, ...]
    """The time outside the project's code, by the binary and the function that it calls."""
    seconds: float
    stacks: Counter[tuple[str, ...]] = field(repr=False)
    """The microseconds in each chain of calls, the outermost function first."""
    texts: Mapping[str, Sequence[str]] = field(repr=False)
    runs: Mapping[Spot, int] = field(repr=False)


class _Charges:
    def __init__(self, files: SourceFiles, own: Iterable[str]) -> None:
        self.files, self.own = files, {*own}
        self.causes = defaultdict[Spot, Counter[tuple[str, str, str]]](Counter)
        self.events = defaultdict[str, Counter[Spot]](Counter)
        self.functions: dict[Spot, str] = {}
        self.chains = Counter[frozenset[Spot]]()

    def spot(self, frame: Frame) -> Spot:
        return self.files.spot(frame.path, frame.line) if frame.path else ("", 0)

    def add(self, kind: str, weight: int, machine_frames: Sequence[Sequence[Frame]]) -> None:
        frames = [(depth, each) for depth, chain in enumerate(machine_frames) for each in chain]
        spots = [self.spot(each) for _, each in frames]
        lines = (n for n, (path, _) in enumerate(spots) if path and not os.path.isabs(path))
        in_build = (
            n for n, (_, e) in enumerate(frames) if e.binary in self.own and not e.is_allocator
        )
        if (first := next(lines, next(in_build, None))) is None:
            return
        depth, site = frames[first]
        spot = spots[first] if site.path else (f"\0{site.function}", 0)
        self.functions[spot] = site.function
        if kind not in TIME:
            self.events[kind][spot] += weight
            return
        callees = [each for _, each in frames[:first]]
        self.causes[spot][*self._cause(kind, callees), site.binary] += weight
        # The lines into which that code is inlined are charged too, and so is a header's own.
        outer = [n for n in range(first + 1, len(frames)) if frames[n][0] == depth]
        for n in [*outer, *[0] * (first > 0 and bool(spots[0][0]))]:
            if spots[n] != spot:
                self.functions.setdefault(spots[n], frames[n][1].function)
                name = frames[n - 1][1].function if n else site.function
                self.causes[spots[n]][name, "inlined", site.binary] += weight
        self.chains[frozenset([spot, *(spots[n] for n in outer)])] += weight

    def _cause(self, kind: str, callees: Sequence[Frame]) -> tuple[str, str]:
        """`callees` has the frames beneath the project's line, the innermost first."""
        outside = [each for each in callees if each.binary not in self.own or each.is_allocator]
        name = (outside or callees)[-1].function if callees else ""
        if kind in _KERNEL:
            return name if kind == "system-call" else "", _KERNEL[kind]
        if not outside:
            return name, "own"
        if re.match(r"(lib)?python\d", os.path.basename(outside[-1].binary)):
            return name, "python"
        if outside[-1].is_allocator or name.startswith(("operator new", "operator delete")):
            return name, "allocator"
        return name, "string" if _COPIES.fullmatch(name) else "library"


def of(
    samples: Samples,
    frames: Mapping[Place, Sequence[Frame]],
    files: SourceFiles,
    counts: Iterable[Count],
    remarks: Iterable[tuple[str, int, str]],
    working: float,
) -> LineProfile:
    """`working` is the share of the time in which any process was running."""
    charges, stacks = _Charges(files, samples.binaries), Counter[tuple[str, ...]]()
    for (kind, places), weight in samples.stacks.items():
        charges.add(kind, weight, chains := [frames[each] for each in places])
        if kind in TIME:
            names = [each.function for chain in chains for each in chain][::-1]
            stacks[*names, *([f"[{_KERNEL[kind]}]"] if kind in _KERNEL else [])] += weight
    total = (stacks.total() or 1) / working
    shown = {s: c for s, c in charges.causes.items() if c.total() / total >= _MIN_SHARE}
    texts = {path: files.text(path) for path, line in shown if line}
    by_seen, runs, even = Counter[tuple[str, int]](), dict[Spot, int](), Counter[Spot]()
    for each in counts:  # Several sources may include a line, and Cython makes several of one.
        by_seen[each.path, each.line] += each.runs
        spot = files.spot(each.path, each.line)
        runs[spot] = max(runs.get(spot, 0), by_seen[each.path, each.line])
        even[spot] += each.even_branches
    said = defaultdict[Spot, dict[str, None]](dict)
    for path, line, sentence in remarks:
        said[files.spot(path, line)][sentence] = None
    wrong, misses = map(charges.events.get, ("mispredictions", "cache-misses"))
    lines = [
        Line(
            path=spot[0] if spot[1] else "",
            line=spot[1],
            function=charges.functions[spot],
            text="".join(texts.get(spot[0], ())[spot[1] - 1 : spot[1]]).strip(),
            share=causes.total() / total,
            causes=_ranked(causes, total),
            runs=runs.get(spot),
            even_branches=even[spot],
            remarks=tuple(each for each in said[spot] if not each.startswith("The loop")),
            mispredictions=wrong[spot] if wrong else None,
            cache_misses=misses[spot] if misses else None,
        )
        for spot, causes in shown.items()
    ]
    loops = {
        (each.path, span): each.function
        for each in lines
        for span in loops_around(texts.get(each.path, ()), each.line, LONGEST_LOOP)
    }

    def loop(path: str, span: range) -> Loop:
        inside = {(path, number) for number in span}
        inner = [other for p, other in loops if p == path and other != span and other[0] in span]
        own = [spot for spot in sorted(inside) if not any(spot[1] in each for each in inner)]
        before = ((path, span[0] - step) for step in range(1, 12))
        of_loop = (s for spot in own for s in said[spot] if s.startswith("The loop"))
        return Loop(
            path=path,
            line=span[0],
            last_line=span[-1],
            function=loops[path, span],
            share=sum(n for chain, n in charges.chains.items() if chain & inside) / total,
            rounds=max((runs[spot] for spot in own if spot in runs), default=None),
            starts=next((runs[s] for s in before if s in runs), None),
            remarks=tuple(dict.fromkeys(of_loop))[:2],
        )

    outside = Counter[tuple[str, str, str]]()
    for causes in charges.causes.values():
        outside.update({key: n for key, n in causes.items() if key[1] not in ("own", "inlined")})
    return LineProfile(
        lines=tuple(sorted(lines, key=lambda each: (-each.direct_share, -each.share))),
        loops=tuple(sorted((loop(*each) for each in loops), key=lambda each: -each.share)),
        calls=tuple(each for each in _ranked(outside, total) if each.share >= _MIN_SHARE),
        seconds=total / 1e6,
        stacks=stacks,
        texts=texts,
        runs={spot: number for spot, number in runs.items() if spot[0] in texts},
    )


def _ranked(causes: Counter[tuple[str, str, str]], total: float) -> tuple[Cause, ...]:
    return tuple(
        Cause(name, kind, n / total, binary) for (name, kind, binary), n in causes.most_common()
    )
