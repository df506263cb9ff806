"""Staged shutdown of a command and of everything that it started."""

import os
import signal
import time
from contextlib import suppress

from hotforge.core import marks

GRACE_SECONDS = 2.0


def family(leader: int | None, known: frozenset[int] = frozenset()) -> frozenset[int]:
    """The live processes in `leader`'s group or session, or among `known`, and their offspring."""
    children: dict[int, list[int]] = {}
    pending = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as stat:
                state, parent, group, session = stat.read().rpartition(b")")[2].split()[:4]
        except (OSError, ValueError):
            continue
        if state != b"Z":
            children.setdefault(int(parent), []).append(int(name))
            if leader in (int(group), int(session)) or int(name) in known:
                pending.append(int(name))
    found = set()
    while pending:
        found.add(pid := pending.pop())
        pending += children.pop(pid, [])
    return frozenset(found)


def group_exists(leader: int) -> bool:
    try:
        os.killpg(leader, 0)
    except OSError:
        return False
    return True


def _is_own_child(pid: int) -> bool:
    try:
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def stop(leader: int | None, grace: float = GRACE_SECONDS, mark: int | None = None) -> None:
    """SIGTERM to the family and the bearers of `mark`, and after `grace` seconds SIGKILL."""
    child = {leader} if leader and _is_own_child(leader) else set()
    alive = family(leader, marks.bearers(mark) | child)
    for number, patience in ((signal.SIGTERM, grace), (signal.SIGKILL, GRACE_SECONDS)):
        deadline = time.monotonic() + patience
        told: frozenset[int] = frozenset()
        while alive and time.monotonic() < deadline:
            for pid in alive - told:
                with suppress(OSError):
                    os.kill(pid, number)
            told |= alive
            time.sleep(0.005)
            alive = family(leader, alive | marks.bearers(mark))
