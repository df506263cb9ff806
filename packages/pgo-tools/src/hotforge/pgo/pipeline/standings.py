"""What has been tried so far, and which candidate leads. Nothing is built or run here."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from hotforge.core import HotforgeError
from hotforge.pgo.benchmark.comparison import Comparison
from hotforge.pgo.checks.base import Finding
from hotforge.pgo.pipeline.space import Point
from hotforge.pgo.pipeline.stages import Build
from hotforge.pgo.reports.result import Candidate
from hotforge.pgo.toolchains.base import usual_level
from hotforge.pgo.toolchains.recipe import Recipe


@dataclass(frozen=True, kw_only=True)
class Runner:
    """A candidate that has passed the checks."""

    point: Point
    build: Build
    findings: Mapping[str, Finding]
    peak_memory: int | None
    speed: float | None = None
    """Over the plain build's, in the races so far."""
    runs: int = 0
    is_confirmed: bool = False
    comparison: Comparison | None = None
    """With the plain build. It is made once, so that a loss is not retried for luck."""
    measured_on: str | None = None
    """The date of the comparison, if an earlier run made it."""

    @property
    def has_evidence(self) -> bool:
        """Whether any check ran it in a way that a wrong result would have failed."""
        return any(each.is_evidence for each in self.findings.values())

    def with_runs(self, speed: float, runs: int) -> "Runner":
        """A candidate that races again is known by all its runs."""
        total = self.runs + runs
        mean = speed ** (runs / total) * (self.speed or 1) ** (self.runs / total)
        return replace(self, speed=mean, runs=total)


@dataclass(frozen=True, kw_only=True)
class Out:
    """A candidate that failed, or whose binaries are the same as an earlier one's."""

    point: Point
    build: Build | None
    reason: HotforgeError | Point

    speed = None


Trial = Runner | Out


@dataclass(frozen=True)
class Standings:
    trials: tuple[Trial, ...] = ()
    leading: Point | None = None
    """The point that won the last race."""
    seconds: float = 0
    """The time spent on all trials. That between a kill and the next run does not count."""

    @property
    def leader(self) -> Runner | None:
        """The winner of the last race or, if that is out, the fastest of the others."""
        runners = (each for each in self.trials if isinstance(each, Runner))
        return max(runners, key=lambda r: (r.point == self.leading, r.speed or 0), default=None)

    @property
    def errors(self) -> list[tuple[Point, HotforgeError]]:
        out = (each for each in self.trials if isinstance(each, Out))
        return [(each.point, each.reason) for each in out if isinstance(each.reason, HotforgeError)]

    def untried(self, points: Sequence[Point]) -> list[Point]:
        found = [each.point for each in self.trials]
        for point in points:
            found += [point] if point not in found else []
        return found[len(self.trials) :]

    def updated(self, *trials: Trial) -> "Standings":
        """Each trial replaces the one of its point, or else is added."""
        result = list(self.trials)
        for trial in trials:
            place = next(
                (n for n, each in enumerate(result) if each.point == trial.point), len(result)
            )
            result[place : place + 1] = [trial]
        return replace(self, trials=tuple(result))

    def speed_of(self, point: Point) -> float | None:
        return next((each.speed for each in self.trials if each.point == point), None)

    def remedy_gains(self) -> dict[str, float]:
        """What each of the leader's remedies added when it was first raced, by its option."""
        found: dict[str, float] = {}
        for name, option in self.leader.point.remedies.items() if self.leader else ():
            for trial in self.trials:
                others = {key: each for key, each in trial.point.remedies.items() if key != name}
                before = self.speed_of(replace(trial.point, remedies=others))
                if name in trial.point.remedies and trial.speed and before:
                    found.setdefault(option, trial.speed / before)
        return found

    def gains(self, winner: Runner, baseline: Point, plain_level: str) -> dict[str, float]:
        """The winner's speed as a product of factors: the profile, the compiler, and so on."""
        point, found = winner.point, {}
        if not winner.speed:
            return {}
        names, reached = ["the profile"], self.speed_of(baseline)
        if reached:
            found[names.pop()] = reached
        if point.toolchain != baseline.toolchain:
            lto = (
                " and its LTO" if winner.build.recipe.has_lto and "lto" not in point.options else ""
            )
            level = usual_level(winner.build.compiled.compilations)
            names += [f"the project's {level} for this compiler alone"] * (level != plain_level)
            names.append(f"{point.toolchain.compiler}{lto}")
        names += [
            f"{knob}: {option}" for knob, option in point.options.items() if knob != "stack frames"
        ]
        remedies = self.remedy_gains()
        if names:
            found[", ".join(names)] = winner.speed / math.prod([reached or 1, *remedies.values()])
        return found | remedies

    def failure(self) -> HotforgeError:
        """The error of the first recipe, which is that of the plain build's own compiler."""
        (_, first), *others = self.errors
        lines = [f"{point} is out too: {summary(error)}" for point, error in others]
        return type(first)("\n".join([first.cause, *lines]), first.fix)

    def candidates(self, recipe_of: Callable[[Point], Recipe]) -> list[Candidate]:
        found = []
        for trial in self.trials:
            reason = trial.reason if isinstance(trial, Out) else None
            error = reason if isinstance(reason, HotforgeError) else None
            same = f" (the same binaries as {reason})" if isinstance(reason, Point) else ""
            found.append(
                Candidate(
                    name=f"{trial.point}{same}",
                    recipe=str(recipe_of(trial.point)),
                    status="chosen" if trial is self.leader else "failed" if error else "beaten",
                    speedup=trial.speed,
                    runs=trial.runs if isinstance(trial, Runner) else 0,
                    size=trial.build.artifact.native_size() if trial.build else None,
                    build_seconds=trial.build.seconds if trial.build else None,
                    problem=error.cause if error else None,
                )
            )
        return found


def summary(error: HotforgeError) -> str:
    """An error in one line: its first, with the compiler's or the program's own words."""
    first, *rest = error.cause.splitlines()
    quoted = [line.strip(" |") for line in rest if "error" in line.lower()] or [
        line.strip(" |") for line in rest if line.startswith(("  | ", "  line", "  a line"))
    ]
    return f"{first.rstrip(':')}: {' / '.join(quoted[:2])}" if quoted else first.rstrip(":")
