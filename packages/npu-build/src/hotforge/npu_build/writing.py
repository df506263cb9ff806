"""Writes that leave an unchanged file alone, so that nothing is rebuilt for it."""

import os
from pathlib import Path

from hotforge.core import files


def if_changed(path: Path, content: str | bytes) -> bool:
    data = os.fsencode(content)
    if path.is_file() and path.read_bytes() == data:
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    with files.replacing(path) as partial:
        partial.write_bytes(data)
    return True
