"""The pictures of a profile by lines: annotated source, a flame graph, and a file for viewers."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from markupsafe import Markup
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers import find_lexer_class_for_filename
from pygments.lexers.c_cpp import CppLexer

from hotforge.pgo.lines.profile import Line, LineProfile, Loop

_CONTEXT, _MIN_SHARE, _MAX_EXCERPTS, _MAX_COLUMNS = 3, 0.005, 24, 240
_MIN_WIDTH, _MAX_DEPTH = 0.004, 40
_INTERVAL, _MAX_SAMPLES = 500, 100_000
"""The Firefox Profiler takes a sample of this format for 500 microseconds."""


class Row(NamedTuple):
    number: int
    code: Markup
    runs: int | None
    hot: Line | None
    loop: Loop | None
    """The one that starts here."""


class Excerpt(NamedTuple):
    path: str
    function: str
    rows: Sequence[Row]


class Box(NamedTuple):
    name: str
    depth: int
    start: float
    width: float


@dataclass(frozen=True)
class Annotated:
    profile: LineProfile

    @cached_property
    def excerpts(self) -> list[Excerpt]:
        """The hot lines with their innermost loops and some context, the hottest first."""
        shown: list[tuple[Line, set[int]]] = []
        for line in (e for e in self.profile.lines if e.line and e.share >= _MIN_SHARE):
            around = [
                e
                for e in self.profile.loops
                if e.path == line.path and e.line <= line.line <= e.last_line
            ]
            first = max((each.line for each in around), default=line.line)
            first = first if line.line - first < 5 * _CONTEXT else line.line
            numbers = set(range(max(first - _CONTEXT, 1), line.line + _CONTEXT + 1))
            near = [each for each in shown if each[0].path == line.path and each[1] & numbers]
            shown = [each for each in shown if each not in near[1:]]
            if near:
                near[0][1].update(numbers, *(each[1] for each in near))
            else:
                shown.append((line, numbers))
        return [
            Excerpt(e.path, e.function, self._rows(e.path, n)) for e, n in shown[:_MAX_EXCERPTS]
        ]

    def _rows(self, path: str, numbers: set[int]) -> list[Row]:
        profile, first = self.profile, min(numbers)
        text = [
            each[:_MAX_COLUMNS].replace("\r", " ")
            for each in profile.texts[path][first - 1 : max(numbers)]
        ]
        lexer = (find_lexer_class_for_filename(path) or CppLexer)(stripnl=False)
        code = highlight("\n".join(text).expandtabs() + "\n", lexer, HtmlFormatter(nowrap=True))
        hot = {each.line: each for each in profile.lines if each.path == path}
        loops = {each.line: each for each in profile.loops if each.path == path}
        return [
            Row(n, Markup(html), profile.runs.get((path, n)), hot.get(n), loops.get(n))
            for n, html in enumerate(code.split("\n")[: len(text)], first)
        ]

    @cached_property
    def flames(self) -> list[Box]:
        total = self.profile.stacks.total()
        return [*_boxes(self.profile.stacks, 0, 0, total)] if total else []

    def cpuprofile(self) -> str:
        """Chrome's format, which speedscope and the Firefox Profiler both open."""
        ids, samples, owed = dict[tuple[str, ...], int]({(): 1}), list[int](), 0.0
        children: dict[int, list[int]] = {1: []}
        interval = max(_INTERVAL, self.profile.stacks.total() // _MAX_SAMPLES)
        for stack, microseconds in sorted(self.profile.stacks.items()):
            for depth in range(1, len(stack) + 1):
                if stack[:depth] not in ids:
                    ids[stack[:depth]] = number = len(ids) + 1
                    children[ids[stack[: depth - 1]]].append(number)
                    children[number] = []
            count, owed = divmod(owed + microseconds, interval)
            samples += [ids[stack]] * int(count)
        frame = {"scriptId": "0", "url": "", "lineNumber": -1, "columnNumber": -1}
        nodes = [
            {
                "id": number,
                "callFrame": {"functionName": stack[-1] if stack else "(root)", **frame},
                "children": children[number],
            }
            for stack, number in ids.items()
        ]
        times = {
            "startTime": 0,
            "endTime": interval * len(samples),
            "timeDeltas": [interval] * len(samples),
        }
        return json.dumps({"nodes": nodes, "samples": samples, **times})


def _boxes(
    stacks: Mapping[tuple[str, ...], int], depth: int, start: float, total: int
) -> Iterator[Box]:
    by_name: dict[str, Counter[tuple[str, ...]]] = {}
    for stack, weight in sorted(stacks.items()):
        if stack:
            by_name.setdefault(stack[0], Counter())[stack[1:]] += weight
    for name, beneath in by_name.items():
        if (width := beneath.total() / total) >= _MIN_WIDTH and depth < _MAX_DEPTH:
            yield Box(name, depth, start, width)
            yield from _boxes(beneath, depth + 1, start, total)
        start += width
