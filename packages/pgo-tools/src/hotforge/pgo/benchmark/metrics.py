"""Reads the number that a command prints, with its unit. What is ambiguous is refused."""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

METRICS = ("wall", "cpu", "stdout")

_ESCAPE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_SECONDS = {
    **dict.fromkeys(["ns", "nsec", "nanosecond"], 1e-9),
    **dict.fromkeys(["us", "\N{MICRO SIGN}s", "\N{GREEK SMALL LETTER MU}s", "usec"], 1e-6),
    "microsecond": 1e-6,
    **dict.fromkeys(["ms", "msec", "millisecond"], 1e-3),
    **dict.fromkeys(["s", "sec", "second"], 1.0),
    **dict.fromkeys(["min", "minute"], 60.0),
    **dict.fromkeys(["h", "hour"], 3600.0),
}
_NO_NUMBER = r"(?<![A-Za-z])(?:nan|inf(?:inity)?)(?![A-Za-z])|\N{INFINITY}"
_LAST_DIGIT = re.compile(rf".*(?:(\d)|({_NO_NUMBER}))", re.IGNORECASE)
_DECIMAL = re.compile(r"(?:\d+\.?\d*|(?<![\w.])\.\d+)(?:e[-+]?\d+)?$", re.IGNORECASE)
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]\d(?:\.\d+)?)$")
_LARGER_UNITS = re.compile(r"(?:(\d+) ?h(?:ours?)? ?)?(?:(\d+) ?m(?:in(?:ute)?s?)? ?)?$")
_UNIT = re.compile(r"\.?\s*((?:[^\W\d]|[%/])*)")
_CONTINUED = re.compile(r"(?:[A-Za-z^\N{PLUS-MINUS SIGN}]|\d[-\W_](?<!\s)|\+/?-|\*\*|[\d.])$")
_DEVIATION = re.compile(r"(?:\N{PLUS-MINUS SIGN}|\+/?-)\s*$")
_NEGATIVE = re.compile(r"(?<![\w.])[-\N{MINUS SIGN}]$")
_MAX_CONTEXT = 200
_VALUE = r"((?:[^\s,;]|,(?=\d))+(?: [num\N{MICRO SIGN}]?s(?![\w=:]))?)"
_ONE_NUMBER = re.compile(r"-?[\d.:]+(?:[eE][-+]?\d+)? ?(?:[^\W\d]|[%/])*\.?")


@dataclass(frozen=True)
class Reading:
    value: float
    unit: str
    """As printed, or empty."""
    line: str
    text: str
    """The part of the line that holds the number and its unit."""

    def in_unit(self, unit: str) -> float:
        """Convert between units of time, such as ms/op and s/op. A bare number passes for s."""
        if self.unit == unit:
            return self.value
        (own_scale, own_rest), (scale, rest) = _as_time(self.unit), _as_time(unit)
        if own_scale is None or scale is None or own_rest != rest:
            raise ValueError(
                f"the number in {self.line!r} is not in the first run's unit ({unit or 'none'})"
            )
        return self.value * own_scale / scale


def _as_time(unit: str) -> tuple[float | None, str]:
    name, _, per = (unit or "s").partition("/")
    name = name.lower() if len(name) > 2 else name
    return _SECONDS.get(name) or (_SECONDS.get(name[:-1]) if name.endswith("s") else None), per


def last_number(output: str) -> Reading:
    """The last number of the last line that has one. Raises `ValueError` with the reason."""
    for line in reversed(output.splitlines()):
        line = _ESCAPE.sub("", line).strip()
        if found := _LAST_DIGIT.match(line):
            start = max(found.end() - _MAX_CONTEXT, 0)
            line, end = line[start : found.end() + _MAX_CONTEXT], found.end() - start
            if found[2]:
                raise ValueError(f"the last number printed is {found[2]}, which gives no ratio")
            return _number_ending_at(line, end)
    raise ValueError("the command printed no number")


