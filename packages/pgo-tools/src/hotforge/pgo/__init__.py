"""Profile-guided builds, and the comparison that proves them."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hotforge.pgo.api import build, compare, hotspots, instrument, try_edit
    from hotforge.pgo.benchmark.comparison import Comparison
    from hotforge.pgo.edits.judging import EditResult
    from hotforge.pgo.pipeline.instrumenting import Instrumented
    from hotforge.pgo.profiles.inspection import Inspection, inspect
    from hotforge.pgo.profiles.publishing import Publication, publish
    from hotforge.pgo.reports.hotspots import Hotspots
    from hotforge.pgo.reports.result import BuildResult, Candidate, Check, SlowerError

__all__ = [
    "BuildResult",
    "Candidate",
    "Check",
    "Comparison",
    "EditResult",
    "Hotspots",
    "Inspection",
    "Instrumented",
    "Publication",
    "SlowerError",
    "build",
    "compare",
    "hotspots",
    "inspect",
    "instrument",
    "publish",
    "try_edit",
]

_MODULES = {
    "api": ("build", "compare", "hotspots", "instrument", "try_edit"),
    "edits.judging": ("EditResult",),
    "reports.hotspots": ("Hotspots",),
    "pipeline.instrumenting": ("Instrumented",),
    "benchmark.comparison": ("Comparison",),
    "reports.result": ("BuildResult", "Candidate", "Check", "SlowerError"),
    "profiles.inspection": ("Inspection", "inspect"),
    "profiles.publishing": ("Publication", "publish"),
}


def __getattr__(name: str) -> object:
    """Import on first use: the command's start-up reads `settings`, and must load nothing else."""
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
