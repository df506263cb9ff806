"""What a build folder remembers between builds. It imports little, for builds with no work."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hotforge.core.identity import file_identity

FILE = "objects.json"
VERSION = 1

Identity = list[int] | None
"""A file's identity as JSON stores it, or None if there is no such file."""


def identity(path: str | Path) -> Identity:
    try:
        return list(file_identity(path))
    except OSError:
        return None


def identities(paths: Iterable[str | Path]) -> dict[str, Identity]:
    return {str(path): identity(path) for path in paths}


def load(path: Path) -> dict[str, Any]:
    """Read a state file. One that is missing, damaged or of another version is empty."""
    try:
        state = dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
    return state if state.get("version") == VERSION else {}


def save(path: Path, state: dict[str, Any]) -> int:
    """Write a state file, and return the file system's time."""
    from hotforge.core import files

    with files.replacing(path) as partial:
        partial.write_text(json.dumps(state | {"version": VERSION}))
    return path.stat().st_ctime_ns