def _number_ending_at(line: str, end: int) -> Reading:
    number = _CLOCK.search(line, 0, end) or _DECIMAL.search(line, 0, end)
    after = _UNIT.match(line, end)
    assert number
    assert after
    start, unit = number.start(), after[1]
    if number.re is _CLOCK:
        hours, minutes, seconds = (float(part or 0) for part in number.groups())
        value, unit = hours * 3600 + minutes * 60 + seconds, "s"
    else:
        value = float(number[0])
        larger = _LARGER_UNITS.search(line, 0, start)
        if larger and larger[0] and (scale := _as_time(unit)[0]) and unit:
            value = int(larger[1] or 0) * 3600 + int(larger[2] or 0) * 60 + value * scale
            start, unit = larger.start(), "s"
    before = line[:start]
    is_digit_group = re.search(r"(?<![\d.])\d{1,3}\s$", before) and re.match(r"\d{3}\b", number[0])
    if _CONTINUED.search(before) or _DEVIATION.search(before) or is_digit_group:
        raise ValueError(f"the last number in {line[-80:]!r} may be only a part of a longer one")
    if _NEGATIVE.search(before) or not 0 < value < math.inf:
        raise ValueError(f"the last number in {line[-80:]!r} is not above 0, so it gives no ratio")
    return Reading(value, unit, line, line[start : after.end() if after[1] else end])


def without_last_number(output: str) -> str:
    """The output with a mark in place of the number that `last_number` reads, if it reads one."""
    output = _ESCAPE.sub("", output)
    try:
        reading = last_number(output)
    except ValueError:
        return output
    before, _, after = output.rpartition(reading.text)
    return f"{before}<metric>{after}"


@dataclass(frozen=True)
class Named:
    """A metric of the form NAME:higher, NAME:lower, or either followed by :PATTERN."""

    name: str
    higher_is_better: bool
    pattern: re.Pattern[str] | None

    @classmethod
    def parse(cls, text: str) -> "Named | None":
        """None if the text is not of that form. Raises `ValueError` for a wrong pattern."""
        if not (parts := re.fullmatch(r"([^:]+):(higher|lower)(?::(.+))?", text, re.DOTALL)):
            return None
        try:
            pattern = re.compile(parts[3]) if parts[3] else None
        except re.error as problem:
            raise ValueError(f"its pattern is no regular expression: {problem}") from None
        if pattern and pattern.groups != 1:
            raise ValueError("its pattern needs one pair of parentheses, around the number")
        return cls(parts[1], parts[2] == "higher", pattern)

    def read(self, output: str) -> Reading:
        """The value on the last line that has one. Raises `ValueError` with the reason."""
        for line in reversed(_ESCAPE.sub("", output).splitlines()):
            if (text := self.value_in(line)) is not None:
                if not _ONE_NUMBER.fullmatch(text.strip()):
                    raise ValueError(f"{self.name} is {text[:80]!r}, which is not one number")
                reading = last_number(text)
                return Reading(reading.value, reading.unit, line.strip()[:_MAX_CONTEXT], text)
        raise ValueError(f"the command printed no value for {self.name}")

    def value_in(self, line: str) -> str | None:
        if not self.pattern and line.lstrip().startswith("{"):
            with suppress(ValueError, RecursionError):
                value = json.loads(line, parse_float=str, parse_int=str, parse_constant=str)
                for key in [self.name] if self.name in value else self.name.split("."):
                    value = value.get(key) if isinstance(value, dict) else None
                return None if value is None else str(value)
        after_name = rf"(?<![\w.]){re.escape(self.name)}\"?(?:\s*[=:]\s*|\s+){_VALUE}"
        found = re.findall(self.pattern or after_name, line)
        return str(found[-1]) if found else None


def without_values(output: str, named: Sequence[Named]) -> str:
    """The output with a mark in place of each value of these metrics."""
    lines = []
    for line in _ESCAPE.sub("", output).split("\n"):
        for each, text in [(each, each.value_in(line)) for each in named]:
            start = max(line.find(each.name.rpartition(".")[2]), 0) if not each.pattern else 0
            line = line[:start] + line[start:].replace(text, "<metric>", 1) if text else line
        lines.append(line)
    return "\n".join(lines)
