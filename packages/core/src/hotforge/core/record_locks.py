"""The kernel's file locks, which it releases when their holder dies.

These are POSIX record locks, which GPFS enforces between nodes while it keeps `flock` to one. They
are the kind that belongs to an open file and not to the process, so threads exclude each other, and
closing another descriptor of the file releases nothing.
"""

import errno
import fcntl
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager

from hotforge.core.errors import MissingError

_open: set[int] = set()


def _forget_locks() -> None:
    """Close the lock files in a forked process, which would otherwise keep them locked."""
    while _open:
        os.close(_open.pop())


os.register_at_fork(after_in_child=_forget_locks)


@contextmanager
def opened(path: "str | os.PathLike[str]") -> Iterator[int]:
    """Yield a descriptor of a lock file. A lock on it ends with the block."""
    descriptor, owner = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600), os.getpid()
    _open.add(descriptor)
    try:
        yield descriptor
    finally:
        if os.getpid() == owner:
            _open.discard(descriptor)
            os.close(descriptor)


def take(descriptor: int, path: "str | os.PathLike[str]", *, shared: bool = False) -> bool:
    """Lock the whole file without waiting. Return False if another holder is in the way."""
    kind = fcntl.F_RDLCK if shared else fcntl.F_WRLCK
    try:
        fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, struct.pack("hhqqi0q", kind, 0, 0, 0, 0))
    except OSError as error:
        if error.errno in (errno.EAGAIN, errno.EACCES):
            return False
        if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
            raise
        raise MissingError(
            f"the file system of {os.path.dirname(path)} has no file locks",
            "use a folder on a local disk (for the cache, set HOTFORGE_CACHE_DIR), "
            "or mount this one with locking",
        ) from error
    return True
