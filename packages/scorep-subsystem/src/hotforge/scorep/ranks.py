"""This process's place in a parallel launch."""

from __future__ import annotations

import os

UNKNOWN = 0
"""The size of a launch whose launcher gives each process its rank and nothing else."""


class Launch:
    def __init__(self, rank: int, size: int, *, may_use_mpi: bool = True) -> None:
        self.rank = rank
        self.size = size
        self.may_use_mpi = may_use_mpi


def _number(name: str) -> int | None:
    value = os.environ.get(name, "")
    return int(value) if value.isdecimal() else None


def _named(rank_name: str, size_name: str, *, may_use_mpi: bool = True) -> Launch | None:
    rank, size = _number(rank_name), _number(size_name)
    if rank is None or size is None or rank >= size:
        return None
    return Launch(rank, size, may_use_mpi=may_use_mpi)


def _without_size(rank_name: str) -> Launch | None:
    rank = _number(rank_name)
    if rank is None:
        return None
    return _named(rank_name, "PMI_SIZE") or _named(rank_name, "WORLD_SIZE") or Launch(rank, UNKNOWN)


def launch() -> Launch:
    """The innermost launcher counts: srun may start mpiexec, and either may start torchrun."""
    by_torch = _named("RANK", "WORLD_SIZE", may_use_mpi=False)
    is_pmix_slurms = os.environ.get("PMIX_NAMESPACE", "").startswith("slurm.pmix.")
    return (
        (by_torch if "TORCHELASTIC_RUN_ID" in os.environ else None)
        or _named("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")
        or _named("PMI_RANK", "PMI_SIZE")
        or _without_size("PALS_RANKID")
        or (None if is_pmix_slurms else _without_size("PMIX_RANK"))
        or _named("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")
        or by_torch
        or Launch(0, 1)
    )
