"""Compares an output with those of several plain runs, leaving out what varies among those.

What is the same in every plain run must be the same in the candidate's. That is judged word by
word, so that a wrong result is found beside a time on the same line.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile, zip_longest

_TIME_UNIT = r"(?:[num\N{MICRO SIGN}]?s|secs?|seconds?|min)"
_WORD = re.compile(rf"[\w.+-]+(?: (?:{_TIME_UNIT}|[kKMG]?i?B)\b)?|\S", re.ASCII)
_DURATION = re.compile(rf"\d[\d.hm]*(?:e[-+]?\d+)? ?{_TIME_UNIT}\.?")
_NUMBER = re.compile(r"\s*\d[\d.]*")
_FIELD = re.compile(
    rf"\s*(?:(?P<time>\d[\d.hm]*(?:e[-+]?\d+)? ?{_TIME_UNIT}\b)"
    r"|\b(?:0x[\da-f]+|(?=[a-f]*\d)[\da-f]{6,})(?![\w.])|\d[\d.]*(?:e[-+]?\d+)?)"
)
"""A number, a digest or an address, or a time in any unit."""
_REWRITTEN = re.compile(r"(?<=\r)(?=.)")
_BINARY_MARGIN = 8
"""The bytes beside a varying one may be part of the same number."""
_SPREADS = 3
"""By how many times its spread among the plain runs the number of a line may fall short."""
_MAX_SHOWN = 200

Lines = Sequence[str]
Part = tuple[str, int, str]
"""A kind of line, a place among its fields, and what is there."""


@dataclass(frozen=True)
class Match:
    difference: str | None = None
    """The first difference, ready to show, or None if there is none."""
    varying_lines: int = 0
    is_meaningful: bool = True
    """False if so much varies that the comparison shows little."""


def compare(plain: Sequence[Lines], candidate: Lines) -> Match:
    """Each argument is an output's lines."""
    if candidate in plain:
        return Match()
    if any("\0" in line for line in plain[0]):
        return _compare_binary(["\n".join(each) for each in plain], "\n".join(candidate))
    # A progress bar writes its line again after each carriage return.
    candidate, *plain = (
        [part for line in each for part in _REWRITTEN.split(line)] for each in (candidate, *plain)
    )
    if len({len(each) for each in plain}) == 1 and not _order_varies(plain):
        return _compare_in_order(plain, candidate)
    return _compare_by_kind(plain, candidate)


def has_stable_result(outputs: Sequence[Lines]) -> bool:
    """Whether all have a whole line or a number in common, and not only the label of a time."""
    lines = set(outputs[0]).intersection(*outputs[1:])
    if any(line.strip() and "<metric>" not in line for line in lines):
        return True
    numbers = [{*filter(_NUMBER.match, _WORD.findall("\n".join(each)))} for each in outputs]
    return bool(set.intersection(*numbers))


def _order_varies(plain: Sequence[Lines]) -> bool:
    """Whether a line that every run has, or a part that one line has, changes its place."""
    common = set(plain[0]).intersection(*plain[1:])
    places = ([line if line in common else None for line in each] for each in plain)
    first = next(places)
    if any(each != first for each in places):
        return True
    runs = (_single([line for line in each if line not in common]) for each in plain)
    shared, moved = next(runs), set[Part]()
    for each in runs:
        shared = {part: place for part, place in shared.items() if part in each}
        moved |= {part for part, place in shared.items() if each[part] != place}
    return not moved.isdisjoint(shared)


def _kind(line: str) -> str:
    return _FIELD.sub(lambda field: "#s" if field["time"] else "#", line)


def _fields(line: str) -> list[str]:
    return [each[0].strip() for each in _FIELD.finditer(line)]


def _single(lines: Lines) -> dict[Part, int]:
    """Each kind and each field that just one of the lines has, with that line's place."""
    places: dict[Part, int] = {}
    for place, line in enumerate(lines):
        kind = _kind(line)
        for column, field in enumerate(["", *_fields(line)]):
            places[kind, column, field] = -1 if (kind, column, field) in places else place
    return {part: place for part, place in places.items() if place >= 0}


def _compare_in_order(plain: Sequence[Lines], candidate: Lines) -> Match:
    rows = list(zip(*plain, strict=True))
    varying = [row for row in rows if len(set(row)) > 1]
    # A time that is too short to have varied is still a time, once other times do.
    times_vary = any(
        _DURATION.fullmatch(word)
        for row in varying
        for word in set(_WORD.findall(row[0])).symmetric_difference(_WORD.findall(row[-1]))
    )
    for number, (row, line) in enumerate(zip_longest(rows, candidate), 1):
        if row is None or line is None or not _line_matches(row, line, times_vary):
            return Match(_show(f"line {number}", row[0] if row else None, line))
    stable = any(_stable_words(row) for row in rows)
    return Match(varying_lines=len(varying), is_meaningful=stable)


def _stable_words(row: Lines) -> bool:
    return any(len(set(words)) == 1 for words in zip(*map(_WORD.findall, row), strict=False))


def _line_matches(row: Lines, line: str, times_vary: bool) -> bool:
    if line in row:
        return True
    if len(set(row)) == 1 and not (times_vary and _DURATION.search(line)):
        return False
    runs, own = [_WORD.findall(each) for each in row], _WORD.findall(line)
    if all(len(each) == len(own) for each in runs):
        return all(
            word in words
            or len(set(words)) > 1
            or bool(times_vary and _DURATION.fullmatch(word) and _DURATION.fullmatch(words[0]))
            for word, *words in zip(own, *runs, strict=True)
        )
    start, end = _common_length(runs), _common_length([each[::-1] for each in runs])
    return own[:start] == runs[0][:start] and own[::-1][:end] == runs[0][::-1][:end]


