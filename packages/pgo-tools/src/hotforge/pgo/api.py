"""The library call behind `pgo.build`."""

from collections.abc import Sequence

from hotforge.jobtree.engines import Engine
from hotforge.pgo import pipeline, plan
from hotforge.pgo.comparison import DEFAULT_TIMEOUT
from hotforge.pgo.request import PathArgument, Request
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
    system: str | None = None,
    build: str | None = None,
    option: str | Sequence[str] = (),
    python: PathArgument | Sequence[PathArgument] = (),
    compiler: str | None = None,
    lto: bool = False,
    cflags: str = "",
    bolt: bool = False,
    tune: bool = False,
    repair: bool = False,
    no_isolation: bool = False,
    metric: str = "wall",
    higher_is_better: bool = False,
    budget: float | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    fresh: bool = False,
    engine: Engine | None = None,
) -> BuildResult:
    """Build a project with profile-guided optimisation, and compare it with a plain build.

    Each argument is the `pgo.build` flag of the same name. Settings files and HOTFORGE_PGO_*
    variables are not read. Raises `SlowerError` if the result is significantly slower, and
    another `hotforge.core.HotforgeError` if any stage fails.
    """
    asked = {name: value for name, value in locals().items() if name != "engine"}
    return pipeline.execute(plan.make(Request(**asked)), engine)
