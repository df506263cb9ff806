"""The state of a search: which recipes were tried, which is best, and what to try next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from hotforge.core import HotforgeError, UsageError
from hotforge.pgo.benchmark.comparison import Comparison
from hotforge.pgo.pipeline.checks.base import Finding, ProjectError
from hotforge.pgo.pipeline.checks.memory import TooMuchMemoryError
from hotforge.pgo.pipeline.result import Candidate
from hotforge.pgo.pipeline.space import HUGE_PAGES, Point, Space
from hotforge.pgo.pipeline.stages import Build
from hotforge.pgo.toolchains.recipe import Recipe
from hotforge.pgo.workloads.time_profile import TimeProfile
from hotforge.pgo.workloads.training import ProfileError

MIN_REMEDY_GAIN = 1.01
"""A remedy has a price, so it must gain this much."""
RACE_SHARE = 0.6
"""A race's time, over that of the builds before it."""
_MIN_RACE_SHARE = 0.05
"""A race's least time, over the search's. Builds that were quick are no easier to rank."""


@dataclass
class Trial:
    """One recipe, and what has become of it."""

    point: Point
    recipe: Recipe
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
    digest: str = ""
    """Of its binaries."""
    same_as: Point | None = None
    """An earlier trial with the same binaries. This one is then neither checked nor raced."""
    time_profile: TimeProfile | None = None
    comparison: Comparison | None = None
    """With the plain build. A trial is measured once, so that a loss is not retried for luck."""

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

    without_remedies: Trial | None = None
    """The leader to which the remedies were added, once they have been proposed."""
    has_combined_remedies: bool = False
    has_made_second_attempt: bool = False
    notes: list[str] = field(default_factory=list)

    def add(self, trials: Sequence[Trial]) -> None:
        for trial in trials:
            same = (each for each in self.trials if trial.digest and each.digest == trial.digest)
            trial.same_as = next((each.point for each in same), None)
            self.trials.append(trial)

    def first_wave(self) -> list[Point]:
        points = self.space.defaults()
        return points + self.space.first_changes() if self.seconds else points

    def race_seconds(self, building: float) -> float:
        """The time for the race that follows so many seconds of builds."""
        wanted = max(RACE_SHARE * building, _MIN_RACE_SHARE * self.seconds)
        return max(min(wanted, self.seconds - self.spent - building), 1e-3)

    def next_wave(self, seconds_per_trial: float) -> list[Point]:
        """The points to build next. There are none when the search is over."""
        tried = [trial.point for trial in self.trials]
        if not self.best:
            last = [each for each in self.trials if each.point.toolchain == self.space.baseline]
            if last and isinstance(last[-1].error, ProjectError | ProfileError | UsageError):
                return []
            untried = [*self.space.defaults(), *self.space.fallbacks()]
            return [point for point in untried if point not in tried][:1]
        if not self.has_combined_remedies:
            self.has_combined_remedies = True
            if combined := [point for point in self._combined_remedies() if point not in tried]:
                return combined
        if self.spent >= self.seconds:
            return []
        affordable = int((self.seconds - self.spent) / max(seconds_per_trial, 1e-3))
        proposals = self.space.proposals(self.best.point, self._speeds_with_remedies())
        return proposals[: min(affordable, self.wave_size)]

    def second_attempt(self) -> list[Point]:
        """Other code from the leader's profile, for when the leader has proved slower than plain.

        The last knobs are the ones that take back what a profile does. A search tries them anyway.
        """
        assert self.best
        if self.seconds or self.has_made_second_attempt:
            return []
        self.has_made_second_attempt = True
        return self.space.with_other_code(self.best.point)[-self.wave_size :]

    def _combined_remedies(self) -> list[Point]:
        """All remedies that won alone, and allocators that were too large without huge pages."""
        base, changes, points = self.without_remedies, dict[str, str](), []
        if not base:
            return []
        others = [each for each in self.trials if self._remedies_of(each.point)]
        for trial in sorted(others, key=lambda each: each.speedup or 0):
            if not trial.error and (trial.speedup or 0) >= MIN_REMEDY_GAIN * (base.speedup or 1):
                changes |= self._remedies_of(trial.point)
        combined = self.space.with_options(base.point, changes)
        for trial in others:
            is_too_large = isinstance(trial.error, TooMuchMemoryError)
            if is_too_large and "off" in self.space.remedies[HUGE_PAGES][1:]:
                smaller = {**self._remedies_of(trial.point), HUGE_PAGES: "off"}
                points.append(self.space.with_options(combined, smaller))
        return [combined, *points]

    def _remedies_of(self, point: Point) -> dict[str, str]:
        return {knob: each for knob, each in point.options.items() if knob in self.space.remedies}

    def _speeds_with_remedies(self) -> list[tuple[Point, float | None]]:
        """Each point with the leader's remedies and its likely speed then, or None if it is out."""
        assert self.best
        remedies, base = self._remedies_of(self.best.point), self.without_remedies
        point = base and self.space.with_options(base.point, remedies)
        with_them = next((each.speedup for each in self.trials if each.point == point), None)
        gain = with_them / base.speedup if with_them and base and base.speedup else 1
        found: list[tuple[Point, float | None]] = []
        for trial in self.trials:
            speed = None if trial.error else trial.speedup
            if self._remedies_of(trial.point) == remedies:
                found.append((trial.point, speed))
            elif trial is not base and not self._remedies_of(trial.point):
                found.append(
                    (self.space.with_options(trial.point, remedies), speed and speed * gain)
                )
        return found

    def gains(self) -> dict[str, float]:
        """The leader's speed as a product of factors, from the candidates that differ by one."""
        assert self.best
        best, options = self.best.point, self.best.point.options
        steps = [("the profile", Point(self.space.baseline))]
        if best.toolchain != self.space.baseline:
            steps.append((f"{best.toolchain.compiler} and its LTO", Point(best.toolchain)))
        ordered = sorted(options, key=lambda knob: knob not in self.space.remedies)
        for number, knob in enumerate(ordered, 1):
            part = {each: options[each] for each in ordered[:number]}
            steps.append((f"{knob}: {options[knob]}", Point(best.toolchain, part)))
        found, reached, names = {}, 1.0, []
        for name, point in steps:
            names.append(name)
            speeds = (t.speedup for t in self.trials if t.point == point and not t.error)
            if speed := next(speeds, None):
                found[", ".join(names)], reached, names = speed / reached, speed, []
        return found

    def failure(self) -> HotforgeError:
        """The error of the first recipe, which is the plain build's own compiler's."""
        first, *others = (each for each in self.trials if each.error)
        assert first.error
        lines = [f"{each.point} is out too: {summary(each.error)}" for each in others if each.error]
        return type(first.error)("\n".join([first.error.cause, *lines]), first.error.fix)

    def candidates(self) -> Sequence[Candidate]:
        return [
            Candidate(
                name=f"{trial.point} (the same binaries as {trial.same_as})"
                if trial.same_as
                else str(trial.point),
                recipe=str(trial.recipe),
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
