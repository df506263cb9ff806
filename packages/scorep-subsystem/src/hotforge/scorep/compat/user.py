"""The bindings' `scorep.user`: regions, parameters and control of the recording."""

from __future__ import annotations

import operator
import sys
from types import FunctionType

from hotforge.scorep import messages, running, spool
from hotforge.scorep.user import decorate, decorated_at

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any, TypeVar

    from hotforge.scorep.measurement import Measurement

    F = TypeVar("F", bound=Callable[..., Any])

__all__ = [
    "disable_recording",
    "enable_recording",
    "force_finalize",
    "instrument_function",
    "instrument_module",
    "parameter_int",
    "parameter_string",
    "parameter_uint",
    "region",
    "region_begin",
    "region_end",
    "reregister_exit_handler",
    "rewind_begin",
    "rewind_end",
]


def _location(file_name: str | None, line_number: int | None) -> tuple[str, int]:
    """Return the given place, or else that of the caller's caller."""
    if file_name is None or line_number is None:
        caller = sys._getframe(2)
        return caller.f_code.co_filename, caller.f_lineno
    return str(file_name), line_number


def _record_unmatched_end(measurement: Measurement, name: str) -> None:
    error_region = measurement.user_region("error_region")
    measurement.native.enter(error_region)
    measurement.parameter("leave-region", name, spool.TEXT_PARAMETER)
    measurement.native.leave(error_region)
    messages.warn_once(
        "a region was ended that is not open in the running function; "
        'the parameters of "error_region" in the result name each one'
    )


def region_begin(name: str, file_name: str | None = None, line_number: int | None = None) -> None:
    """Enter the region `user:NAME`. Its place in the source is the caller's, unless given."""
    if measurement := running.measurement:
        where = _location(file_name, line_number)
        measurement.native.enter(measurement.user_region(f"user:{name}", *where))


def region_end(name: str) -> None:
    """Leave the region `user:NAME`. If it is not open, an `error_region` is recorded."""
    measurement = running.measurement
    if measurement and not measurement.native.leave(measurement.user_region(f"user:{name}")):
        _record_unmatched_end(measurement, f"user:{name}")


class _FunctionRegion:
    """One call of a function, which is recorded here unless the instrumenter records it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._entered: object = None

    def __enter__(self) -> None:
        if not (measurement := running.measurement):
            return
        if not measurement.native.is_instrumenting() or not hasattr(self._function, "__code__"):
            self._entered = measurement.function_region(self._function)
            measurement.native.enter(self._entered)

    def __exit__(self, *_: object) -> None:
        if self._entered and (measurement := running.measurement):
            measurement.native.leave(self._entered)


class region:
    """A context manager or decorator for the region `user:NAME`.

    As a decorator it needs no name. The region is then the function's own, and is recorded
    whether or not the instrumenter is on.
    """

    def __init__(self, region_name: str = "") -> None:
        self.region_name = region_name

    def __enter__(self) -> region:
        if self.region_name == "":
            raise RuntimeError('a region in a with statement needs a name: write region("name")')
        region_begin(self.region_name, *_location(None, None))
        return self

    def __exit__(self, *_: object) -> None:
        if measurement := running.measurement:
            measurement.native.leave(measurement.user_region(f"user:{self.region_name}"))

    def __call__(self, func: F) -> F:
        if self.region_name == "":
            return decorate(func, lambda: _FunctionRegion(func))
        if measurement := running.measurement:
            measurement.user_region(f"user:{self.region_name}", *decorated_at(func))
        return decorate(func, lambda: self)


def instrument_function(fun: F, instrumenter_fun: Callable[[], Callable[[F], F]] = region) -> F:
    """Return `fun` decorated by `region()`, `instrumenter.enable()` or `instrumenter.disable()`."""
    return instrumenter_fun()(fun)


def instrument_module(module: ModuleType, instrumenter_fun: Callable[[], Any] = region) -> None:
    """Replace each function in the module's namespace by `instrument_function` of it."""
    for name, value in list(vars(module).items()):
        if isinstance(value, FunctionType):
            setattr(module, name, instrument_function(value, instrumenter_fun))


def rewind_begin(name: str, file_name: str | None = None, line_number: int | None = None) -> None:
    """Begin a stretch of this thread's trace that `rewind_end` may discard."""
    if measurement := running.measurement:
        where = _location(file_name, line_number)
        measurement.native.rewind_begin(measurement.user_region(name, *where))


def rewind_end(name: str, value: bool) -> None:
    """End the stretch that `rewind_begin` began, and discard its events if `value` is true."""
    measurement = running.measurement
    if measurement and not measurement.native.rewind_end(measurement.user_region(name), value):
        _record_unmatched_end(measurement, name)


def enable_recording() -> None:
    """Record again, after `disable_recording`."""
    if measurement := running.measurement:
        measurement.native.set_recording(True, True)


def disable_recording() -> None:
    """Record nothing that starts from now on, in any thread. Open regions still end."""
    if measurement := running.measurement:
        measurement.native.set_recording(False, True)


def _integer_parameter(name: str, value: int, kind: int, allowed: range) -> None:
    if measurement := running.measurement:
        if (number := operator.index(value)) not in allowed:
            limits = f"from {allowed.start} to {allowed.stop - 1}"
            raise OverflowError(f"the parameter {name} must be {limits}, and is {number}")
        measurement.parameter(name, number, kind)


def parameter_int(name: str, val: int) -> None:
    """Attach a signed 64-bit integer to the present region."""
    _integer_parameter(name, val, spool.INT_PARAMETER, range(-(2**63), 2**63))


def parameter_uint(name: str, val: int) -> None:
    """Attach an unsigned 64-bit integer to the present region."""
    _integer_parameter(name, val, spool.UINT_PARAMETER, range(2**64))


def parameter_string(name: str, string: str) -> None:
    """Attach a text to the present region."""
    if measurement := running.measurement:
        measurement.parameter(name, str(string), spool.TEXT_PARAMETER)


def force_finalize() -> None:
    """End the measurement and write its result now. The program goes on unmeasured."""
    if running.finish:
        running.finish()


def reregister_exit_handler() -> None:
    """Register Score-P's exit handler again, so that it runs before those registered since."""
    if measurement := running.measurement:
        measurement.native.register_exit_handler()
