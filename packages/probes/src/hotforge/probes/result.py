"""What a probe returns."""

from __future__ import annotations

import enum

from hotforge.probes.record import Parametrised, Record, T

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeVar

    V = TypeVar("V")


class Status(enum.StrEnum):
    OK = "ok"
    DEGRADED = "degraded"
    MISSING = "missing"
    DENIED = "denied"
    UNKNOWN = "unknown"


class Result(Record, Parametrised[T]):
    """A probe's answer. It is true only if its status is `ok`."""

    status: Status
    value: T | None
    reason: str
    fixes: tuple[str, ...] = ()
    evidence: tuple[str, ...] = ()
    """The files that the probe read and the commands that it ran."""

    def __bool__(self) -> bool:
        return self.status == Status.OK

    def __str__(self) -> str:
        return self.reason + "".join(f"\nFix: {fix}" for fix in self.fixes)


def ok(value: V | None, reason: str) -> Result[V]:
    return Result(Status.OK, value, reason)


def degraded(value: V | None, reason: str, *fixes: str) -> Result[V]:
    return Result(Status.DEGRADED, value, reason, fixes)


def denied(value: V | None, reason: str, *fixes: str) -> Result[V]:
    return Result(Status.DENIED, value, reason, fixes)


def missing(reason: str, *fixes: str) -> Result[V]:
    return Result(Status.MISSING, None, reason, fixes)


class Unknown(Exception):
    """Ends a probe that cannot tell. The arguments are the reason, then the fixes."""


def plain(value: object) -> object:
    """Convert a result or its value to JSON's types."""
    if hasattr(value, "_asdict"):
        return plain(value._asdict())
    if isinstance(value, dict):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, tuple | list | set | frozenset):
        return [plain(each) for each in value]
    if hasattr(value, "__dataclass_fields__"):
        return {name: plain(getattr(value, name)) for name in value.__dataclass_fields__}
    return value if value is None or isinstance(value, int | float) else str(value)
