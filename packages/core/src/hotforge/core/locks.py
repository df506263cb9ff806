"""File locks that hold between threads, processes and machines, and end with their holder."""

import itertools
import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from hotforge.core import filesystems, leases, record_locks

_LOCK_POLL_SECONDS = 0.02
_LEASE_POLL_SECONDS = 0.2

_log = logging.getLogger(__name__)


@contextmanager
def exclusive(path: Path, waiting_for: str) -> Iterator[None]:
    """Hold a lock alone, saying what it waits for, if that is not empty, when it must wait."""
    with _on_this_machine(path, waiting_for, shared=False), ExitStack() as stack:
        if filesystems.holding(path).needs_leases:
            gate, sharers = _gate(path), dict[Path, leases.Lease]()
            stack.callback(gate.release)

            def take() -> bool:
                if not gate.take():
                    return False
                if _has_sharers(path, sharers):
                    gate.release()  # A sharer may be waiting for a process that is yet to share.
                    return False
                return True

            _wait(take, waiting_for, _LEASE_POLL_SECONDS)
        yield


@contextmanager
def first_free(path: Path) -> Iterator[int]:
    """Hold one of the numbered locks of this name, and yield its number. It waits for none."""
    path.parent.mkdir(parents=True, exist_ok=True)
    for number in itertools.count():
        with record_locks.opened(own := Path(f"{path}-{number}")) as descriptor:
            if record_locks.take(descriptor, own, shared=False):
                yield number
                return


@contextmanager
def shared(path: Path, waiting_for: str) -> Iterator[None]:
    """Hold a lock beside other sharers, keeping `exclusive` out."""
    with _on_this_machine(path, waiting_for, shared=True), ExitStack() as stack:
        if filesystems.holding(path).needs_leases:
            gate = _gate(path)
            own = leases.Lease(_sharers_folder(path) / f"{os.urandom(8).hex()}{leases.SUFFIX}")
            stack.callback(own.release)
            _wait(gate.take, waiting_for, _LEASE_POLL_SECONDS)
            try:
                _wait(own.take, waiting_for, _LEASE_POLL_SECONDS)
            finally:
                gate.release()
        yield


@contextmanager
def _on_this_machine(path: Path, waiting_for: str, *, shared: bool) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with record_locks.opened(path) as descriptor:
        _wait(
            lambda: record_locks.take(descriptor, path, shared=shared),
            waiting_for,
            _LOCK_POLL_SECONDS,
        )
        yield


def _gate(path: Path) -> leases.Lease:
    """The lease that `exclusive` keeps, and that `shared` holds only while it joins."""
    return leases.Lease(f"{path}{leases.SUFFIX}")


def _sharers_folder(path: Path) -> Path:
    return Path(f"{path}.sharers")


def _has_sharers(path: Path, watched: dict[Path, leases.Lease]) -> bool:
    """Remove the leases of dead sharers. `watched` remembers since when each is untouched."""
    found = False
    for each in _sharers_folder(path).glob(f"*{leases.SUFFIX}"):
        if each not in watched:
            watched[each] = leases.Lease(each)
        if watched[each].take():
            watched.pop(each).release()
        else:
            found = True
    return found


def _wait(take: Callable[[], bool], what: str, pause: float) -> None:
    if take():
        return
    if what:
        _log.info("waiting for %s", what)
    while not take():
        time.sleep(pause)
