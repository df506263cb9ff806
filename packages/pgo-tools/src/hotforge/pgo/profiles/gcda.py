"""Reads gcc's counter files, as gcc/gcov-io.h lays them out."""

import struct

_MAGIC = 0x67636461
_FUNCTION = 0x01000000
_ARCS = 0x01A10000


def counts(data: bytes) -> dict[int, int]:
    """The sum of each function's branch counters, by the function's number."""
    return {number: total for (number, _), total in with_checksums(data).items()}


def with_checksums(data: bytes) -> dict[tuple[int, ...], int]:
    """As `counts`, by the function's number and the checksum of its control flow."""
    try:
        return _counts(data)
    except struct.error:
        raise ValueError("it is cut short") from None


def _counts(data: bytes) -> dict[tuple[int, ...], int]:
    magic, version = struct.unpack_from("=II", data)
    if magic != _MAGIC:
        raise ValueError("it is not a gcda file")
    major = ((version >> 24) - ord("A")) * 10 + (version >> 16 & 0xFF) - ord("0")
    # gcc 12 added a checksum to the header, and began to give lengths in bytes.
    offset, unit = (16, 1) if major >= 12 else (12, 4)
    result: dict[tuple[int, ...], int] = {}
    function = None
    while offset < len(data) and struct.unpack_from("=I", data, offset) != (0,):
        tag, length = struct.unpack_from("=Ii", data, offset)
        # A negative length stands for counters that are all zero, and none follow.
        offset, size = offset + 8, max(length, 0) * unit
        if offset + size > len(data):
            raise struct.error
        if tag == _FUNCTION:
            function = struct.unpack_from("=I4xI", data, offset) if size else None
            if function is not None:
                result.setdefault(function, 0)
        elif tag == _ARCS and function is not None:
            words = struct.unpack_from(f"={size // 4}I", data, offset)
            result[function] += sum(words[::2]) + (sum(words[1::2]) << 32)
        offset += size
    return result
