"""How much memory a job's processes take."""

import os

from hotforge.core import shutdown


def usage_above(leader: int, limit: int) -> int | None:
    """Return the bytes that a process and its descendants use, if that is more than `limit`."""
    family = shutdown.family(leader)
    if sum(map(_resident, family)) <= limit:
        return None
    # Slower to read, but counts a page that several processes share only once.
    used = sum(map(_proportional, family))
    return used if used > limit else None


def _resident(pid: int) -> int:
    try:
        with open(f"/proc/{pid}/statm", "rb") as stream:
            return int(stream.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    except (OSError, IndexError):
        return 0


def _proportional(pid: int) -> int:
    try:
        with open(f"/proc/{pid}/smaps_rollup", "rb") as stream:
            return int(stream.read().partition(b"\nPss:")[2].split()[0]) * 1024
    except (OSError, IndexError):
        return _resident(pid)
