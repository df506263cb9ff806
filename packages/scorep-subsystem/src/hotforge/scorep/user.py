"""What a measured program can say about itself."""

from __future__ import annotations

import sys

from hotforge.scorep import running, spool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from contextlib import AbstractContextManager
    from typing import Any, TypeVar

    F = TypeVar("F", bound=Callable[..., Any])


def decorate(function: F, context: Callable[[], AbstractContextManager[object]]) -> F:
    """Return `function` wrapped in `context()`, or unchanged if nothing is being measured."""

    def wrap() -> F:
        from hotforge.scorep import wrapping  # It imports inspect.

        wrapped: F = wrapping.wrap(function, context)
        return wrapped

    measurement = running.measurement
    result: F = measurement.native.unrecorded(wrap) if measurement else function
    return result


def decorated_at(function: object) -> tuple[str, int]:
    """Return the file and the line of a function, for the region of its decorator."""
    code = getattr(function, "__code__", None)
    return (code.co_filename, code.co_firstlineno) if code else ("", 0)


class region:
    """A named part of the program: `with region("solve"):`, or `@region("solve")`."""

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError('a region needs a name: write region("name")')
        self._name = name

    def __enter__(self) -> None:
        if measurement := running.measurement:
            caller = sys._getframe(1)
            where = caller.f_code.co_filename, caller.f_lineno
            measurement.native.enter(measurement.user_region(self._name, *where))

    def __exit__(self, *_: object) -> None:
        if measurement := running.measurement:
            measurement.native.leave(measurement.user_region(self._name))

    def __call__(self, function: F) -> F:
        if measurement := running.measurement:
            measurement.user_region(self._name, *decorated_at(function))
        return decorate(function, lambda: self)


def parameter(name: str, value: int | str) -> None:
    """Attach a value to the present region. What is no 64-bit integer is recorded as text."""
    if measurement := running.measurement:
        if isinstance(value, int) and -(2**63) <= value < 2**63:
            measurement.parameter(str(name), value, spool.INT_PARAMETER)
        else:
            measurement.parameter(str(name), str(value), spool.TEXT_PARAMETER)


def enable() -> None:
    """Record again, after `disable`."""
    if measurement := running.measurement:
        measurement.native.set_recording(True, False)


def disable() -> None:
    """Record no call that starts from now on, in any thread. Open regions still end."""
    if measurement := running.measurement:
        measurement.native.set_recording(False, False)


def is_measuring() -> bool:
    """Whether the program runs under `python -m hotforge.scorep`."""
    return running.measurement is not None
