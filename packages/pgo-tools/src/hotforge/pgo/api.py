"""The library call behind `pgo.build`."""

from collections.abc import Sequence

from hotforge.pgo import pipeline, plan
from hotforge.pgo.comparison import DEFAULT_TIMEOUT
from hotforge.pgo.plan import PathArgument
from hotforge.pgo.result import BuildResult


def build(
    source: PathArgument = ".",
    *,
    train: str | Sequence[str] = (),
    eval: str | None = None,
    check: str | None = None,
    requires: str | Sequence[str] = (),
    out: PathArgument = "dist",
    profile: PathArgument | None = None,
    python: PathArgument | None = None,
    compiler: str | None = None,
    lto: bool = False,
    cflags: str = "",
    metric: str = "wall",
    higher_is_better: bool = False,
    budget: float | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    fresh: bool = False,
) -> BuildResult:
    """Build a wheel with profile-guided optimisation, and compare it with a plain build.

    Each argument is the `pgo.build` flag of the same name. Settings files and HOTFORGE_PGO_*
    variables are not read. Raises `SlowerError` if the result is significantly slower, and
    another `hotforge.core.HotforgeError` if any stage fails.
    """
    return pipeline.execute(plan.make(plan.Request(**locals())))
