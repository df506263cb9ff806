"""What one run of a command measured."""

import math
import re

from hotforge.core import HotforgeError, process

METRICS = ("wall", "cpu", "stdout")

_ESCAPE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_NUMBER = re.compile(
    r"(?:(?<![\w.])-)?(?:\d+(?:\.\d+)?|(?<![\w.])\.\d+)(?:e[-+]?\d+)?|\b(?:nan|inf)\b",
    re.IGNORECASE | re.ASCII,
)
_COMMA = re.compile(r"\d,(?:\d{3}\.\d+|\d+)$")


def read(metric: str, finished: process.Finished) -> float:
    if metric != "stdout":
        return max(finished.wall if metric == "wall" else finished.cpu, 1e-9)
    try:
        return last_number(finished.stdout)
    except ValueError as problem:
        raise HotforgeError(
            f"{problem}:\n  {process.pasteable(finished.argv)}",
            "make it end by printing a positive number such as 0.25 on stdout, "
            "or use --metric wall or cpu",
        ) from None


def last_number(output: str) -> float:
    for line in reversed(_ESCAPE.sub("", output).splitlines()):
        if matches := list(_NUMBER.finditer(line)):
            match = matches[-1]
            if _COMMA.search(line, max(match.start() - 2, 0), match.end()):
                raise ValueError(f"a comma makes the last number in {line[-80:]!r} ambiguous")
            if not 0 < (value := float(match[0])) < math.inf:
                raise ValueError(f"the last number printed is {match[0]}, which gives no ratio")
            return value
    raise ValueError("the command printed no number")
