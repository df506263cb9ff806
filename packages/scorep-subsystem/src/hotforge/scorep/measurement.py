"""One process's measurement: what the C instrumenter asks Python about, and its start and end."""

from __future__ import annotations

import _thread
import os
import sys
import time

from hotforge.core.errors import HotforgeError, MissingError
from hotforge.scorep import extension

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import CodeType
    from typing import Any

FUNCTION, USER_REGION, INT_PARAMETER, TEXT_PARAMETER, TEXT = range(5)
TINY_NANOSECONDS = 4000

_OWN_FOLDER = os.path.dirname(__file__) + "/"
_LAUNCHING = ("<frozen runpy>",)
_RESUMABLE = 0x20 | 0x80 | 0x200  # Generators, coroutines and asynchronous generators.
_CALLBACKS = {
    "PY_START": "started",
    "PY_RESUME": "started",
    "PY_THROW": "thrown_into",
    "PY_RETURN": "returned",
    "PY_YIELD": "yielded",
    "PY_UNWIND": "unwound",
}


def _clean(text: str) -> str:
    return text.replace("\0", " ").encode(errors="backslashreplace").decode()


def _matcher(patterns: Sequence[str]) -> Any:
    """A module's pattern covers its submodules. A function's covers those defined inside it."""
    if not patterns:
        return None
    import fnmatch
    import re

    forms = [p + end for p in patterns for end in (("", ".*") if ":" in p else (":*", ".*:*"))]
    return re.compile("|".join(map(fnmatch.translate, forms))).match


def _clocksource_is_tsc() -> bool:
    try:
        with open("/sys/devices/system/clocksource/clocksource0/current_clocksource") as stream:
            return stream.read() == "tsc\n"
    except OSError:
        return False


class Measurement:
    def __init__(self, include: Sequence[str], exclude: Sequence[str]) -> None:
        self.native = extension.load()
        self.included, self.excluded = _matcher(include), _matcher(exclude)
        self.definitions: dict[int, tuple[int, str, str, int]] = {}
        self.indexes: dict[object, int] = {}
        self.silent_codes: set[CodeType] = set()
        self.lock = _thread.RLock()
        self.tsc = _clocksource_is_tsc()
        self.clock = [self._clock()]

    def _clock(self) -> tuple[int, int]:
        return self.native.ticks(self.tsc), time.monotonic_ns()

    def _define(self, key: object, kind: int, name: str, file: str = "", line: int = 0) -> int:
        if (index := self.indexes.get(key)) is None:
            with self.lock:
                if (index := self.indexes.get(key)) is None:
                    name, file = _clean(name), _clean(file)
                    group = name.partition(":")[0].partition(".")[0] if kind == FUNCTION else "user"
                    index = int(self.native.define(name, group, file, line or 0, min(kind, 2)))
                    self.definitions[index] = kind, name, file, line
                    self.indexes[key] = index
        return index

    def _describe(self, code: CodeType, namespace: dict[str, Any] | None) -> int | bool | None:
        if code in self.silent_codes:
            return False
        if (file := code.co_filename).startswith(_OWN_FOLDER) or file in _LAUNCHING:
            return None
        module = (namespace or {}).get("__name__")
        if module != "__main__":  # Some modules give themselves another __name__.
            module = getattr((namespace or {}).get("__spec__"), "name", module)
        name = f"{module or '<unknown>'}:{code.co_qualname}"
        if (self.included and not self.included(name)) or (self.excluded and self.excluded(name)):
            # A coroutine's user regions must still be left and entered as it waits.
            return False if "region" in code.co_names and code.co_flags & _RESUMABLE else None
        return self._define(
            (name, file, code.co_firstlineno), FUNCTION, name, file, code.co_firstlineno
        )

    def user_region(self, name: str, file: str, line: int) -> int:
        return self._define(name, USER_REGION, name, file, line)

    def parameter(self, name: str, value: object) -> None:
        name = _clean(str(name))
        if isinstance(value, int) and -(2**63) <= value < 2**63:
            self.native.parameter(self._define((name, int), INT_PARAMETER, name), name, value, None)
        else:
            text = _clean(str(value))
            index = self._define((name, str), TEXT_PARAMETER, name)
            self.native.parameter(index, name, self._define((text,), TEXT, text), text)

    def prepare(self, spool: str | None, auto_filter: bool) -> None:
        """`spool` is the built-in sink's folder, or None for Score-P."""
        tiny = 0
        if auto_filter:
            time.sleep(0.001)
            (ticks, then), (later_ticks, now) = self.clock[0], self._clock()
            tiny = TINY_NANOSECONDS * (later_ticks - ticks) // (now - then)
        disable = getattr(getattr(sys, "monitoring", None), "DISABLE", None)
        if not self.native.start(self._describe, disable, spool and os.fsencode(spool), tiny):
            raise MissingError(
                "Score-P is not in this process: the loader ignored LD_PRELOAD",
                "use a dynamically linked Python without setuid bits or file capabilities, "
                "and a cache on a file system that is not mounted noexec",
            )

    def hook(self) -> None:
        if not (monitoring := getattr(sys, "monitoring", None)):
            import threading

            threading.setprofile(self.native.hook)
            self.native.hook()
            return
        # Not the profiler's id, which cProfile may want.
        tool = next((number for number in (4, 3, 2) if not monitoring.get_tool(number)), None)
        if tool is None:
            raise HotforgeError("other tools take all of sys.monitoring", "run without them")
        monitoring.use_tool_id(tool, "hotforge")
        events = {getattr(monitoring.events, name): name for name in _CALLBACKS}
        for event, name in events.items():
            monitoring.register_callback(tool, event, getattr(self.native, _CALLBACKS[name]))
        monitoring.set_events(tool, sum(events))

    def stop(self) -> tuple[int, list[str]]:
        """The built-in sink's errno, and the functions that were dropped."""
        error, dropped = self.native.stop()
        self.clock.append(self._clock())
        return error, sorted(self.definitions[n][1] for n, flag in enumerate(dropped) if flag)
