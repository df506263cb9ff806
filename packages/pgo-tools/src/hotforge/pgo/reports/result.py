"""What `build` hands back."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from hotforge.core import HotforgeError
from hotforge.pgo.benchmark.comparison import Compared, Comparison, withheld
from hotforge.pgo.reports.hotspots import Hotspots

UNVERIFIED = "; behaviour unverified"
"""What the verdict's line ends with when no output and no test could show a wrong result."""


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A recipe that was tried."""

    name: str
    recipe: str
    status: Literal["chosen", "beaten", "failed"]
    speedup: float | None
    """Its speed over the plain build's, from the race and the chosen one's comparison."""
    runs: int
    size: int | None
    build_seconds: float | None
    problem: str | None


@dataclass(frozen=True, kw_only=True)
class Check:
    """One way in which the delivered build was compared with the plain one."""

    name: str
    status: Literal["passed", "unverified"]
    detail: str


@dataclass(frozen=True)
class Remedy:
    """A change beyond the compiler's flags, such as another allocator."""

    name: str
    price: str


@dataclass(frozen=True)
class Gain:
    """What one part of the recipe added."""

    name: str
    factor: float


@dataclass(frozen=True)
class HotSource:
    """A source that was chosen to be compiled again."""

    path: str
    form: str
    """One of "merged", "alone", "with less inlining" and "plain"."""
    reason: str
    """Why it has stepped down from "merged"."""


@dataclass(frozen=True)
class Untrained:
    """A function that `eval` runs and the training does not."""

    name: str
    share: float
    """Of the time of `eval` on the plain build."""


@dataclass(frozen=True, kw_only=True)
class BuildResult(Compared):
    artifact: Path | None
    """The wheel or the install tree. None only in a `SlowerError`."""
    profile: Path | None
    """The profile bundle. None only in a `SlowerError`."""
    report: Path
    """The full report, in HTML."""
    summary: Path
    """The short report, in Markdown."""
    system: str
    compiler: str
    flags: tuple[str, ...]
    recipe: str
    functions: int
    profiled_functions: int
    """The functions that training ran and whose counts the compiler used."""
    size: int
    """The bytes of all programs and libraries."""
    plain_size: int | None
    build_seconds: float
    plain_build_seconds: float | None
    comparison: Comparison | None
    """None for a cross build, and where there is no command to compare on."""
    compared_on: str | None
    """Which commands were timed: "eval", or "train" if the build was trained on them."""
    candidates: tuple[Candidate, ...]
    notes: tuple[str, ...]
    others: tuple["BuildResult", ...] = ()
    """The results for the other Pythons."""
    checks: tuple[Check, ...] = ()
    verified: bool = False
    """Whether some output or test shows that the build behaves like the plain one."""
    plain_compiler: str | None = None
    peak_memory: int | None = None
    """The resident bytes of the workload's largest process. None if there is no workload."""
    plain_peak_memory: int | None = None
    remedies: tuple[Remedy, ...] = ()
    gains: tuple[Gain, ...] = ()
    """The speed-up in the races, as a product of factors. It is empty if there was no race."""
    plain_hotspots: Hotspots | None = None
    hotspots: Hotspots | None = None
    stale_share: float | None = None
    """For a profile of other source, the share of its counts that no longer fit."""
    plain_artifact: Path | None = None
    """Where `keep_plain` put the plain build."""
    sources: tuple[HotSource, ...] = ()
    untrained: tuple[Untrained, ...] = ()
    """Where `eval` spends time that training never reached, the largest share first."""

    published: Comparison | None = None
    """Where the source is a requirement, the comparison with that release's published wheel."""

    @property
    def profiled_share(self) -> float:
        return self.profiled_functions / self.functions


class SlowerError(HotforgeError):
    """The optimised build was not delivered: it is slower than the plain one, or may be."""

    def __init__(self, result: BuildResult) -> None:
        assert result.comparison
        cause, fix = withheld(result.comparison)
        super().__init__(
            f"{cause} ({result.speedup:.3f} times its speed), so it was not delivered"
            f"\nReport: {result.report}",
            fix,
        )
        self.args = (result,)
        self.result = result


class ShortfallError(SlowerError):
    """The build was delivered, but is not shown to reach the speed-up that was asked for."""

    def __init__(self, result: BuildResult, cause: str) -> None:
        fix = "find what slowed it, train again, or raise --budget for a narrower interval"
        HotforgeError.__init__(self, f"{cause}\nReport: {result.report}", fix)
        self.args = (result, cause)
        self.result = result
