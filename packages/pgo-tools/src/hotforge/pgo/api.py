"""The library calls behind `pgo.build`, `pgo.instrument` and `pgo.compare`."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from hotforge.core import UsageError
from hotforge.core.errors import require_linux
from hotforge.core.settings import convert, duration
from hotforge.jobtree.internal_api import Engine
from hotforge.pgo.benchmark import comparison
from hotforge.pgo.benchmark.comparison import Comparison
from hotforge.pgo.benchmark.meter import Meter
from hotforge.pgo.pipeline import instrumenting, project
from hotforge.pgo.pipeline.instrumenting import Instrumented
from hotforge.pgo.pipeline.plan import method_of
from hotforge.pgo.reports.result import BuildResult
from hotforge.pgo.settings import (
    DEFAULT_TIMEOUT,
    BuildSettings,
    DependencySettings,
    InstrumentSettings,
    MeasureSettings,
    dependencies,
)

PathArgument = str | os.PathLike[str]
DependencyArgument = PathArgument | Sequence[PathArgument | dict[str, object]]


def build(
    source: PathArgument = ".",
    *,
    train: str | Sequence[str] = (),
    eval: str | Sequence[str] | None = None,
    serve: str | None = None,
    ready: str | None = None,
    dependency: DependencyArgument = (),
    check: str | None = None,
    ignore_output: str | Sequence[str] = (),
    max_memory_ratio: float = 1.25,
    max_stack_ratio: float = 2.0,
    tests: bool = True,
    test_timeout: float | str = 120.0,
    requires: str | Sequence[str] = (),
    out: PathArgument = "dist",
    profile: PathArgument | None = None,
    counts: PathArgument | Sequence[PathArgument] = (),
    max_stale: float = 0.0,
    target: str | None = None,
    runner: str | None = None,
    keep_plain: bool = False,
    system: str | None = None,
    build: str | None = None,
    option: str | Sequence[str] = (),
    also_build: str | Sequence[str] = (),
    prefix: PathArgument | None = None,
    python: PathArgument | Sequence[PathArgument] = (),
    compiler: str | None = None,
    lto: bool | None = None,
    cflags: str = "",
    allocator: str = "auto",
    huge_pages: bool | None = None,
    cpu: str = "auto",
    link_libraries: bool | None = None,
    bolt: bool = False,
    tune: bool = False,
    repair: bool = False,
    no_isolation: bool = False,
    metric: str | Sequence[str] = (),
    higher_is_better: bool = False,
    budget: float | str | None = None,
    timeout: float | str = DEFAULT_TIMEOUT,
    min_speedup: float | None = None,
    fresh: bool = False,
    race: bool = False,
    engine: Engine | None = None,
) -> BuildResult:
    """Build a project with profile-guided optimisation, and check it against a plain build.

    Each argument is the `pgo.build` flag of the same name. Settings files and HOTFORGE_PGO_*
    variables are not read. Raises `SlowerError` if the result is slower, may be slower, or falls
    short of `min_speedup`, and another `hotforge.core.HotforgeError` if a stage fails or no
    candidate passes the checks.
    """
    settings = BuildSettings(
        source=os.fspath(source),
        train=_as_tuple(train),
        eval=_as_tuple(eval or None),
        serve=serve,
        ready=ready,
        dependency=_dependencies(dependency),
        check=check,
        ignore_output=_as_tuple(ignore_output),
        max_memory_ratio=max_memory_ratio,
        max_stack_ratio=max_stack_ratio,
        tests=tests,
        test_timeout=_time(test_timeout, "test-timeout"),
        requires=_as_tuple(requires),
        out=os.fspath(out),
        profile=os.fspath(profile) if profile else None,
        counts=_as_tuple(counts),
        max_stale=max_stale,
        target=target,
        runner=runner,
        keep_plain=keep_plain,
        system=system,
        build=build,
        option=_as_tuple(option),
        also_build=_as_tuple(also_build),
        prefix=os.fspath(prefix) if prefix else None,
        python=_as_tuple(python),
        compiler=compiler,
        lto=lto,
        cflags=cflags,
        allocator=allocator,
        huge_pages=huge_pages,
        cpu=cpu,
        link_libraries=link_libraries,
        bolt=bolt,
        tune=tune,
        repair=repair,
        no_isolation=no_isolation,
        metric=_as_tuple(metric),
        min_speedup=min_speedup,
        higher_is_better=higher_is_better,
        budget=None if budget is None else _time(budget, "budget"),
        timeout=_time(timeout, "timeout"),
        fresh=fresh,
        race=race,
    )
    return project.build(settings, engine)


def instrument(
    source: PathArgument = ".",
    *,
    out: PathArgument = "instrumented",
    dependency: DependencyArgument = (),
    system: str | None = None,
    build: str | None = None,
    option: str | Sequence[str] = (),
    also_build: str | Sequence[str] = (),
    prefix: PathArgument | None = None,
    python: PathArgument | Sequence[PathArgument] = (),
    compiler: str | None = None,
    no_isolation: bool = False,
    lto: bool | None = None,
    cflags: str = "",
    cpu: str = "auto",
    repair: bool = False,
    target: str | None = None,
    atomic: bool = False,
) -> Instrumented:
    """Make a build that saves counts for `build(counts=...)` to the folder in $HOTFORGE_COUNTS.

    Each argument is the `pgo.instrument` flag of the same name.
    """
    settings = InstrumentSettings(
        source=os.fspath(source),
        out=os.fspath(out),
        dependency=_dependencies(dependency),
        system=system,
        build=build,
        option=_as_tuple(option),
        also_build=_as_tuple(also_build),
        prefix=os.fspath(prefix) if prefix else None,
        python=_as_tuple(python),
        compiler=compiler,
        no_isolation=no_isolation,
        lto=lto,
        cflags=cflags,
        cpu=cpu,
        repair=repair,
        target=target,
        atomic=atomic,
    )
    return instrumenting.instrument(settings)


def compare(
    baseline: str,
    candidate: str,
    *,
    metric: str | Sequence[str] = "wall",
    higher_is_better: bool = False,
    budget: float | str | None = None,
    timeout: float | str = DEFAULT_TIMEOUT,
    cwd: str | os.PathLike[str] | None = None,
    min_speedup: float | None = None,
) -> Comparison:
    """Time two shell commands against each other.

    `budget` is the time to spend, in seconds or as in "10m". Without it that is 60 seconds, or
    as long as 8 pairs take. `timeout` limits each single run. With `min_speedup`, the runs go on
    until the interval lies on one side of it, if the budget allows.
    """
    require_linux()
    if not baseline.strip() or not candidate.strip():
        raise UsageError("two commands are needed", "give --baseline CMD and --candidate CMD")
    settings = MeasureSettings(
        metric=_as_tuple(metric),
        higher_is_better=higher_is_better,
        budget=None if budget is None else _time(budget, "budget"),
        timeout=_time(timeout, "timeout"),
        min_speedup=min_speedup,
    )
    meter = Meter(method_of(settings))
    folder = Path(cwd) if cwd else None
    return comparison.in_pairs(
        partial(meter.measure, "the baseline", [baseline], folder, None),
        partial(meter.measure, "the candidate", [candidate], folder, None),
        meter,
    )


def _as_tuple(value: PathArgument | Sequence[PathArgument] | None) -> tuple[str, ...]:
    if isinstance(value, str | os.PathLike):
        return (os.fspath(value),)
    return tuple(os.fspath(each) for each in value or ())


def _dependencies(value: DependencyArgument) -> tuple[DependencySettings, ...]:
    listed = [value] if isinstance(value, str | os.PathLike) else value
    libraries = [each if isinstance(each, dict) else os.fspath(each) for each in listed]
    return tuple(convert(dependencies, libraries, "--dependency"))


def _time(value: float | str, name: str) -> float:
    return convert(duration, value, f"--{name}") if isinstance(value, str) else value
