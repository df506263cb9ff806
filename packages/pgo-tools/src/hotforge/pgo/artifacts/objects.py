"""Reads the sections, symbols and relocations of ELF files.

pyelftools takes seconds over the thousands of sections in one C++ object, so the three tables are
unpacked here.
"""

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

PROGRAM_BITS, SYMBOLS, DYNAMIC_SYMBOLS = 1, 2, 11
LOCAL, GLOBAL, WEAK = 0, 1, 2
NO_TYPE, DATA, FUNCTION, THREAD_LOCAL, INDIRECT_FUNCTION = 0, 1, 2, 6, 10
HIDDEN, COMMON = 2, 0xFFF2

_WITH_ADDENDS, _WITHOUT_ADDENDS, _LARGE_INDICES = 4, 9, 18
_IS_ELSEWHERE = 0xFFFF


class Section(NamedTuple):
    name: str
    kind: int
    flags: int
    offset: int
    size: int
    link: int
    info: int

    @property
    def is_loaded(self) -> bool:
        return bool(self.flags & 2)

    @property
    def is_code(self) -> bool:
        return bool(self.flags & 4)

    @property
    def is_in_group(self) -> bool:
        """The linker keeps one of all the groups of a name, as for a C++ inline function."""
        return bool(self.flags & 0x200)


class Symbol(NamedTuple):
    name: str
    binding: int
    kind: int
    visibility: int
    section: int
    """0 if the file only refers to it."""
    value: int
    size: int


class Relocation(NamedTuple):
    section: int
    offset: int
    symbol: int
    addend: int


def _is_64_bit(content: bytes) -> bool:
    if content[:4] != b"\x7fELF" or content[5:6] != b"\x01":
        raise ValueError("it is not a little-endian ELF file")
    return content[4] == 2


def _text(table: bytes, start: int) -> str:
    return table[start : table.index(b"\0", start)].decode(errors="surrogateescape")


def data_of(content: bytes, section: Section) -> bytes:
    return content[section.offset : section.offset + section.size]


def sections(content: bytes) -> list[Section]:
    """Raises `ValueError` for another kind of file, or a damaged one."""
    is_64_bit = _is_64_bit(content)
    header = struct.Struct("<IIQQQQIIQQ" if is_64_bit else "<10I")
    try:
        start, count, names = struct.unpack_from(
            "<40xQ12xHH" if is_64_bit else "<32xI12xHH", content
        )
        if not start:
            return []
        first = header.unpack_from(content, start)  # It has the numbers that are too large.
        rows = list(header.iter_unpack(content[start : start + (count or first[5]) * header.size]))
        offset, size = rows[first[6] if names == _IS_ELSEWHERE else names][4:6]
    except (struct.error, IndexError, OverflowError):
        raise ValueError("its table of sections is damaged") from None
    table = content[offset : offset + size]
    return [Section(_text(table, row[0]), row[1], row[2], *row[4:8]) for row in rows]


def symbols(content: bytes, listed: Sequence[Section], kind: int = SYMBOLS) -> list[Symbol]:
    if not (table := next((each for each in listed if each.kind == kind), None)):
        return []
    names, data = data_of(content, listed[table.link]), data_of(content, table)
    rows = list(struct.iter_unpack("<IBBHQQ" if _is_64_bit(content) else "<IIIBBH", data))
    if not _is_64_bit(content):
        rows = [(name, *rest, value, size) for name, value, size, *rest in rows]
    large = next((data_of(content, each) for each in listed if each.kind == _LARGE_INDICES), b"")
    return [
        Symbol(
            _text(names, name),
            info >> 4,
            info & 0xF,
            other & 3,
            struct.unpack_from("<I", large, 4 * number)[0] if index == _IS_ELSEWHERE else index,
            value,
            size,
        )
        for number, (name, info, other, index, value, size) in enumerate(rows)
    ]


def relocations(content: bytes, listed: Sequence[Section], section: int) -> Iterator[Relocation]:
    """Those of one section of an object."""
    is_64_bit = _is_64_bit(content)
    for table in listed:
        if table.kind in (_WITH_ADDENDS, _WITHOUT_ADDENDS) and table.info == section:
            form = ("<QQq" if is_64_bit else "<IIi")[: 4 if table.kind == _WITH_ADDENDS else 3]
            for offset, info, *addend in struct.iter_unpack(form, data_of(content, table)):
                yield Relocation(section, offset, info >> (32 if is_64_bit else 8), sum(addend))
