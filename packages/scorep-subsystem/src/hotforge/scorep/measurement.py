"""One process's measurement: its start and end, and the answers that the C instrumenter needs."""

from __future__ import annotations

import marshal
import os
import sys
import threading
import time
from _weakref import ref

from hotforge.core.errors import MissingError
from hotforge.scorep import definitions, extension, hooks, naming, spool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType
    from typing import Any

    from hotforge.scorep.definitions import Definition
    from hotforge.scorep.settings import Settings

TINY_NANOSECONDS = 4000

_OWN_FOLDER = os.path.dirname(__file__) + "/"
_RESUMABLE = 0x20 | 0x80 | 0x200  # Generators, coroutines and asynchronous generators.
_PARAMETER_EVENTS = {spool.INT_PARAMETER: 5, spool.UINT_PARAMETER: 6, spool.TEXT_PARAMETER: 7}
"""The kinds of native/event.h."""


def _clocksource_is_tsc() -> bool:
    try:
        with open("/sys/devices/system/clocksource/clocksource0/current_clocksource") as stream:
            return stream.read() == "tsc\n"
    except OSError:
        return False


def _source_path(file: str) -> str:
    return file if file.startswith(("/", "<")) or not file else os.path.abspath(file)


class Measurement:
    """`rank_folder` is the built-in recorder's, or None to measure with Score-P."""

    def __init__(self, settings: Settings, rank_folder: str | None, role: str) -> None:
        self.settings = settings
        self.rank_folder = rank_folder
        build, file = settings.extension
        self.native = extension.load(file if build == extension.python_build() else None)
        self.definitions = definitions.Definitions(self.native)
        self._included = self._excluded = self._filter_file = None
        if settings.include or settings.exclude or settings.filter_file:
            from hotforge.scorep import filters  # It imports re.

            self._included = filters.matcher(settings.include) if settings.include else None
            self._excluded = filters.matcher(settings.exclude) if settings.exclude else None
            self._filter_file = filters.FilterFile(settings.filter_file)
        self._process_name = ""
        self._threads: dict[int, threading.Thread] = {}
        self._tasks: dict[int, tuple[int, str, object]] = {}
        self._task_numbers = iter(range(1, sys.maxsize))
        if not self.native.start(self, rank_folder is None, self._tiny_ticks()):
            raise MissingError(
                "Score-P is not in this process: the loader ignored LD_PRELOAD",
                "use a dynamically linked Python without setuid bits or file capabilities",
            )
        if rank_folder:
            self.open_spool(role)
            task = self.definitions.get((spool.TASK, None), spool.UINT_PARAMETER, spool.TASK)
            self.native.set_task_parameter(task.native)
        self._update_hooks = hooks.connect(self.native, settings.c_calls)
        self._watch_threads()

    def _tiny_ticks(self) -> int:
        """Choose the clock, and return what the automatic filter takes as a tiny call, or 0."""
        by_tsc = _clocksource_is_tsc()
        first_tick, first_time = self.native.read_clock(by_tsc)
        if not self.settings.auto_filter:
            return 0
        time.sleep(0.001)
        last_tick, last_time = self.native.read_clock(by_tsc)
        return int(TINY_NANOSECONDS * (last_tick - first_tick) / (last_time - first_time))

    def _write(self, *record: str | int) -> None:
        self.native.write_metadata(marshal.dumps(record, 4))

    def open_spool(self, role: str) -> None:
        """Give this process its own files. A forked child calls this again."""
        folder = f"{self.rank_folder}/{os.getpid()}-{time.monotonic_ns()}"
        os.mkdir(folder)
        self.native.open_spool(os.fsencode(folder))
        epoch = time.time_ns() - time.monotonic_ns()
        self._write(spool.PROCESS, spool.VERSION, os.uname().nodename, os.getpid(), epoch, role)
        self.definitions.write_again()
        self._process_name = ""
        self._threads.clear()
        self._tasks.clear()
        self._name_thread(threading.current_thread())

    def _watch_threads(self) -> None:
        """Name each thread that `threading` starts, and give it its hooks."""
        run_thread = threading.Thread._bootstrap_inner  # type: ignore[attr-defined]

        def run_measured(thread: threading.Thread) -> None:
            self.native.unrecorded(self._name_thread, thread)
            if self.native.needs_hooks()[0]:
                self._update_hooks()
            try:
                run_thread(thread)
            finally:
                self._threads.pop(self.native.unrecorded(self._name_thread, thread), None)

        threading.Thread._bootstrap_inner = run_measured  # type: ignore[attr-defined]

    def _name_thread(self, thread: threading.Thread) -> int | None:
        name = definitions.clean(thread.name)
        number: int | None = self.native.name_thread(name)
        if number is not None:
            self._threads[number] = thread
            self._write(spool.THREAD_NAME, number, name)
        return number

    def _name_process(self) -> None:
        module = sys.modules.get("multiprocessing.process")
        name = getattr(getattr(module, "_current_process", None), "name", "")
        if name != self._process_name:
            self._process_name = name
            self._write(spool.PROCESS_NAME, definitions.clean(str(name)))

    def _is_wanted(self, *names: str) -> bool:
        if self._included and not any(map(self._included, names)):
            return False
        return not (self._excluded and any(map(self._excluded, names)))

    def _region(self, key: object, kind: int, name: str, file: str, line: int) -> Definition:
        self._name_process()  # A killed worker has no later chance.
        file = _source_path(file)
        region = self.definitions.get(key, kind, name, file, line)
        if self._filter_file and self._filter_file.excludes(name, file):
            self.native.ignore(region.native)
        return region

    def describe_function(
        self, code: CodeType, namespace: dict[str, Any] | None, self_type: type | None
    ) -> object:
        """For C: return the code's region, or None to ignore it, or False for a silent frame."""
        file = code.co_filename
        is_resumable = code.co_flags & _RESUMABLE
        if file.startswith(_OWN_FOLDER) or file == "<frozen runpy>":
            return False if is_resumable else None
        qualified = naming.qualified(code, namespace or {})
        name = qualified
        if self.settings.bindings_names:
            name = naming.as_in_bindings(code, namespace or {}, self_type)
        is_filtered = self._filter_file and self._filter_file.excludes(name, _source_path(file))
        if is_filtered or not self._is_wanted(qualified, name):
            # A coroutine's user regions must still be left and entered as it waits.
            return False if is_resumable and "region" in code.co_names else None
        key = (qualified, file, code.co_firstlineno)
        return self._region(key, spool.FUNCTION, name, file, code.co_firstlineno).native

    def describe_c_function(self, function: Any) -> object:
        """For C: return the region of a built-in function or method, or None to ignore it."""
        name = naming.of_c_function(function)
        if not self._is_wanted(name):
            return None
        return self._region((name, "", 0), spool.FUNCTION, name, "", 0).native

    def current_task(self) -> int:
        """For C: return the number of the running asyncio task, or 0. Records its name if new."""
        asyncio = sys.modules.get("asyncio")
        try:
            task = asyncio.current_task() if asyncio else None
        except (RuntimeError, AttributeError):  # No loop runs, or asyncio is half imported.
            return 0
        if task is None:
            return 0
        key, name = id(task), task.get_name()
        number, known_name, reference = self._tasks.get(key, (0, "", None))
        if not number:
            number = next(self._task_numbers)
            reference = ref(task, lambda _: self._tasks.pop(key, None))
        if name != known_name:
            self._tasks[key] = number, name, reference
            self.parameter(spool.TASK_NAME, name, spool.TEXT_PARAMETER)
        return number

    def user_region(self, name: str, file: str = "", line: int = 0) -> object:
        """Return a user region, for the instrumenter's `enter` and `leave`."""
        region = self.definitions.by_key.get(name)
        if not region:
            region = self.native.unrecorded(self._region, name, spool.USER_REGION, name, file, line)
        return region.native

    def function_region(self, function: Callable[..., Any]) -> object:
        """Return the region that the instrumenter uses for a function, to enter it by hand."""
        code = getattr(function, "__code__", None)
        if code is None:
            name = getattr(function, "__name__", type(function).__name__)
            return self.user_region(f"{getattr(function, '__module__', None) or 'unknown'}:{name}")
        qualified = naming.qualified(code, function.__globals__)
        key = (qualified, code.co_filename, code.co_firstlineno)
        region = self.definitions.by_key.get(key)
        if not region:
            name = qualified
            if self.settings.bindings_names:
                name = naming.as_in_bindings(code, function.__globals__, None)
            region = self.native.unrecorded(self._region, key, spool.FUNCTION, name, *key[1:])
        return region.native

    def parameter(self, name: str, value: Any, kind: int) -> None:
        """Record a value in the present region. `kind` is one of the spool's kinds of parameter."""
        parameter = self.definitions.get((name, kind), kind, name)
        text = ""
        if kind == spool.TEXT_PARAMETER and self.rank_folder:
            value = self.definitions.get((value,), spool.TEXT, value).id
        elif kind == spool.TEXT_PARAMETER:
            value, text = 0, definitions.clean(value)
        event = _PARAMETER_EVENTS[kind]
        self.native.parameter(parameter.native, event, parameter.name, value, text)

    def set_instrumenting(self, is_on: bool, *, is_scoped: bool = False) -> None:
        """Switch the recording of calls in this thread. A scoped change is undone in its frame."""
        self.native.set_instrumenting(is_on, is_scoped)
        self._update_hooks()

    def begin(self) -> None:
        """Call this just before the program's first line."""
        self.set_instrumenting(self.settings.instrument and not self.settings.dummy)

    def stop(self) -> int:
        """End the measurement, and return the built-in recorder's first errno, or 0."""
        self.native.unrecorded(self._write_names)
        error: int = self.native.stop()
        self._update_hooks()
        return error

    def _write_names(self) -> None:
        self._name_process()
        for number, thread in list(self._threads.items()):
            self._write(spool.THREAD_NAME, number, definitions.clean(thread.name))

    def dropped(self) -> list[str]:
        """Return the functions that the automatic filter has dropped."""
        everything = list(self.definitions.by_key.values())
        return sorted(each.name for each in everything if self.native.is_dropped(each.native))
