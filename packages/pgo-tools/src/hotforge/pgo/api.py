"""The library calls behind the pgo tasks."""

import inspect
import os
from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from hotforge.core import UsageError
from hotforge.core.errors import require_linux
from hotforge.core.settings import convert, declarations, duration, texts
from hotforge.jobtree.internal_api import Engine
from hotforge.pgo.benchmark import comparison
from hotforge.pgo.benchmark.comparison import Comparison
from hotforge.pgo.benchmark.meter import Meter
from hotforge.pgo.edits import judging
from hotforge.pgo.edits.judging import EditResult
from hotforge.pgo.pipeline import instrumenting, project
from hotforge.pgo.pipeline.instrumenting import Instrumented
from hotforge.pgo.pipeline.plan import method_of
from hotforge.pgo.reports.hotspots import Hotspots
from hotforge.pgo.reports.result import BuildResult
from hotforge.pgo.settings import (
    DEFAULT_TIMEOUT,
    BuildSettings,
    HotspotSettings,
    InstrumentSettings,
    MeasureSettings,
    TrySettings,
    dependencies,
)

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., object])
PathArgument = str | os.PathLike[str]


def _taking(model: Any) -> Callable[[F], F]:
    """Show each of the model's settings in the signature of a function that takes `**settings`."""

    def decorate(function: F) -> F:
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        declared = (each for each in fields(model) if each.name not in signature.parameters)
        more = (
            inspect.Parameter(f.name, inspect.Parameter.KEYWORD_ONLY, default=f.default)
            for f in declared
        )
        vars(function)["__signature__"] = signature.replace(parameters=[*own, *more])
        return function

    return decorate


@_taking(BuildSettings)
def build(
    source: PathArgument = ".", *, engine: Engine | None = None, **settings: Any
) -> BuildResult:
    """Build a project with profile-guided optimisation, and check it against a plain build.

    Each argument is the `pgo.build` flag of the same name. Settings files and HOTFORGE_PGO_*
    variables are not read. Raises `SlowerError` if the result is slower, may be slower, or falls
    short of `min_speedup`, and another `hotforge.core.HotforgeError` if a stage fails or no
    candidate passes the checks.
    """
    return project.build(_settings(BuildSettings, source=source, **settings), engine)


@_taking(InstrumentSettings)
def instrument(source: PathArgument = ".", **settings: Any) -> Instrumented:
    """Make a build that saves counts for `build(counts=...)` to the folder in $HOTFORGE_COUNTS.

    Each argument is the `pgo.instrument` flag of the same name.
    """
    return instrumenting.instrument(_settings(InstrumentSettings, source=source, **settings))


@_taking(HotspotSettings)
def hotspots(source: PathArgument = ".", **settings: Any) -> Hotspots:
    """Build plainly, and find the lines in which the training spends its time.

    Each argument is the `pgo.hotspots` flag of the same name.
    """
    return project.find_hotspots(_settings(HotspotSettings, source=source, **settings))


@_taking(TrySettings)
def try_edit(source: PathArgument = ".", **settings: Any) -> EditResult:
    """Compare the folder as it is now with the last `build` or `hotspots` on it.

    Each argument is the `pgo.try` flag of the same name. Raises a `hotforge.core.HotforgeError` if
    the edit does not compile or changes the output. As with `compare`, `min_speedup` only makes
    the runs go on until the interval lies on one side of it.
    """
    return judging.judge(_settings(TrySettings, source=source, **settings))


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
    settings = _settings(
        MeasureSettings,
        metric=metric,
        higher_is_better=higher_is_better,
        budget=budget,
        timeout=timeout,
        min_speedup=min_speedup,
    )
    meter = Meter(method_of(settings))
    folder = Path(cwd) if cwd else None
    return comparison.in_pairs(
        partial(meter.measure, "the baseline", [baseline], folder, None),
        partial(meter.measure, "the candidate", [candidate], folder, None),
        meter,
    )


def _settings(model: type[T], **given: Any) -> T:
    """A path may stand for a text, one value for a list, and a text such as "10m" for a time."""

    def plain(value: object) -> Any:
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    declared, values = declarations(model), {}
    for name, value in given.items():
        reader, value = declared[name].reader if name in declared else None, plain(value)
        if reader in (texts, dependencies):
            value = tuple(map(plain, [value] if isinstance(value, str) else value or ()))
        if reader is dependencies or (reader is duration and isinstance(value, str)):
            value = convert(reader, value, f"--{name.replace('_', '-')}")
        values[name] = value
    return model(**values)
