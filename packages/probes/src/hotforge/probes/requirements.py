"""Requirements such as `mpi`, `cpus>=2`, `clang>=17` and `perf.hardware`."""

from __future__ import annotations

import operator
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from hotforge.core.errors import UsageError, suggest
from hotforge.probes import runner, text
from hotforge.probes.host import Host
from hotforge.probes.record import Record
from hotforge.probes.result import Result, Status, plain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn, Protocol

STRICT_VARIABLE = "HOTFORGE_STRICT_REQUIRES"

_FORM = r"([\w-]+)(?:\.(\w+))?\s*(?:(>=|<=|==|!=|>|<|=)\s*([\w./+-]+))?"
_AMOUNT = r"(?i)(\d{1,30}(?:\.\d+)?)(?:([kmgt])(i?b|i)?)?"
_EXAMPLES = 'write it like "mpi", "cpus>=2", "memory>=8G", "clang>=17" or "perf.hardware"'
_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
    "==": operator.eq,
}


class Requirement(Record):
    text: str
    probe: str
    field: str
    operator: str
    wanted: str


if TYPE_CHECKING:

    class Session(Protocol):
        def skip(self, *args: Any) -> NoReturn: ...
        def error(self, *args: Any) -> NoReturn: ...


def unmet(*requirements: str, host: Host | None = None) -> list[str]:
    """Return a reason and a fix for each requirement that the machine does not meet."""
    parsed = parse(requirements)
    names = [each.probe for each in parsed]
    return list(find_unmet(parsed, runner.probe_all(names, host=host, launch=True)).values())


def require_in(session: Session, *requirements: str, strict: bool | None = None) -> None:
    """Skip a nox session whose requirements are not met, or fail it if strict."""
    if problems := "\n".join(unmet(*requirements)):
        if strict or (strict is None and strict_from_environment()):
            session.error(problems)
        session.skip(problems)


def strict_from_environment() -> bool:
    return os.environ.get(STRICT_VARIABLE, "").lower() not in ("", "0", "false", "no", "off")


def parse(texts: Iterable[str]) -> list[Requirement]:
    found = []
    for whole in texts:
        for each in [part.strip() for part in str(whole).split(",") if part.strip()] or [""]:
            if not (match := re.fullmatch(_FORM, each)):
                raise UsageError(f"cannot read the requirement {each!r}", _EXAMPLES)
            name, field, sign, wanted = match.groups("")
            if sign[:1] in ("<", ">") and not wanted[0].isdecimal():
                raise UsageError(f"{each!r} does not compare with a number", _EXAMPLES)
            found.append(Requirement(each, name, field, "==" if sign == "=" else sign, wanted))
    return found


def find_unmet(
    requirements: Sequence[Requirement], results: Mapping[str, Result[Any]]
) -> dict[str, str]:
    """Map each unmet requirement to its message."""
    problems = {}
    for each in requirements:
        result = results[each.probe]
        if not _met(each, result):
            fixes = "; ".join(result.fixes)
            reason = result.reason if result else f"{result.status}: {result.reason}"
            problems[each.text] = f"{each.text} is not met ({reason})" + (
                fixes and f". Fix: {fixes}"
            )
    return problems


def _met(requirement: Requirement, result: Result[Any]) -> bool:
    value = plain(result.value)
    if requirement.field:
        if value is None:
            return False
        value = _field(requirement, value)
    elif result.status != Status.OK:
        return False
    if not requirement.operator:
        return bool(value) if requirement.field else value is not None
    items = value if isinstance(value, list) else [value]
    if requirement.operator == "!=":
        return not any(_compare(requirement, "==", item) for item in items)
    return any(_compare(requirement, requirement.operator, item) for item in items)


def _field(requirement: Requirement, value: object) -> object:
    if isinstance(value, list):
        return list(filter(None, (_field(requirement, item) for item in value)))
    if not isinstance(value, dict):
        raise UsageError(f"the value of {requirement.probe} has no fields", _EXAMPLES)
    if requirement.field not in value:
        raise UsageError(
            f"{requirement.probe} has no field {requirement.field!r}",
            suggest(requirement.field, value),
        )
    return value[requirement.field]


def _compare(requirement: Requirement, sign: str, value: object) -> bool:
    wanted = requirement.wanted
    if isinstance(value, dict):
        main = next((key for key in ("version", "name") if key in value), None)
        if main is None:
            fields = ", ".join(value)
            raise UsageError(f"{requirement.probe} has no version", f"name a field: {fields}")
        value = value[main]
    if value is None:
        return False
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _OPERATORS[sign](value, _amount(requirement))
    have, want = text.numbers(str(value)), text.numbers(wanted)
    if have and want and (sign != "==" or wanted.replace(".", "").isdecimal()):
        # 17.0.6 is "17": only as many parts count as the requirement has.
        return _OPERATORS[sign]((have + (0,) * len(want))[: len(want)], want)
    return sign == "==" and str(value).lower() == wanted.lower()


def _amount(requirement: Requirement) -> float:
    """Parse the requirement's number. G and GiB are 2**30, and GB is 10**9."""
    if not (match := re.fullmatch(_AMOUNT, requirement.wanted)):
        raise UsageError(f"{requirement.text!r} does not compare with a number", _EXAMPLES)
    number, prefix, unit = (each.lower() for each in match.groups(""))
    base = 1000.0 if unit == "b" else 1024.0
    return float(number) * float(base ** (" kmgt".index(prefix or " ")))
