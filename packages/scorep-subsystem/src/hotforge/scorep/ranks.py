"""This process's place in a parallel launch, and its claim on the output folder."""

import os

from hotforge.core.errors import UsageError

SPOOL = ".spool"
_VARIABLES = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)


def place() -> tuple[int, int]:
    """The rank, and how many there are."""
    for names in _VARIABLES:
        rank, size = (os.environ.get(name, "") for name in names)
        if rank.isdecimal() and size.isdecimal():
            return int(rank), int(size)
    return 0, 1


def _taken(out: str) -> UsageError:
    return UsageError(f"{out} exists already, and was left alone", "give a new or empty --out")


def claim_for_scorep(out: str) -> None:
    """Score-P makes the folder itself, and would move one that is in its way."""
    os.makedirs(os.path.dirname(out), exist_ok=True)
    try:
        os.rmdir(out)
    except FileNotFoundError:
        pass
    except OSError:
        raise _taken(out) from None


def claim_for_spool(out: str, rank: int) -> str:
    """This rank's folder. The other ranks of the launch may have made theirs."""
    if os.path.lexists(out) and (not os.path.isdir(out) or {*os.listdir(out)} - {SPOOL}):
        raise _taken(out)
    try:
        os.makedirs(folder := f"{out}/{SPOOL}/{rank}")
    except FileExistsError:
        raise _taken(out) from None
    return folder
