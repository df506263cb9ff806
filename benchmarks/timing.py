"""Times whole processes against each other."""

import os
import random
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple


class Cost(NamedTuple):
    wall: float
    cpu: float
    """Of the process and of the children that it waited for."""
    peak: float
    """Bytes."""


def once(argv: Sequence[str], env: Mapping[str, str] | None = None) -> Cost:
    started = time.perf_counter()
    child = subprocess.Popen(argv, env=os.environ | dict(env or {}), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, argv)
    wall = time.perf_counter() - started
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def medians(runs: Mapping[str, Callable[[], Cost]], rounds: int) -> dict[str, Cost]:
    """After one round of warm-up, in a new random order each round."""
    costs: dict[str, list[Cost]] = {label: [] for label in runs}
    for _ in range(rounds + 1):
        for label in random.sample(list(runs), len(runs)):
            costs[label].append(runs[label]())
    return {
        label: Cost(*map(statistics.median, zip(*each[1:], strict=True)))
        for label, each in costs.items()
    }
