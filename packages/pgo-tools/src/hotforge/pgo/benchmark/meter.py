"""Measures single runs of shell commands."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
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
    guards: tuple[str, ...] = ()
    """Further metrics, which must not get worse."""
    min_speedup: float | None = None

    def __post_init__(self) -> None:
        for metric in (self.metric, *self.guards):
            try:
                is_known = metric in metrics.METRICS or metrics.Named.parse(metric)
            except ValueError as problem:
                raise UsageError(f"--metric {metric!r}: {problem}", "correct it") from None
            if not is_known:
                fix = f"{suggest(metric, metrics.METRICS)}, or NAME:higher or NAME:lower"
                raise UsageError(f"unknown metric {metric!r}", fix)
        if self.higher_is_better and "stdout" not in (self.metric, *self.guards):
            raise UsageError("a higher time is never better", "add --metric stdout")
        for name, seconds in (("budget", self.budget), ("timeout", self.timeout)):
            if seconds is not None and not 0 < seconds < math.inf:
                raise UsageError(f"--{name} cannot be {seconds}", "give a time above 0, as in 90s")
        if self.min_speedup is not None and not 0 < self.min_speedup < math.inf:
            cause = f"--min-speedup cannot be {self.min_speedup}"
            raise UsageError(cause, "give a ratio above 0, such as 1.1")

    def masked(self, output: str, *, is_measured: bool) -> str:
        """What a command printed, with a mark in place of each value of a metric.

        The last number is one only if the command is measured. A named value is one anywhere.
        """
        every = (self.metric, *self.guards)
        if named := [*filter(None, map(metrics.Named.parse, every))]:
            output = metrics.without_values(output, named)
        return metrics.without_last_number(output) if is_measured and "stdout" in every else output

    @property
    def has_named_metric(self) -> bool:
        return not {self.metric, *self.guards} <= {*metrics.METRICS}

    @property
    def reads_output(self) -> bool:
        return not {self.metric, *self.guards} <= {"wall", "cpu"}


class Gauge:
    """Reads one metric. It gives all its values in one unit, which is that of the first."""

    def __init__(self, metric: str, higher_is_better: bool) -> None:
        self.named = metrics.Named.parse(metric)
        self.name = self.named.name if self.named else metric
        self.is_time = metric in ("wall", "cpu")
        self.higher_is_better = higher_is_better and not self.is_time
        if self.named:
            self.higher_is_better = self.named.higher_is_better
        self.unit = "s" if self.is_time else None
        self.lines: dict[str, str] = {}
        """For a metric on stdout, the first line that was read from each side."""

    def read(self, side: str, finished: process.Finished) -> float:
        if self.is_time:
            return max(finished.wall if self.name == "wall" else finished.cpu, 1e-9)
        try:
            reading = (self.named.read if self.named else metrics.last_number)(finished.stdout)
            self.unit = reading.unit if self.unit is None else self.unit
            value = reading.in_unit(self.unit)
        except ValueError as problem:
            example = f"{self.name}=0.25" if self.named else "0.25"
            raise HotforgeError(
                f"{problem}:\n  {process.pasteable(finished.argv)}",
                f"make it end by printing a plain positive number such as {example} on stdout, "
                "or use --metric wall or cpu",
            ) from None
        self.lines.setdefault(side, without_credentials(reading.line))
        return value


class Meter:
    """Runs commands, and reads each of a method's metrics. The first decides."""

    def __init__(self, method: Method) -> None:
        self.method = method
        self.gauges = [Gauge(m, method.higher_is_better) for m in (method.metric, *method.guards)]

    def measure(
        self,
        side: str,
        commands: Sequence[str],
        cwd: Path | None,
        env: Mapping[str, str] | None,
        timeout: float | None = None,
        server_clock: Callable[[], float] | None = None,
        launcher: Sequence[str] = (),
    ) -> list[float]:
        """Run the commands once, each in a fresh process, and add up what they measured.

        After each metric's sum comes the first metric of each command, if there are several.
        With a `server_clock`, the processor time is the server's while they run, and not theirs.
        """
        readings = []
        for command in commands:
            before = server_clock() if server_clock else 0
            finished = process.run(
                process.shell(command),
                cwd=cwd,
                env=env,
                timeout=timeout or self.method.timeout,
                kept_bytes=_KEPT_BYTES,
                launcher=launcher,
            )
            if server_clock:
                finished = replace(finished, cpu=server_clock() - before)
            readings.append(self.read(side, finished.check(side, fix_for(finished))))
        sums = [sum(values) for values in zip(*readings, strict=True)]
        return sums + [each[0] for each in readings if len(readings) > 1]

    def read(self, side: str, finished: process.Finished) -> list[float]:
        """What one finished command measured."""
        return [gauge.read(side, finished) for gauge in self.gauges]


def fix_for(finished: process.Finished) -> str:
    """What to do about a failure of one of the user's commands."""
    if finished.timed_out:
        return "raise --timeout, or shorten the command"
    return "make it succeed, also when it is run again"
