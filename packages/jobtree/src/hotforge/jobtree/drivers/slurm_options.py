"""What a user has told Slurm's commands, by sbatch's arguments and by variables."""

import math
import os
from collections.abc import Mapping, Sequence

# These filter or reformat what the commands show, or make sbatch wait or submit an array.
_IGNORED_VARIABLES = ("SQUEUE_", "SCANCEL_", "SINFO_", "SBATCH_WAIT=", "SBATCH_ARRAY_INX=")
_SHORT = {"partition": "-p"}
_MEMORY_VARIABLES = ("SBATCH_MEM_PER_CPU", "SBATCH_MEM_PER_GPU", "SBATCH_MEM_PER_NODE")


def environment(*, sets_memory: bool = False) -> dict[str, str]:
    """Return this process's environment, without what would hide a job or contradict a request."""
    return {
        name: value
        for name, value in os.environ.items()
        if not f"{name}=".startswith(_IGNORED_VARIABLES)
        and not (sets_memory and name in _MEMORY_VARIABLES)
    }


def split(options: Sequence[str], name: str) -> tuple[str | None, list[str]]:
    """Return the last value of one of sbatch's options, and the other arguments."""
    value, others, words = None, [], iter(options)
    short = _SHORT.get(name)
    for word in words:
        if word in (f"--{name}", short):
            value = next(words, None)
        elif word.startswith(f"--{name}="):
            value = word.partition("=")[2]
        elif short and word.startswith(short):
            value = word.removeprefix(short)
        else:
            others.append(word)
    return value, others


def chosen(options: Sequence[str], name: str, environ: Mapping[str, str]) -> str | None:
    """Return the value that sbatch would use: the option's, else its variable's."""
    return split(options, name)[0] or environ.get(f"SBATCH_{name.upper().replace('-', '_')}")


def with_memory(options: Sequence[str], size: float, cpus: int) -> list[str]:
    """Replace the user's request for memory by one for `size` bytes.

    Slurm refuses two kinds of request at once, and some clusters refuse `--mem`, so a user who asks
    by the CPU keeps that form.
    """
    per_cpu = chosen(options, "mem-per-cpu", os.environ)
    for name in ("mem", "mem-per-cpu", "mem-per-gpu"):
        options = split(options, name)[1]
    if per_cpu:
        return [*options, f"--mem-per-cpu={max(int(size / cpus / 2**20), 1)}M"]
    return [*options, f"--mem={math.ceil(size / 2**20)}M"]
