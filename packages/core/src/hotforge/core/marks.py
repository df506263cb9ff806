"""Marks a command so that its descendants are found after they have left its session.

The mark is a value of RLIMIT_LOCKS, which every process inherits, which clearing the environment
does not remove, and which Linux has not enforced since 2.4.
"""

import os
import resource
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_RLIMIT_LOCKS = 10

_lock = threading.Lock()


def _new_lock() -> None:
    global _lock
    _lock = threading.Lock()


os.register_at_fork(after_in_child=_new_lock)


def new() -> int | None:
    """A mark, which is larger than any process id. None if a hard limit allows none."""
    if resource.getrlimit(_RLIMIT_LOCKS)[1] != resource.RLIM_INFINITY:
        return None
    return 1 << 60 | int.from_bytes(os.urandom(7))


@contextmanager
def given(mark: int | None) -> Iterator[None]:
    """A process that is started in this block gets the mark, if there is one."""
    with _lock:
        before = resource.getrlimit(_RLIMIT_LOCKS)
        try:
            if mark:
                resource.setrlimit(_RLIMIT_LOCKS, (mark, before[1]))
            yield
        finally:
            resource.setrlimit(_RLIMIT_LOCKS, before)


def bearers(mark: int | None) -> frozenset[int]:
    """The processes with that mark."""
    if mark is None:
        return frozenset()
    found = set()
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        try:
            if resource.prlimit(pid, _RLIMIT_LOCKS)[0] == mark:
                found.add(pid)
        except OSError:  # It has ended, or is another user's.
            continue
    return frozenset(found - {os.getpid()})
