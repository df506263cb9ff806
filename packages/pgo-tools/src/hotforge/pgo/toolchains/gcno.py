"""Reads the functions' names from gcc's note files. Counter files have only their numbers."""

import json
import struct
from collections.abc import Callable, Iterator
from pathlib import Path

NAMES = "names.json"
_FUNCTION = 0x01000000


def names(data: bytes) -> dict[int, str]:
    """As many as can be read: names only serve reports."""
    found: dict[int, str] = {}
    try:
        found.update(_functions(data))
    except struct.error:
        return found
    return found


def _functions(data: bytes) -> Iterator[tuple[int, str]]:
    (version,) = struct.unpack_from("=I", data, 4)
    major = ((version >> 24) - ord("A")) * 10 + (version >> 16 & 0xFF) - ord("0")
    offset, unit = (16, 1) if major >= 12 else (12, 4)
    offset += 8 + struct.unpack_from("=I", data, offset)[0] * unit  # The folder, and a flag.
    while offset < len(data):
        tag, length = struct.unpack_from("=II", data, offset)
        if tag == _FUNCTION:
            number, _, _, size = struct.unpack_from("=4I", data, offset + 8)
            name = data[offset + 24 : offset + 24 + size * unit]
            yield number, name.rstrip(b"\0").decode(errors="replace")
        offset += 8 + length * unit


def save(profile: Path, notes_of: Callable[[Path], Path]) -> None:
    """Add the names of the profile's functions to its folder."""
    found = {
        f"{counters.name}:{number}": name
        for counters in sorted(profile.glob("*.gcda"))
        if (notes := notes_of(counters)).exists()
        for number, name in names(notes.read_bytes()).items()
    }
    if found:
        (profile / NAMES).write_text(json.dumps(found))
