"""What hotforge needs to know of programs and shared libraries."""

import io
import re
from pathlib import Path

MAGIC = b"\x7fELF"
_LINKED = (b"\x02\x00", b"\x03\x00", b"\x00\x02", b"\x00\x03")
_INSTRUMENTATION = (
    b"HOTFORGE_TRAINING_EVENTS",
    b"profiling:%s:Cannot open",
    b"LLVM Profile Error: ",
    b".bolt.instr.counters",
)


def is_linked(path: Path) -> bool:
    """A program or a shared library, and not an object file or a link to one."""
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as stream:
        header = stream.read(18)
    return header[:4] == MAGIC and header[16:] in _LINKED


def is_library(name: str) -> bool:
    return bool(re.search(r"\.so(\.[\d.]+)?$", name))


def is_instrumented(content: bytes) -> bool:
    return any(mark in content for mark in _INSTRUMENTATION)


def exports(content: bytes) -> set[str]:
    """The functions and data that others can rely on. Weak ones come and go with inlining."""
    from elftools.elf.elffile import ELFFile
    from elftools.elf.sections import SymbolTableSection

    table = ELFFile(io.BytesIO(content)).get_section_by_name(".dynsym")
    return {
        symbol.name
        for symbol in (table.iter_symbols() if isinstance(table, SymbolTableSection) else ())
        if symbol["st_shndx"] != "SHN_UNDEF"
        and symbol["st_info"]["bind"] == "STB_GLOBAL"
        and symbol["st_info"]["type"] in ("STT_FUNC", "STT_OBJECT")
    }


def needed(content: bytes) -> set[str]:
    """The shared libraries that it names."""
    from elftools.elf.dynamic import DynamicSection
    from elftools.elf.elffile import ELFFile

    table = ELFFile(io.BytesIO(content)).get_section_by_name(".dynamic")
    tags = table.iter_tags("DT_NEEDED") if isinstance(table, DynamicSection) else ()
    return {vars(tag)["needed"] for tag in tags}
