"""Tells whether other programs competed with a measurement for the processors."""

import os
from pathlib import Path
from typing import NamedTuple

_MIN_SECONDS = 0.5
"""The kernel counts in hundredths of a second, which tell nothing about a shorter time."""


class Load(NamedTuple):
    """Seconds so far, on the processors that this process may use."""

    elapsed: float
    idle: float
    busy: float
    own: float


def now() -> Load:
    names = {f"cpu{number}" for number in os.sched_getaffinity(0)}
    rows = [line.split() for line in Path("/proc/stat").read_text().splitlines()]
    # The columns are user, nice, system, idle, iowait, irq, softirq and steal.
    ticks = [sum(int(row[column]) for row in rows if row[0] in names) for column in range(1, 9)]
    idle, total = (each / os.sysconf("SC_CLK_TCK") for each in (ticks[3] + ticks[4], sum(ticks)))
    times = os.times()
    return Load(times.elapsed, idle, total - idle, sum(times[:4]))


def was_busy(before: Load, after: Load) -> bool:
    """Whether hardly any processor was free, while others had half of one or more."""
    elapsed, idle, busy, own = (end - start for start, end in zip(before, after, strict=True))
    return elapsed > _MIN_SECONDS and idle < 0.02 * elapsed and busy - own > 0.5 * elapsed
