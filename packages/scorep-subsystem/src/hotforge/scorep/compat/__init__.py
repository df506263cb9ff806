"""The API of Score-P's Python bindings. In a measured program, `import scorep` gives this."""

from hotforge.scorep.compat import instrumenter, user

__all__ = ["instrumenter", "user"]
__version__ = "4.5.1"
"""The release of the bindings whose API this is."""
