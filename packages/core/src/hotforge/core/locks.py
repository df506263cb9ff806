"""File locks. The kernel releases them when their holder dies."""

import errno
import fcntl
import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from hotforge.core.errors import MissingError

_log = logging.getLogger(__name__)


@contextmanager
def exclusive(path: Path, waiting_for: str) -> Iterator[None]:
    """Hold a lock alone, saying what it waits for, if that is not empty, when it must wait."""
    import filelock

    lock = filelock.FileLock(
        path, blocking=False, mode=0o600, fallback_to_soft=False, preserve_lock_file=True
    )
    _wait(lock.acquire, filelock.Timeout, path, waiting_for)
    try:
        yield
    finally:
        lock.release()


@contextmanager
def shared(path: Path, waiting_for: str) -> Iterator[None]:
    """Hold a lock beside other sharers, keeping `exclusive` out.

    filelock's own shared lock keeps an SQLite connection, which must not cross a fork.
    """
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        mode = fcntl.LOCK_SH | fcntl.LOCK_NB
        _wait(lambda: fcntl.flock(descriptor, mode), BlockingIOError, path, waiting_for)
        yield
    finally:
        os.close(descriptor)


def _wait(acquire: Callable[[], object], contended: type[OSError], path: Path, what: str) -> None:
    announced = False
    with explained(path):
        while True:
            try:
                acquire()
            except contended:
                if what and not announced:
                    _log.info("waiting for %s", what)
                    announced = True
                time.sleep(0.02)
            else:
                return


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn the error of a file system without locks into one that says so."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
            raise
        raise MissingError(
            f"the file system of {path.parent} has no file locks",
            "use a folder on a local disk (for the cache, set HOTFORGE_CACHE_DIR), "
            "or mount this one with locking",
        ) from error
