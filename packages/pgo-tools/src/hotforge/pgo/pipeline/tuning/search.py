"""The state of a search: which recipes were tried, which is best, and what to try next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from hotforge.core import HotforgeError
from hotforge.pgo.pipeline.checks.base import Finding, ProjectError
from hotforge.pgo.pipeline.result import Candidate
from hotforge.pgo.pipeline.space import Point, Space
from hotforge.pgo.pipeline.stages import Build
from hotforge.pgo.workloads.training import ProfileError

RACE_SHARE = 0.6
"""A race's time, over that of the builds before it."""


@dataclass
class Trial:
    """One recipe, and what has become of it."""

    point: Point
    run: str
    """The run that built it. A later run must look at its inputs again."""
    seconds: float = 0
    """How long its job took."""
    build: Build | None = None
    error: HotforgeError | None = None
    findings: Mapping[str, Finding] | None = None
    """None until it has passed the checks."""
    size: int | None = None
    peak_memory: int | None = None
    speedup: float | None = None
    runs: int = 0

    def add_runs(self, speedup: float, runs: int) -> None:
        """One that races again is known by all its runs."""
        total = self.runs + runs
        self.speedup = speedup ** (runs / total) * (self.speedup or 1) ** (self.runs / total)
        self.runs = total


@dataclass
class Search:
    space: Space
    seconds: float
    """The time for the search. With 0, only the defaults are tried."""
    wave_size: int
    trials: list[Trial] = field(default_factory=list)
    best: Trial | None = None
    spent: float = 0
    """Seconds of work, so that the time between a kill and the next run does not count."""

    def first_wave(self) -> list[Point]:
        points = self.space.defaults()
        return points + self.space.first_changes() if self.seconds else points

    def next_wave(self, seconds_per_trial: float) -> list[Point]:
        """The points to build next. There are none when the search is over."""
        tried = [trial.point for trial in self.trials]
        if not self.best:
            last = [each for each in self.trials if each.point.toolchain == self.space.baseline]
            if last and isinstance(last[-1].error, ProjectError | ProfileError):
                return []
            untried = [*self.space.defaults(), *self.space.fallbacks()]
            return [point for point in untried if point not in tried][:1]
        if self.spent >= self.seconds:
            return []
        affordable = int((self.seconds - self.spent) / max(seconds_per_trial, 1e-3))
        speeds = [(each.point, None if each.error else each.speedup) for each in self.trials]
        return self.space.proposals(self.best.point, speeds)[: min(affordable, self.wave_size)]

    def failure(self) -> HotforgeError:
        """The error of the first recipe, which is the plain build's own compiler's."""
        first, *others = (each for each in self.trials if each.error)
        assert first.error
        lines = [f"{each.point} is out too: {summary(each.error)}" for each in others if each.error]
        return type(first.error)("\n".join([first.error.cause, *lines]), first.error.fix)

    def candidates(self) -> Sequence[Candidate]:
        return [
            Candidate(
                name=str(trial.point),
                recipe=str(self.space.recipe(trial.point)),
                status="chosen" if trial is self.best else "failed" if trial.error else "beaten",
                speedup=None if trial.error else trial.speedup,
                runs=trial.runs,
                size=trial.size,
                build_seconds=trial.build.seconds if trial.build else None,
                problem=trial.error.cause if trial.error else None,
            )
            for trial in self.trials
        ]


def summary(error: HotforgeError) -> str:
    """An error in one line: its first, with the compiler's or the program's own words."""
    first, *rest = error.cause.splitlines()
    quoted = [line.strip(" |") for line in rest if "error" in line.lower()] or [
        line.strip(" |") for line in rest if line.startswith(("  | ", "  line", "  a line"))
    ]
    return f"{first.rstrip(':')}: {' / '.join(quoted[:2])}" if quoted else first.rstrip(":")
