"""This process's place in a parallel launch, and its claim on the output folder."""

import os

from hotforge.core.errors import UsageError

SPOOL = ".spool"
_VARIABLES = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)


def rank_and_size() -> tuple[int, int]:
    """The rank, and how many there are."""
    for names in _VARIABLES:
        rank, size = (os.environ.get(name, "") for name in names)
        if rank.isdecimal() and size.isdecimal():
            return int(rank), int(size)
    return 0, 1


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
    """This rank's folder. The other ranks of the launch may have made theirs."""
    if os.path.lexists(out) and (not os.path.isdir(out) or {*os.listdir(out)} - {SPOOL}):
        raise _already_exists(out)
    folder, prefix = f"{out}/{SPOOL}/{rank}", f"owner-{os.uname().nodename}-"
    try:
        os.makedirs(folder)
    except FileExistsError:
        # Ranks cannot tell each other's new folders from old ones, so they leave all alone.
        if size > 1 or len(os.listdir(f"{out}/{SPOOL}")) > 1 or not _take_over(folder, prefix):
            cause = f"{out}/{SPOOL} belongs to a run that is going on, or was killed"
            raise UsageError(cause, "give another --out, or remove that folder") from None
    os.close(os.open(f"{folder}/{prefix}{os.getpid()}", os.O_CREAT, 0o600))
    return folder


def _take_over(folder: str, prefix: str) -> bool:
    """A dead process's events cannot be read, since the regions' names were in its memory."""
    names = os.listdir(folder)
    owner = next((name for name in names if name.startswith(prefix)), None)
    if not owner or os.path.exists(f"/proc/{owner.removeprefix(prefix)}"):
        return False
    try:
        os.unlink(f"{folder}/{owner}")  # Of two that try, one succeeds.
    except FileNotFoundError:
        return False
    for name in {*names} - {owner}:
        os.unlink(f"{folder}/{name}")
    return True
