"""Reads the functions' names from gcc's note files. Counter files have only their numbers."""

import json
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

NAMES = "names.json"
_CHECKSUMS = "checksums.json"
_FUNCTION = 0x01000000


def functions(data: bytes) -> list[tuple[int, int, str]]:
    """Each function's number, control flow checksum and name, as far as the file can be read."""
    found: list[tuple[int, int, str]] = []
    with suppress(struct.error):
        found.extend(_functions(data))
    return found


def _functions(data: bytes) -> Iterator[tuple[int, int, str]]:
    (version,) = struct.unpack_from("=I", data, 4)
    major = ((version >> 24) - ord("A")) * 10 + (version >> 16 & 0xFF) - ord("0")
    offset, unit = (16, 1) if major >= 12 else (12, 4)
    offset += 8 + struct.unpack_from("=I", data, offset)[0] * unit  # The folder, and a flag.
    while offset < len(data):
        tag, length = struct.unpack_from("=II", data, offset)
        if tag == _FUNCTION:
            number, _, checksum, size = struct.unpack_from("=4I", data, offset + 8)
            name = data[offset + 24 : offset + 24 + size * unit]
            yield number, checksum, name.rstrip(b"\0").decode(errors="replace")
        offset += 8 + length * unit


def save_names(notes: Mapping[str, Path], folder: Path) -> None:
    """Write the functions' names to that folder. `notes` has the note file of each counter file."""
    found = [
        (counters, *function)
        for counters, path in sorted(notes.items())
        for function in functions(path.read_bytes())
    ]
    names = {f"{counters}:{number}": name for counters, number, _, name in found}
    (folder / NAMES).write_text(json.dumps(names))
    (folder / _CHECKSUMS).write_text(json.dumps([each[:3] for each in found]))


def saved_checksums(folder: Path) -> list[tuple[str, int, int]]:
    """The counter file, number and checksum of each function that `save_names` saw."""
    return [tuple(each) for each in json.loads((folder / _CHECKSUMS).read_text())]


def copy_names(folder: Path, profile: Path) -> None:
    """Of the names that `save_names` wrote to `folder`, add those that the profile needs to it."""
    present = {path.name for path in profile.glob("*.gcda")}
    saved = json.loads((folder / NAMES).read_text())
    if needed := {key: name for key, name in saved.items() if key.rpartition(":")[0] in present}:
        (profile / NAMES).write_text(json.dumps(needed))
