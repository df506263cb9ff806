"""Connects the instrumenter to the interpreter, by the cheapest means that this Python has."""

from __future__ import annotations

import functools
import sys

from hotforge.core.errors import HotforgeError
from hotforge.scorep import messages

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_C_EVENTS = ("CALL", "C_RETURN", "C_RAISE")
_TOOL_IDS = (4, 3, 2)
"""The profiler's id comes last, since cProfile may want it."""


def connect(native: Any, c_calls: bool) -> Callable[[], None]:
    """Return a function that sets or removes the hooks, as the threads now need them."""
    if c_calls:
        # As a built-in function it would now report its own return to the profiler that it has
        # just set, which the `profile` module takes for an error.
        sys.setprofile = functools.partial(sys.setprofile)
    if monitoring := getattr(sys, "monitoring", None):
        return _monitoring(native, monitoring, c_calls)
    return _profile_function(native) if c_calls else _frame_evaluation(native)


def _monitoring(native: Any, monitoring: Any, c_calls: bool) -> Callable[[], None]:
    tool = next((number for number in _TOOL_IDS if not monitoring.get_tool(number)), None)
    if tool is None:
        raise HotforgeError("other tools take all of sys.monitoring", "run without them")
    monitoring.use_tool_id(tool, "hotforge")
    events = 0
    for name, callback in native.callbacks(monitoring.DISABLE).items():
        if c_calls or name not in _C_EVENTS:
            event = getattr(monitoring.events, name)
            monitoring.register_callback(tool, event, callback)
            events |= event

    def update() -> None:
        if monitoring.get_tool(tool) != "hotforge":
            messages.warn_once(f"the program freed sys.monitoring's tool {tool}: calls are missing")
            return
        # Another thread may change its mind meanwhile, and the last to get here must be right.
        applied = None
        while (wanted := native.needs_hooks()[1]) is not applied:
            monitoring.set_events(tool, events if wanted else 0)
            applied = wanted

    return update


def _frame_evaluation(native: Any) -> Callable[[], None]:
    def update() -> None:
        applied = None
        while (wanted := native.needs_hooks()[1]) is not applied:
            if not native.set_evaluator(wanted) and not wanted:
                messages.warn_once(
                    "another tool replaced the frame evaluation hook, so calls may be missing; "
                    "with --c-calls hotforge uses a profile function instead"
                )
            applied = wanted

    return update


def _profile_function(native: Any) -> Callable[[], None]:
    def update() -> None:
        native.set_profiler(native.needs_hooks()[0])

    return update
