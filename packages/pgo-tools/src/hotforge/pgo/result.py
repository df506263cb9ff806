"""What `build` hands back."""

from dataclasses import dataclass
from pathlib import Path

from hotforge.core import HotforgeError
from hotforge.pgo.comparison import Comparison
from hotforge.pgo.stats import Verdict


@dataclass(frozen=True, kw_only=True)
class BuildResult:
    artifact: Path | None
    """The wheel. None only in a `SlowerError`."""
    profile: Path | None
    """The profile bundle. None only in a `SlowerError`."""
    report: Path
    compiler: str
    flags: tuple[str, ...]
    functions: int
    profiled_functions: int
    """Those that training ran and whose counts the compiler used."""
    comparison: Comparison | None
    """None for a rebuild from a bundle with nothing to compare on."""
    compared_on: str | None
    """ "eval" or "train"."""
    notes: tuple[str, ...]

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
            f"speed), so no wheel was written\nReport: {result.report}",
            "train on work that is more like --eval, or try another --compiler",
        )
        self.args = (result,)
        self.result = result
