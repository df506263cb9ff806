"""Profile-guided builds, and the comparison that proves them."""

from hotforge.pgo.api import build
from hotforge.pgo.comparison import Comparison, compare
from hotforge.pgo.inspection import Inspection, inspect
from hotforge.pgo.publishing import Publication, publish
from hotforge.pgo.result import BuildResult, Candidate, SlowerError

__all__ = [
    "BuildResult",
    "Candidate",
    "Comparison",
    "Inspection",
    "Publication",
    "SlowerError",
    "build",
    "compare",
    "inspect",
    "publish",
]
