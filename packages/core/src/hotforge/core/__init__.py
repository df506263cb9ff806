"""What every hotforge package shares. Only the errors are public."""

from hotforge.core.errors import CommandError, HotforgeError, MissingError, UsageError

__all__ = ["CommandError", "HotforgeError", "MissingError", "UsageError"]
