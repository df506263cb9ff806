"""Ends the measurement however the process ends: by returning, os._exit, exec or SIGTERM."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` would import enum.
import _thread
import atexit
import os

from hotforge.scorep import messages, running

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from hotforge.scorep.measurement import Measurement


def replace(module: Any, name: str, replacement: Callable[..., Any]) -> None:
    """Put a function in the place of a module's own, under a name that pickle can find."""
    replacement.__module__ = module.__name__
    replacement.__name__ = replacement.__qualname__ = name
    replacement.__doc__ = getattr(module, name).__doc__
    setattr(module, name, replacement)


class Ending:
    """Stops a measurement once. In the main process, `write_result` then gets the errno."""

    def __init__(
        self, measurement: Measurement, write_result: Callable[[int], None] | None
    ) -> None:
        self._measurement = measurement
        self._write_result = write_result
        self._lock = _thread.RLock()
        self._is_finished = False
        running.measurement = None if measurement.settings.dummy else measurement
        running.finish = self.finish_now
        atexit.register(self._finish)  # It runs last, after the program's threads and handlers.
        os.register_at_fork(after_in_child=self._forget_parent)
        self._wrap_exit()
        self._wrap_exec("execv")
        self._wrap_exec("execve")

    def _finish(self) -> None:
        with self._lock:  # Another thread that wants to exit waits for the result.
            if self._is_finished:
                return
            self._is_finished = True
            self._measurement.native.defer_sigterm(True)
            try:
                running.measurement = None
                error = self._measurement.stop()
                if self._write_result:
                    self._write_result(error)
            finally:
                self._measurement.native.defer_sigterm(False)

    def finish_now(self) -> None:
        """Finish where no exit handler will run, which includes Score-P's own."""
        self._finish()
        if self._write_result:
            self._measurement.native.finalize_scorep()

    def _forget_parent(self) -> None:
        self._write_result = None
        self._lock = _thread.RLock()
        if _signal.getsignal(_signal.SIGTERM) == self._on_sigterm:
            _signal.signal(_signal.SIGTERM, _signal.SIG_DFL)

    def _wrap_exit(self) -> None:
        exit_at_once = os._exit

        def finish_and_exit(status: int) -> None:
            try:
                self.finish_now()
            finally:
                exit_at_once(status)

        replace(os, "_exit", finish_and_exit)

    def _wrap_exec(self, name: str) -> None:
        execute = getattr(os, name)

        def finish_and_execute(path: Any, *args: Any, **kwargs: Any) -> None:
            # os.execvp tries each folder of PATH in turn, and most of those calls fail.
            if isinstance(path, int) or os.access(path, os.X_OK):
                if self._write_result and not self._is_finished:
                    messages.warn_once("the program replaces itself by exec: the trace ends here")
                self.finish_now()
            execute(path, *args, **kwargs)

        replace(os, name, finish_and_execute)

    def catch_sigterm_for_scorep(self) -> None:
        """Score-P cannot write from within a C handler, so Python calls this one later."""
        if _signal.getsignal(_signal.SIGTERM) == _signal.SIG_DFL:
            _signal.signal(_signal.SIGTERM, self._on_sigterm)
            self._measurement.native.catch_sigterm_once()

    def _on_sigterm(self, *_: object) -> None:
        # A program's handler may call the one that it replaced, and does not expect to die of it.
        if _signal.getsignal(_signal.SIGTERM) == self._on_sigterm:
            self.finish_now()
            self._measurement.native.terminate()
