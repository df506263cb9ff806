"""Runs work side by side in threads. It suits work that mostly waits for commands."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

from hotforge import probes

T = TypeVar("T")
U = TypeVar("U")

interrupted: ContextVar[threading.Event | None] = ContextVar("interrupted", default=None)
"""Only the main thread gets Ctrl-C. It sets this event, which ends the other threads' commands."""


def jobs() -> int:
    """A cluster's job may get fewer processors than its machine has."""
    return min(probes.probe("cpus").value or 1, len(os.sched_getaffinity(0)))


def both(first: Callable[[], T], second: Callable[[], U]) -> tuple[T, U]:
    results: list[Any] = each(lambda call: call(), [first, second])
    return results[0], results[1]


def each(function: Callable[[T], U], items: Iterable[T]) -> list[U]:
    """The results, in the order of the items."""
    if len(items := list(items)) <= 1:
        return [function(item) for item in items]
    event = interrupted.get() or threading.Event()
    (context := copy_context()).run(interrupted.set, event)
    with ThreadPoolExecutor(jobs()) as threads:
        try:
            return list(threads.map(lambda item: context.copy().run(function, item), items))
        except (KeyboardInterrupt, SystemExit):
            event.set()
            raise
