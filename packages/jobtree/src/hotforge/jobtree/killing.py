"""Ends a run from outside."""

import os
import time
from typing import Any

from hotforge.core.errors import HotforgeError
from hotforge.jobtree import leftovers
from hotforge.jobtree.folder import Folder, describe

_TIMEOUT_SECONDS = 90


def kill(store: "str | os.PathLike[str]") -> dict[str, Any]:
    """Stop a run, and return when the leader and every job, on a cluster too, have ended."""
    folder = Folder(store)
    leader, deadline = folder.holder(), time.monotonic() + _TIMEOUT_SECONDS
    while holder := folder.holder():
        if time.monotonic() > deadline:
            raise HotforgeError(f"{describe(holder)} does not stop", "kill it, and try this again")
        folder.request_kill()
        time.sleep(0.05)
    with folder.leader_lock():
        batches = leftovers.end(folder.path)
    return {"store": folder.path, "leader": leader, "batches": len(batches)}
