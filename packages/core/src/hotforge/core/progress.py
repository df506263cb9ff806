"""Progress goes to the `hotforge` logger. `Display` shows it; a library caller need not."""

import logging
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from hotforge.core.errors import HotforgeError

_log = logging.getLogger("hotforge")


@contextmanager
def stage(name: str) -> Iterator[None]:
    started = time.monotonic()
    _log.info("%s ...", name, extra={"stage": name, "status": name})
    try:
        yield
    finally:
        update(name, "")
    _log.info("%s: done in %.1f s", name, time.monotonic() - started)


def update(name: str, status: str) -> None:
    """Set a stage's part of the live line. An empty status removes it."""
    _log.debug("%s", status, extra={"stage": name, "status": status})


class Display(logging.Handler):
    """A live line on a terminal, plain lines elsewhere."""

    def __init__(self, stream: TextIO) -> None:
        super().__init__()
        self.stream = stream
        self.live = stream.isatty() and os.environ.get("TERM") != "dumb"
        self.colour = self.live and not os.environ.get("NO_COLOR")
        self.statuses: dict[str, str] = {}
        self.started = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        name = getattr(record, "stage", None)
        if name is not None and self.live:
            self.statuses[name] = getattr(record, "status", "")
        elif record.levelno >= logging.INFO:
            label = "warning: " if record.levelno >= logging.WARNING else ""
            if label and self.colour:
                label = f"\x1b[33m{label}\x1b[0m"
            self.stream.write(("\r\x1b[K" if self.live else "") + f"{label}{record.getMessage()}\n")
        self.redraw()

    def redraw(self) -> None:
        self.acquire()
        try:
            if self.live:
                line = ", ".join(filter(None, self.statuses.values()))
                line = line and f"[{time.monotonic() - self.started:.0f} s] {line}"
                width = os.get_terminal_size(self.stream.fileno()).columns or 80
                self.stream.write(f"\r\x1b[K{line[: width - 1]}")
            self.stream.flush()
        finally:
            self.release()


@contextmanager
def displayed() -> Iterator[None]:
    """Show progress on stderr."""
    display, done = Display(sys.stderr), threading.Event()

    def tick() -> None:
        while not done.wait(1):
            display.redraw()

    before = _log.level, _log.propagate
    _log.setLevel(logging.DEBUG)
    _log.propagate = False
    _log.addHandler(display)
    if display.live:
        threading.Thread(target=tick, daemon=True).start()
    try:
        yield
    finally:
        done.set()
        display.statuses = {}
        display.redraw()
        _log.removeHandler(display)
        _log.setLevel(before[0])
        _log.propagate = before[1]


@contextmanager
def reported() -> Iterator[None]:
    """Progress, and errors without a traceback, for work that pip or setuptools starts."""
    try:
        with displayed():
            yield
    except HotforgeError as error:
        raise SystemExit(f"error: {error}") from None
