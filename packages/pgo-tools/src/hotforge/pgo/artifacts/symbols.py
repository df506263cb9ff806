"""Finds the function at an offset in a binary."""

import bisect
import io
import re
import struct
from collections.abc import Iterator

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

_SYMBOL = struct.Struct("<IBBHQQ")
_FUNCTION_TYPES = (2, 10)  # STT_FUNC and STT_GNU_IFUNC.
_OF_ONE_BUILD = re.compile(r"\..*|(?<=17h)[0-9a-f]{16}(?=E)|(?<=Cs)[0-9A-Za-z]{8,12}(?=_\d)")
"""What compilers add to the parts and copies of a function, and the hashes in Rust's names."""


def without_suffix(symbol: str) -> str:
    """The name of the function that this is a part or a copy of. Rust's names have ".." in them."""
    return re.sub(r"(?<!\.)\.(?!\.).*", "", symbol)


def stable_name(symbol: str) -> str:
    """A function's name as it is in every build of the same source."""
    return _OF_ONE_BUILD.sub("", symbol.replace("..", "::"))


class Functions:
    """The functions of a 64-bit binary, from its full symbol table or else from its exports."""

    def __init__(self, content: bytes) -> None:
        self.segments: list[tuple[int, int, int]] = []
        self.entries: list[tuple[int, int, int]] = []
        try:
            binary = ELFFile(io.BytesIO(content))
            table = binary.get_section_by_name(".symtab") or binary.get_section_by_name(".dynsym")
        except ELFError:
            return
        if not table or binary.elfclass != 64 or not binary.little_endian:
            return
        self.segments = [
            (each["p_offset"], each["p_filesz"], each["p_vaddr"])
            for each in binary.iter_segments("PT_LOAD")
        ]
        self.names = binary.get_section(table["sh_link"]).data()
        # pyelftools would take seconds over the symbols of a large program.
        self.entries = sorted(
            (address, size, name)
            for name, info, _, section, address, size in _SYMBOL.iter_unpack(table.data())
            if section and info & 0xF in _FUNCTION_TYPES
        )

    def at(self, offset: int) -> str | None:
        """The name of the function that holds this offset in the file."""
        address, index = self._find(offset)
        if index and address < sum(self.entries[index - 1][:2]):
            return self._name(index - 1)
        return None

    def locate(self, offset: int) -> tuple[str, int, int] | None:
        """The name and the size of the function that holds this offset, and the place in it."""
        address, index = self._find(offset)
        if not (name := self.at(offset)):
            return None
        start, size, _ = self.entries[index - 1]
        return name, size, address - start

    def offset_of(self, address: int) -> int:
        inside = (each for each in self.segments if each[2] <= address < each[2] + each[1])
        return next((address - base + start for start, _, base in inside), 0)

    def after(self, offset: int) -> str | None:
        """The name of the first function that starts after this offset."""
        _, index = self._find(offset)
        return self._name(index) if index < len(self.entries) else None

    def listed(self) -> Iterator[tuple[int, int, int, str]]:
        """Each function's address, offset in the file, size and name."""
        for index, (address, size, _) in enumerate(self.entries):
            for start, length, base in self.segments:
                if base <= address < base + length:
                    yield address, address - base + start, size, self._name(index)

    def defined(self) -> set[str]:
        return {self._name(index) for index in range(len(self.entries))}

    def _find(self, offset: int) -> tuple[int, int]:
        addresses = (
            offset - start + address
            for start, size, address in self.segments
            if start <= offset < start + size
        )
        address = next(addresses, 0)
        return address, bisect.bisect_left(self.entries, (address + 1,))

    def _name(self, index: int) -> str:
        start = self.entries[index][2]
        return str(self.names[start : self.names.index(b"\0", start)].decode(errors="replace"))
