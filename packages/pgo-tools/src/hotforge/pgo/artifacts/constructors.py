"""Reads the order in which a binary runs its constructors and destructors."""

import io
import struct

from elftools.elf.elffile import ELFFile

from hotforge.pgo.artifacts.symbols import stable_name

MERGED = "constructors that gcc's LTO has merged"

_SYMBOL, _RELOCATION = struct.Struct("<IBBHQQ"), struct.Struct("<QIIq")
_FUNCTION, _FILE = 2, 4
_OF_THE_START_UP_FILES = {"frame_dummy", "__do_global_dtors_aux", "__do_init", "__do_fini"}


def in_order(content: bytes, section_name: str) -> list[str] | None:
    """The functions in .init_array or .fini_array, or None if the binary has no symbols.

    Compilers name a C++ file's initialiser differently, so that one goes by the file's name.
    """
    binary = ELFFile(io.BytesIO(content))
    section, table = map(binary.get_section_by_name, (section_name, ".symtab"))
    if not section:
        return []
    if not table or binary.elfclass != 64 or not binary.little_endian:
        return None
    words = struct.iter_unpack("<Q", section.data())
    entries = {section["sh_addr"] + 8 * n: address for n, (address,) in enumerate(words)}
    if relocations := binary.get_section_by_name(".rela.dyn"):
        exported = [*_SYMBOL.iter_unpack(binary.get_section(relocations["sh_link"]).data())]
        for place, _, number, addend in _RELOCATION.iter_unpack(relocations.data()):
            if place in entries:
                entries[place] = exported[number][4] if number else addend
    strings, wanted = binary.get_section(table["sh_link"]).data(), set(entries.values())
    names, file = {}, ""
    for start, info, _, _, address, _ in _SYMBOL.iter_unpack(table.data()):
        if info & 0xF == _FILE or (info & 0xF == _FUNCTION and address in wanted):
            name = strings[start : strings.index(b"\0", start)].decode(errors="replace")
            if info & 0xF == _FILE:
                file = name.rpartition("/")[2]
            elif name.startswith("_GLOBAL__sub_I_"):  # Full LTO loses the file's own symbol.
                names[address] = name[15:] if file in ("ld-temp.o", "") else file
            else:
                names[address] = (
                    MERGED if name.startswith(("_sub_I_", "_sub_D_")) else stable_name(name)
                )
    found = (names.get(address) for address in entries.values())
    return [name for name in found if name and name not in _OF_THE_START_UP_FILES]