def _common_length(sequences: Sequence[Sequence[object]]) -> int:
    """The length of the start that all have in common."""
    columns = zip(*sequences, strict=False)
    return sum(1 for _ in takewhile(lambda column: len(set(column)) == 1, columns))


def _compare_by_kind(plain: Sequence[Lines], candidate: Lines) -> Match:
    """For lines that vary in order or in number. Those of a kind differ only in their numbers."""
    runs, own = [_by_kind(each) for each in plain], _by_kind(candidate)
    kinds_vary = any(each.keys() != runs[0].keys() for each in runs)
    if not kinds_vary and (new := [kind for kind in own if kind not in runs[0]]):
        return Match(_show("a line", None, own[new[0]][0]))
    varying = noisy = loose = 0
    for kind in runs[0]:
        groups, lines = [each.get(kind, []) for each in runs], own.get(kind, [])
        common = Counter(groups[0])
        for each in groups[1:]:
            common &= Counter(each)
        sizes = {len(each) for each in groups}
        may_be_fewer = len(sizes) > 1 and len(lines) < min(sizes)  # As lines of progress may.
        if not may_be_fewer and (lacking := _expected(groups, common) - Counter(lines)):
            return Match(
                _show("a line", next(iter(lacking)), next(iter(Counter(lines) - common), None))
            )
        if len(sizes) == 1 and len(lines) != len(groups[0]):
            return Match(f"  it has {len(lines)} lines like {groups[0][0]!r}, not {len(groups[0])}")
        changing = len(groups[0]) - common.total()
        if not changing and len(sizes) == 1:
            continue
        columns = _stable_columns(groups) if len(sizes) == 1 else {}
        if pair := _other_value(groups[0], lines, columns) or _other_line(groups, lines):
            return Match(_show("a line", *pair))
        varying += changing
        noisy += 0 if columns else changing
        loose += changing if len(sizes) == 1 and len(lines) > 1 and not columns else 0
    return Match(varying_lines=varying, is_meaningful=max(loose, noisy - 1) < len(plain[0]) / 2)


def _stable_columns(groups: Sequence[Lines]) -> dict[int, Counter[str]]:
    """The fields that have the same values in every run, in whatever order. No time is one."""
    runs = ([*map(Counter, zip(*map(_fields, each), strict=False))] for each in groups)
    stable = dict(enumerate(next(runs)))
    for each in runs:
        stable = {n: values for n, values in stable.items() if [values] == each[n : n + 1]}
    return {n: values for n, values in stable.items() if not any(map(_DURATION.fullmatch, values))}


def _other_value(
    plain: Lines, lines: Lines, columns: Mapping[int, Counter[str]]
) -> tuple[str, str] | None:
    """A plain line and one of the candidate's, if it has other values in one of those fields."""
    own = [*zip(*map(_fields, lines), strict=False)] if columns else []
    for n, values in columns.items():
        if n < len(own) and (new := Counter(own[n]) - values):
            gone = values - Counter(own[n])
            before = next(line for line in plain if _fields(line)[n] in gone)
            return before, next(line for line in lines if _fields(line)[n] in new)
    return None


def _other_line(groups: Sequence[Lines], lines: Lines) -> tuple[str, str] | None:
    """Compare the lines that a field, such as a job's number, picks out in every run."""
    own = _single(lines)
    rows: dict[Part, list[str]] = {part: [] for part in own if not _DURATION.fullmatch(part[2])}
    for group in groups:
        places = _single(group) if rows else {}
        rows = {part: [*row, group[places[part]]] for part, row in rows.items() if part in places}
    for line, *row in dict.fromkeys((lines[own[part]], *row) for part, row in rows.items()):
        if not _line_matches(row, line, times_vary=True):
            return row[0], line
    return None


def _expected(groups: Sequence[Lines], least: Counter[str]) -> Counter[str]:
    """How often each line must be there. One whose number varies may well be rarer than ever."""
    most: Counter[str] = Counter()
    for each in groups:
        most |= Counter(each)
    return +Counter({line: n - _SPREADS * (most[line] - n) for line, n in least.items()})


def _by_kind(lines: Lines) -> dict[str, list[str]]:
    kinds = defaultdict(list)
    for line in lines:
        kinds[_kind(line)].append(line)
    return dict(kinds)


def _compare_binary(plain: Sequence[str], candidate: str) -> Match:
    """What lies between the first and the last varying byte is left out."""
    data, own = [os.fsencode(each) for each in plain], os.fsencode(candidate)
    start = _common_length(data)
    end = _common_length([each[::-1] for each in data])
    if len(set(data)) > 1:
        start, end = max(start - _BINARY_MARGIN, 0), max(end - _BINARY_MARGIN, 0)
        if own.startswith(data[0][:start]) and own.endswith(data[0][len(data[0]) - end :]):
            return Match(varying_lines=1, is_meaningful=start + end >= len(data[0]) / 2)
    return Match(f"  first at byte {_common_length([data[0], own])}")


def _show(place: str, plain: str | None, candidate: str | None) -> str:
    skipped = max(_common_length([plain or "", candidate or ""]) - _MAX_SHOWN // 2, 0)
    shown = [
        "(no such line)" if line is None else repr(line[skipped : skipped + _MAX_SHOWN])
        for line in (plain, candidate)
    ]
    return f"  {place}, plain:     {shown[0]}\n  {place}, optimised: {shown[1]}"
