"""A run's claim on its output folder. No earlier result is ever overwritten."""

import os

from hotforge.core.errors import UsageError
from hotforge.scorep import messages, spool

TERMINATED = ".terminated"
"""Marks a result that SIGTERM ended. A job that is queued again may reuse its folder."""

OF_RANK = "rank-"
"""Starts the name of the folder of a rank that Score-P measures without MPI."""

_SET_ASIDE = "interrupted-"


def _already_exists(out: str) -> UsageError:
    return UsageError(f"{out} exists already, and was left alone", "give a new or empty --out")


def claim_for_scorep(out: str) -> None:
    """Score-P makes the folder itself, and would move one that is in its way."""
    os.makedirs(os.path.dirname(out), exist_ok=True)
    try:
        os.rmdir(out)
    except FileNotFoundError:
        pass
    except OSError:
        raise _already_exists(out) from None


def claim_for_spool(out: str, rank: int, size: int) -> str:
    """Make and return this rank's folder. The other ranks of the launch may have made theirs."""
    if os.path.lexists(out) and not os.path.isdir(out):
        raise _already_exists(out)
    # Ranks cannot tell each other's new folders from old ones, so they leave all alone.
    if size == 1 and _take_over(out):
        _set_aside(out)
    if set(_contents(out)) - {spool.FOLDER}:
        raise _already_exists(out)
    folder = f"{out}/{spool.FOLDER}/{rank}"
    try:
        os.makedirs(folder)
    except FileExistsError:
        cause = f"{out}/{spool.FOLDER} belongs to a run that is going on, or was killed"
        raise UsageError(cause, "give another --out, or remove that folder") from None
    os.close(os.open(f"{folder}/{_owner_prefix()}{os.getpid()}", os.O_CREAT, 0o600))
    return folder


def _owner_prefix() -> str:
    return f"owner-{os.uname().nodename}-"


def _listing(folder: str) -> list[str]:
    return os.listdir(folder) if os.path.isdir(folder) else []


def _contents(out: str) -> list[str]:
    return [name for name in _listing(out) if not name.startswith(_SET_ASIDE)]


def _take_over(out: str) -> bool:
    """Whether the folder holds an interrupted run of one rank. Of two that ask, one is told so."""
    marker = f"{out}/{TERMINATED}"
    for name in (spool.FOLDER, spool.MERGING):
        if _contents(out) == [name] and {*_listing(f"{out}/{name}")} - {"archive"} == {"0"}:
            for entry in _listing(f"{out}/{name}/0"):
                pid = entry.removeprefix(_owner_prefix())
                if pid != entry and not os.path.exists(f"/proc/{pid}"):
                    marker = f"{out}/{name}/0/{entry}"
    try:
        os.unlink(marker)
    except FileNotFoundError:
        return False
    return True


def _set_aside(out: str) -> None:
    own = (spool.FOLDER, "traces", "hotforge-")
    names = [name for name in _contents(out) if name.startswith(own)]
    number = 1
    while os.path.lexists(f"{out}/{_SET_ASIDE}{number}"):
        number += 1
    os.mkdir(target := f"{out}/{_SET_ASIDE}{number}")
    for name in names:
        os.rename(f"{out}/{name}", f"{target}/{name}")
    messages.say(f"hotforge: the result of an interrupted run is now in {target}")
