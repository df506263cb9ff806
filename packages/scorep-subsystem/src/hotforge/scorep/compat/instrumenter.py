"""The bindings' `scorep.instrumenter`: switches the recording of calls, in the calling thread.

User regions are recorded either way. A new thread starts as the main thread is at that moment.
"""

from __future__ import annotations

import functools
import sys

from hotforge.scorep import running

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    F = TypeVar("F", bound=Callable[..., Any])

__all__ = ["disable", "enable", "has_c_instrumenter", "register", "unregister"]


def has_c_instrumenter() -> bool:
    """Whether the instrumenter is written in C, as hotforge's always is."""
    return True


def register() -> None:
    """Record calls from now on."""
    if measurement := running.measurement:
        measurement.set_instrumenting(True)


def unregister() -> None:
    """Record no more calls, until `register`."""
    if measurement := running.measurement:
        measurement.set_instrumenting(False)


class _Switch:
    _turns_on: bool

    def __init__(self, region_name: str = "") -> None:
        self.region_name = region_name
        self._undo: list[tuple[bool, object]] = []

    def __enter__(self) -> None:
        caller = sys._getframe(1)
        self._undo.append(self._switch(caller.f_code.co_filename, caller.f_lineno))

    def __exit__(self, *_: object) -> None:
        self._switch_back(*self._undo.pop())

    def __call__(self, func: F) -> F:
        if not (measurement := running.measurement):
            return func
        caller = sys._getframe(1)
        file, line = caller.f_code.co_filename, caller.f_lineno

        def switched(*args: Any, **kwargs: Any) -> Any:
            undo = self._switch(file, line)
            try:
                return func(*args, **kwargs)
            finally:
                self._switch_back(*undo)

        wrapped: F = measurement.native.unrecorded(functools.update_wrapper, switched, func)
        return wrapped

    def _switch(self, file: str, line: int) -> tuple[bool, object]:
        """Return whether anything changed, and the region that marks the change, if any."""
        measurement = running.measurement
        if not measurement or measurement.native.is_instrumenting() == self._turns_on:
            return False, None
        region = None
        if self.region_name:
            region = measurement.user_region(f"user_instrumenter:{self.region_name}", file, line)
            measurement.native.enter(region)
        measurement.set_instrumenting(self._turns_on, is_scoped=True)
        return True, region

    def _switch_back(self, has_changed: bool, region: object) -> None:
        if has_changed and (measurement := running.measurement):
            measurement.set_instrumenting(not self._turns_on, is_scoped=True)
            if region:
                measurement.native.leave(region)


class enable(_Switch):
    """A context manager or decorator within which calls are recorded.

    If that is a change and there is a name, the region `user_instrumenter:NAME` marks it.
    """

    _turns_on = True


class disable(_Switch):
    """A context manager or decorator within which calls are not recorded, and cost nothing.

    If that is a change and there is a name, the region `user_instrumenter:NAME` marks it.
    """

    _turns_on = False
