"""Finds the code of a C library function that has a version for each processor, and no symbol."""

import ctypes
import os
import struct

from elftools.elf.elffile import ELFFile

_SORTED_TABLE = b"\x01\x1b\x03\x3b"
"""How the index of unwinding rules begins if it has a count and then pairs of 32-bit offsets."""


def offsets_of(function: str, library: str) -> range:
    """Where this processor's version lies in a file. Empty unless that is this Python's libc."""
    address = ctypes.cast(getattr(ctypes.CDLL(None), function), ctypes.c_void_p).value or 0
    with open("/proc/self/maps", "rb") as maps:
        mappings = [line.rstrip(b"\n").split(maxsplit=5) for line in maps]
    for span, _, offset, _, _, *path in mappings:
        start, end = (int(each, 16) for each in span.split(b"-"))
        if start <= address < end and path == [os.fsencode(library)]:
            first = address - start + int(offset, 16)
            return range(first, min((n for n in _function_starts(library) if n > first), default=0))
    return range(0)


def _function_starts(library: str) -> list[int]:
    """Stripping leaves the index of unwinding rules, which has every function."""
    with open(library, "rb") as stream:
        index = next(ELFFile(stream).iter_segments("PT_GNU_EH_FRAME"), None)
        if not index or not (data := index.data()).startswith(_SORTED_TABLE):
            return []
    (count,) = struct.unpack_from("=I", data, 8)
    return [
        index["p_offset"] + each for each in struct.unpack_from(f"={2 * count}i", data, 12)[::2]
    ]
