"""Measures single runs of shell commands."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hotforge.core import HotforgeError, UsageError, process
from hotforge.core.credentials import without_credentials
from hotforge.core.errors import suggest
from hotforge.pgo.benchmark import metrics

_KEPT_BYTES = 1 << 20


@dataclass(frozen=True, kw_only=True)
class Method:
    """What to measure, and for how long."""

    metric: str
    higher_is_better: bool
    budget: float | None
    """Seconds for a comparison. None is the default, which always allows a verdict."""
    timeout: float
    require_min_pairs: bool = False
    """Run as many pairs as a verdict needs, even past the budget."""

    def __post_init__(self) -> None:
        if self.metric not in metrics.METRICS:
            fix = suggest(self.metric, metrics.METRICS)
            raise UsageError(f"unknown metric {self.metric!r}", fix)
        if self.higher_is_better and self.metric != "stdout":
            raise UsageError("a higher time is never better", "add --metric stdout")
        for name, seconds in (("budget", self.budget), ("timeout", self.timeout)):
            if seconds is not None and not 0 < seconds < math.inf:
                raise UsageError(f"--{name} cannot be {seconds}", "give a time above 0, as in 90s")


class Meter:
    """Gives all its measurements in one unit, which is that of the first."""

    def __init__(self, method: Method) -> None:
        self.method = method
        self.unit: str | None = None if method.metric == "stdout" else "s"
        self.lines: dict[str, str] = {}
        """For a metric on stdout, the first line that was read from each side."""

    def measure(
        self,
        side: str,
        commands: Sequence[str],
        cwd: Path | None,
        env: Mapping[str, str] | None,
        timeout: float | None = None,
    ) -> float:
        """Run the commands once, each in a fresh process, and add up what they measured."""
        total = 0.0
        for command in commands:
            finished = process.run(
                process.shell(command),
                cwd=cwd,
                env=env,
                timeout=timeout or self.method.timeout,
                kept_bytes=_KEPT_BYTES,
            )
            total += self.read(side, finished.check(side, fix_for(finished)))
        return total

    def read(self, side: str, finished: process.Finished) -> float:
        """What one finished command measured."""
        if self.method.metric != "stdout":
            return max(finished.wall if self.method.metric == "wall" else finished.cpu, 1e-9)
        try:
            reading = metrics.last_number(finished.stdout)
            self.unit = reading.unit if self.unit is None else self.unit
            value = reading.in_unit(self.unit)
        except ValueError as problem:
            raise HotforgeError(
                f"{problem}:\n  {process.pasteable(finished.argv)}",
                "make it end by printing a plain positive number such as 0.25 on stdout, "
                "or use --metric wall or cpu",
            ) from None
        self.lines.setdefault(side, without_credentials(reading.line))
        return value


def fix_for(finished: process.Finished) -> str:
    """What to do about a failure of one of the user's commands."""
    if finished.timed_out:
        return "raise --timeout, or shorten the command"
    return "make it succeed, also when it is run again"
