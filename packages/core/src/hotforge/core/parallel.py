"""Calls that run side by side and stop together."""

import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")

_thread = threading.local()


class _Cancelled(BaseException):
    pass


def raise_if_cancelled() -> None:
    """Called by whatever waits, so that a failure next door ends the wait."""
    stop = getattr(_thread, "stop", None)
    if stop and stop.is_set():
        raise _Cancelled


def side_by_side(calls: Sequence[Callable[[], T]], limit: int) -> list[T]:
    """Run up to `limit` calls at once. The first error, or Ctrl-C, ends the others' commands."""
    from concurrent.futures import ThreadPoolExecutor

    stop = threading.Event()
    errors: list[Exception] = []

    def attempt(call: Callable[[], T]) -> T:
        _thread.stop = stop
        raise_if_cancelled()
        try:
            return call()
        except Exception as error:
            errors.append(error)
            stop.set()
            raise

    with ThreadPoolExecutor(limit) as pool:
        try:
            return list(pool.map(attempt, calls))
        except _Cancelled:
            raise errors[0] from None
        finally:
            stop.set()
