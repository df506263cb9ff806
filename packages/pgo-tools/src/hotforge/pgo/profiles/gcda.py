"""Reads and rewrites gcc's counter files, as gcc/gcov-io.h lays them out."""

import struct
from collections.abc import Callable, Iterator, Sequence

_MAGIC = 0x67636461
_FUNCTION, _SUMMARY = 0x01000000, 0xA1000000
_ARCS, _INTERVALS, _POWERS_OF_TWO, _COMMON_VALUES, _CALL_TARGETS, _AVERAGES = (
    0x01A10000 + (kind << 17) for kind in range(6)
)
_SCALE = 1 << 12
"""Inlining divides a function's counts among its callers, and none may be rounded to zero."""


def layout(data: bytes) -> tuple[int, int]:
    """The bytes of the header of a counter or note file, and the unit of its lengths."""
    (version,) = struct.unpack_from("=I", data, 4)
    major = ((version >> 24) - ord("A")) * 10 + (version >> 16 & 0xFF) - ord("0")
    # gcc 12 added a checksum to the header, and began to give lengths in bytes.
    return (16, 1) if major >= 12 else (12, 4)


def counts(data: bytes) -> dict[int, int]:
    """The sum of each function's branch counters, by the function's number."""
    return {number: total for (number, _), total in with_checksums(data).items()}


def with_checksums(data: bytes) -> dict[tuple[int, ...], int]:
    """As `counts`, by the function's number and the checksum of its control flow."""
    result: dict[tuple[int, ...], int] = {}
    for function, tag, _, content in _records(data):
        if function:
            result[function] = result.get(function, 0) + (
                sum(_counters(content)) if tag == _ARCS else 0
            )
    return result


def with_prior(data: bytes, prior_of: Callable[[int, int], Sequence[int] | None]) -> bytes:
    """Add `prior` counts to each function that ran, by its number and checksum.

    The summary is reset, so that gcc takes every block with a count for hot. A function that never
    ran keeps its zeros, for which -fprofile-partial-training compiles it as if without a profile.
    """
    parts = [data[: layout(data)[0]]]
    for function, tag, length, content in _records(data):
        if tag == _SUMMARY:
            content = struct.pack("=II", 1, 1)
        elif function and content and _ARCS <= tag <= _AVERAGES:
            values = _scaled(tag, _counters(content))
            prior = prior_of(*function) if tag == _ARCS and any(values) else None
            if prior and len(prior) == len(values):
                values = [real + added * _SCALE for real, added in zip(values, prior, strict=True)]
            content = struct.pack(f"={len(values)}q", *values)
        parts += [struct.pack("=Ii", tag, length), content]
    return b"".join([*parts, bytes(4)])


def _scaled(tag: int, values: list[int]) -> list[int]:
    if tag == _AVERAGES:  # gcc uses only their quotients.
        return values
    if tag not in (_COMMON_VALUES, _CALL_TARGETS):
        return [each * _SCALE for each in values]
    start = 0
    while start < len(values):  # A total, a number of pairs, and each value with its count.
        end = start + 2 + 2 * values[start + 1]
        for index in (start, *range(start + 3, end, 2)):
            values[index] *= _SCALE
        start = end
    return values


def _counters(content: bytes) -> list[int]:
    return list(struct.unpack_from(f"={len(content) // 8}q", content))


def _records(data: bytes) -> Iterator[tuple[tuple[int, ...] | None, int, int, bytes]]:
    """Each record's function, tag, stated length and content. Raises `ValueError` on damage."""
    try:
        if struct.unpack_from("=I", data) != (_MAGIC,):
            raise ValueError("it is not a gcda file")
        (offset, unit), function = layout(data), None
        while offset < len(data) and struct.unpack_from("=I", data, offset) != (0,):
            tag, length = struct.unpack_from("=Ii", data, offset)
            # A negative length stands for counters that are all zero, and none follow.
            (content,) = struct.unpack_from(f"{max(length, 0) * unit}s", data, offset + 8)
            if tag == _FUNCTION:
                function = struct.unpack_from("=I4xI", content) if content else None
            yield function, tag, length, content
            offset += 8 + len(content)
    except struct.error:
        raise ValueError("it is cut short") from None
