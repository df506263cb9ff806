"""Profile-guided builds, and the comparison that proves them."""

from hotforge.pgo.api import build
from hotforge.pgo.comparison import Comparison, compare
from hotforge.pgo.result import BuildResult, SlowerError

__all__ = ["BuildResult", "Comparison", "SlowerError", "build", "compare"]
