"""What has been tried so far, and which candidate leads. Nothing is built or run here."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from hotforge.core import HotforgeError
from hotforge.pgo.benchmark.comparison import Comparison
from hotforge.pgo.checks.base import Finding
from hotforge.pgo.pipeline.stages import Build
from hotforge.pgo.reports.result import Candidate
from hotforge.pgo.toolchains.recipe import Recipe


@dataclass(frozen=True, kw_only=True)
class Runner:
    """A candidate that has passed the checks."""

    recipe: Recipe
    build: Build
    findings: Mapping[str, Finding]
    peak_memory: int | None
    speed: float | None = None
    """In the races so far, over that of the first race's winner."""
    runs: int = 0
    is_confirmed: bool = False
    comparison: Comparison | None = None
    """With the plain build. It is made once, so that a loss is not retried for luck."""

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

    recipe: Recipe
    build: Build | None
    reason: HotforgeError | Recipe
    successor: Recipe | None = None
    """The same recipe, with what is to blame stepped down."""

    speed = None


Trial = Runner | Out


@dataclass(frozen=True)
class Standings:
    trials: tuple[Trial, ...] = ()
    leading: Recipe | None = None
    """The recipe that won the last race."""
    seconds: float = 0
    """The time spent on all trials. That between a kill and the next run does not count."""

    @property
    def leader(self) -> Runner | None:
        """The winner of the last race or, if that is out, the fastest of the others."""
        runners = (each for each in self.trials if isinstance(each, Runner))
        return max(runners, key=lambda r: (r.recipe == self.leading, r.speed or 0), default=None)

    @property
    def shown(self) -> list[Trial]:
        """A trial that only led to a step down is part of its successor's."""
        return [each for each in self.trials if not (isinstance(each, Out) and each.successor)]

    @property
    def successors(self) -> list[Recipe]:
        return [each.successor for each in self.trials if isinstance(each, Out) and each.successor]

    @property
    def errors(self) -> list[tuple[Recipe, HotforgeError]]:
        out = (each for each in self.shown if isinstance(each, Out))
        return [
            (each.recipe, each.reason) for each in out if isinstance(each.reason, HotforgeError)
        ]

    def untried(self, recipes: Sequence[Recipe]) -> list[Recipe]:
        found = [each.recipe for each in self.trials]
        for recipe in recipes:
            found += [recipe] if recipe not in found else []
        return found[len(self.trials) :]

    def updated(self, *trials: Trial) -> "Standings":
        """Each trial replaces the one of its recipe, or else is added."""
        result = list(self.trials)
        for trial in trials:
            place = next(
                (n for n, each in enumerate(result) if each.recipe == trial.recipe), len(result)
            )
            result[place : place + 1] = [trial]
        return replace(self, trials=tuple(result))

    def rescaled(self, factor: float | None) -> "Standings":
        """With all speeds multiplied by a factor. Without one, they are unknown."""
        timed = (each for each in self.trials if isinstance(each, Runner) and each.speed)
        return self.updated(*(replace(r, speed=factor and factor * (r.speed or 1)) for r in timed))

    def over_plain(self) -> "Standings":
        """With speeds over the plain build's, which only the leader's comparison has timed."""
        if (leader := self.leader) and leader.comparison and leader.speed:
            return self.rescaled(leader.comparison.speedup / leader.speed)
        return replace(self, leading=leader.recipe if leader else None).rescaled(None)

    def speed_of(self, recipe: Recipe) -> float | None:
        same = (each for each in self.shown if each.recipe.as_proposed == recipe.as_proposed)
        return next((each.speed for each in same), None)

    def remedy_gains(self) -> dict[str, float]:
        """What each of the leader's remedies added when it was first raced, by its option."""
        found: dict[str, float] = {}
        for name, option in self.leader.recipe.remedies.items() if self.leader else ():
            for trial in self.trials:
                others = {key: each for key, each in trial.recipe.remedies.items() if key != name}
                before = self.speed_of(replace(trial.recipe, remedies=others))
                if trial.recipe.remedies.get(name) == option and trial.speed and before:
                    found.setdefault(option, trial.speed / before)
        return found

    def gains(self, baseline: Recipe) -> dict[str, float]:
        """The leader's speed as a product of factors: the profile, the compiler, and so on."""
        if not (winner := self.leader) or not winner.speed:
            return {}
        recipe, found = winner.recipe, {}
        names, reached = ["the profile"], self.speed_of(baseline)
        if reached:
            found[names.pop()] = reached
        if recipe.toolchain != baseline.toolchain:
            names.append(str(recipe.toolchain.compiler))
        names += [
            f"{knob}: {option}" for knob, option in recipe.options.items() if knob != "stack frames"
        ]
        remedies = self.remedy_gains()
        if names:
            found[", ".join(names)] = winner.speed / math.prod([reached or 1, *remedies.values()])
        return found | remedies

    def failure(self) -> HotforgeError:
        """The error of the first recipe, which is that of the plain build's own compiler."""
        (_, first), *others = self.errors
        lines = [f"{recipe.name} is out too: {summary(error)}" for recipe, error in others]
        return type(first)("\n".join([first.cause, *lines]), first.fix)

    def candidates(self) -> list[Candidate]:
        found = []
        for trial in self.shown:
            reason = trial.reason if isinstance(trial, Out) else None
            error = reason if isinstance(reason, HotforgeError) else None
            same = f" (the same binaries as {reason.name})" if isinstance(reason, Recipe) else ""
            found.append(
                Candidate(
                    name=f"{trial.recipe.name}{same}",
                    recipe=str(trial.recipe),
                    status="chosen" if trial is self.leader else "failed" if error else "beaten",
                    speedup=trial.speed,
                    runs=trial.runs if isinstance(trial, Runner) else 0,
                    size=trial.build.artifact.native_size() if trial.build else None,
                    build_seconds=trial.build.built.seconds if trial.build else None,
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
