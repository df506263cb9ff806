"""Reads and rewrites gcc's counter files, as gcc/gcov-io.h lays them out."""

import struct
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

_MAGIC = 0x67636461
_FUNCTION, _SUMMARY = 0x01000000, 0xA1000000
_ARCS, _INTERVALS, _POWERS_OF_TWO, _COMMON_VALUES, _CALL_TARGETS, _AVERAGES, _BITS, _FIRST_CALL = (
    0x01A10000 + (kind << 17) for kind in range(8)
)
_MOST_VALUES = 32
_LARGEST = (1 << 63) - 1
_SCALE = 1 << 12
"""Inlining divides a function's counts among its callers, and none may be rounded to zero."""
_USABLE_BITS = 52
"""gcc has 61 bits for a count, and adds many of them up."""

_Record = tuple[int, bytes]
"""Its stated length, and its content."""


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


def combined(parts: Iterable[tuple[int, bytes]]) -> bytes:
    """The sum of one source's counter files, each times its weight.

    A function whose control flow differs between the files keeps the counts of the last.
    """
    header, functions = b"", dict[int, tuple[tuple[int, ...], dict[int, _Record]]]()
    for weight, data in parts:
        for function, tag, length, content in _records(data):
            if not function or tag == _SUMMARY:
                continue
            if functions.get(function[0], [None])[0] != function:
                functions[function[0]] = function, {}
            records = functions[function[0]][1]
            if tag != _FUNCTION and content:
                values = _weighted(tag, _counters(content), weight)
                if earlier := records.get(tag, (0, b""))[1]:
                    values = _added(tag, _counters(earlier), values)
                content = struct.pack(f"={len(values)}q", *map(_saturated, values))
                length = len(content) // layout(data)[1]
            if content or tag not in records:
                records[tag] = length, content
        size, unit = layout(data)
        header = data[:size] + struct.pack("=4I", _SUMMARY, 8 // unit, 1, 1)
    body = (
        struct.pack("=Ii", tag, length) + content
        for _, records in functions.values()
        for tag, (length, content) in records.items()
    )
    return b"".join([header, *body, bytes(4)])


def _saturated(value: int) -> int:
    return max(-_LARGEST, min(value, _LARGEST))


def _weighted(tag: int, values: list[int], weight: int) -> list[int]:
    return [each * weight for each in values] if tag == _AVERAGES else _scaled(tag, values, weight)


def _added(tag: int, first: list[int], second: list[int]) -> list[int]:
    if tag in (_COMMON_VALUES, _CALL_TARGETS):
        found = []
        for (one, counts), (other, more) in zip(_tables(first), _tables(second), strict=True):
            # A negative total tells that some values were dropped.
            total = (abs(one) + abs(other)) * (-1 if min(one, other) < 0 else 1)
            pairs = (counts + more).most_common(_MOST_VALUES)
            found += [total, len(pairs), *(each for pair in pairs for each in pair)]
        return found
    both = zip(first, second, strict=True)
    if tag <= _AVERAGES:
        return [one + other for one, other in both]
    if tag == _FIRST_CALL:
        return [min(one, other) or max(one, other) for one, other in both]
    return [one | other for one, other in both]


def _tables(values: list[int]) -> Iterator[tuple[int, Counter[int]]]:
    """Each is stored as a total, a number of pairs, and each value with its count."""
    start = 0
    while start < len(values):
        end = start + 2 + 2 * values[start + 1]
        pairs = zip(values[start + 2 : end : 2], values[start + 3 : end : 2], strict=True)
        yield values[start], Counter(dict(pairs))
        start = end


def renumbered(data: bytes, numbers: Mapping[int, int]) -> bytes:
    """Give functions other numbers, also where they are the targets of calls through pointers."""
    parts = [data[: layout(data)[0]]]
    for function, tag, length, content in _records(data):
        if function and tag == _FUNCTION:
            content = struct.pack("=I", numbers.get(function[0], function[0])) + content[4:]
        elif function and tag == _CALL_TARGETS:
            values = []
            for total, targets in _tables(_counters(content)):
                pairs = ((numbers.get(target, target), count) for target, count in targets.items())
                values += [total, len(targets), *(each for pair in pairs for each in pair)]
            content = struct.pack(f"={len(values)}q", *values)
        parts += [struct.pack("=Ii", tag, length), content]
    return b"".join([*parts, bytes(4)])


def divisor(files: Iterable[bytes]) -> int:
    """What a profile's counts must be divided by, if months of service made them too large."""
    largest = max((total for data in files for total in counts(data).values()), default=0)
    return max(largest * _SCALE >> _USABLE_BITS, 1)


def with_prior(
    data: bytes, prior_of: Callable[[int, int], Sequence[int] | None], divisor: int = 1
) -> bytes:
    """Add `prior` counts to each function that ran, by its number and checksum.

    The summary is reset, so that gcc takes every block with a count for hot. A function that never
    ran keeps its zeros, for which -fprofile-partial-training compiles it as if without a profile.
    The sizes that memcpy and memset were given are dropped: for short ones gcc would copy in a way
    that is slow for long ones.
    """
    parts = [data[: layout(data)[0]]]
    for function, tag, length, content in _records(data):
        if tag == _SUMMARY:
            content = struct.pack("=II", 1, 1)
        elif tag in (_AVERAGES, _BITS):
            content = bytes(len(content))
        elif function and content and _ARCS <= tag < _AVERAGES:
            values = _scaled(tag, _counters(content), _SCALE, divisor)
            prior = prior_of(*function) if tag == _ARCS and any(values) else None
            if prior and len(prior) == len(values):
                values = [real + added * _SCALE for real, added in zip(values, prior, strict=True)]
            content = struct.pack(f"={len(values)}q", *values)
        parts += [struct.pack("=Ii", tag, length), content]
    return b"".join([*parts, bytes(4)])


def _scaled(tag: int, values: list[int], factor: int, divisor: int = 1) -> list[int]:
    if tag >= _AVERAGES:  # gcc uses only the quotients of those, and the rest are no counts.
        return values
    if tag not in (_COMMON_VALUES, _CALL_TARGETS):
        return [each * factor // divisor for each in values]
    found = []
    for total, counts in _tables(values):
        found += [total * factor // divisor, len(counts)]
        for value, count in counts.items():
            found += [value, count * factor // divisor]
    return found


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
