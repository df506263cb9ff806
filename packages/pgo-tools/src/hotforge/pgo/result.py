"""What `build` hands back."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from hotforge.core import HotforgeError
from hotforge.pgo.comparison import Comparison
from hotforge.pgo.stats import Verdict


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A recipe that the search tried."""

    name: str
    recipe: str
    status: Literal["chosen", "beaten", "failed"]
    speedup: float | None
    """Over the plain build, as the search saw it. That of the chosen one includes its luck."""
    runs: int
    size: int | None
    build_seconds: float | None
    problem: str | None


@dataclass(frozen=True, kw_only=True)
class BuildResult:
    artifact: Path | None
    """The wheel or the install tree. None only in a `SlowerError`."""
    profile: Path | None
    """The profile bundle. None only in a `SlowerError`."""
    report: Path
    """In HTML."""
    summary: Path
    """In Markdown."""
    system: str
    compiler: str
    flags: tuple[str, ...]
    recipe: str
    functions: int
    profiled_functions: int
    """Those that training ran and whose counts the compiler used."""
    size: int
    """The bytes of all programs and libraries."""
    plain_size: int | None
    build_seconds: float
    plain_build_seconds: float | None
    comparison: Comparison | None
    """None for a rebuild from a bundle with nothing to compare on."""
    compared_on: str | None
    """ "eval" or "train"."""
    candidates: tuple[Candidate, ...]
    notes: tuple[str, ...]
    others: tuple["BuildResult", ...] = ()
    """Those for the other Pythons."""

    @property
    def verdict(self) -> Verdict | None:
        return self.comparison.verdict if self.comparison else None

    @property
    def speedup(self) -> float | None:
        return self.comparison.speedup if self.comparison else None

    @property
    def interval(self) -> tuple[float, float] | None:
        return self.comparison.interval if self.comparison else None

    @property
    def profiled_share(self) -> float:
        return self.profiled_functions / self.functions


class SlowerError(HotforgeError):
    """The optimised build is significantly slower than the plain one, and was not delivered."""

    def __init__(self, result: BuildResult) -> None:
        super().__init__(
            f"the optimised build is slower than the plain one ({result.speedup:.3f} times its "
            f"speed), so it was not delivered\nReport: {result.report}",
            "train on work that is more like --eval, or try another --compiler",
        )
        self.args = (result,)
        self.result = result
