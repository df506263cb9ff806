"""Files that run outside hotforge's own process, and so import nothing from it."""

from pathlib import Path

FOLDER = Path(__file__).parent
