"""Locks between machines, for file systems whose own locks stop at one machine.

A lease is a file that only one process can create, and that its holder keeps touching. Another
process takes it over at once if the holder died on the same machine, and otherwise when it has seen
the file untouched for `SECONDS`.
"""

import os
import time

SECONDS = 45.0
SUFFIX = ".lease"


class Lease:
    def __init__(self, path: "str | os.PathLike[str]") -> None:
        import filelock

        self._lease = filelock.SoftFileLease(
            path, lease_duration=SECONDS, heartbeat_interval=SECONDS / 9, mode=0o600
        )

    def take(self) -> bool:
        """Return False, without waiting, if another process holds the lease."""
        try:
            self._lease.acquire(blocking=False)
        except TimeoutError:
            return False
        return True

    def release(self) -> None:
        self._lease.release()

    def is_lost(self) -> bool:
        """Return whether another process took it over while this one was stopped or cut off."""
        return self._lease.compromise is not None


def is_fresh(path: "str | os.PathLike[str]") -> bool:
    """Return whether a file was touched within a lease's time, by this machine's clock."""
    try:
        with open(path, "rb") as stream:  # Opening makes NFS ask the server.
            return time.time() - os.fstat(stream.fileno()).st_mtime < SECONDS
    except FileNotFoundError:
        return False
