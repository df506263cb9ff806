"""What hotforge needs to know of programs, shared libraries and object files."""

import functools
import hashlib
import io
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerDefSection, GNUVerNeedSection, GNUVerSymSection
from elftools.elf.relocation import RelocationSection
from elftools.elf.sections import Symbol, SymbolTableSection

from hotforge.pgo.artifacts import objects

MAGIC = b"\x7fELF"
HEADER_BYTES = 18

_LINKED_TYPES = (b"\x02\x00", b"\x03\x00", b"\x00\x02", b"\x00\x03")
_INSTRUMENTATION_TEXTS = (
    b"HOTFORGE_TRAINING_EVENTS",
    b"profiling:%s:Cannot open",
    b"LLVM Profile Error: ",
)
_INSTRUMENTATION_SECTION = ".bolt.instr.counters"
_MADE_BY_LINKERS = re.compile(r"_init|_fini|_e(data|nd|text)|__bss_start|__(hot|start|stop)_\w+")
_HIDDEN_VERSION = 0x8000
_DF_BIND_NOW, _DF_1_NOW, _PF_X = 8, 1, 1


@dataclass(frozen=True)
class Interface:
    """What a linked binary offers to other code, and what it asks of the system."""

    exports: frozenset[str] = frozenset()
    """Each as NAME, NAME@VERSION or NAME@@VERSION."""
    soname: str | None = None
    needed: frozenset[str] = frozenset()
    needed_versions: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """The symbol versions, such as GLIBC_2.34, that it needs of each library."""
    hardening: frozenset[str] = frozenset()
    imports: frozenset[str] = frozenset()
    import_versions: Mapping[str, str] = field(default_factory=dict)
    defined: frozenset[str] = frozenset()
    """The names of all that it exports, with the weak copies of C++'s inline code."""
    run_path: tuple[str, ...] = ()
    has_old_run_path: bool = False
    """Whether `run_path` is a DT_RPATH, which also serves the libraries that it loads."""
    loader: str | None = None
    """The dynamic loader. A library or a static program has none."""
    has_constructors: bool = False
    """Whether it has constructors or destructors, beside those of the start-up files."""


def has_linked_header(header: bytes) -> bool:
    """Whether a file that starts so is a program or a shared library."""
    return header[:4] == MAGIC and header[16:HEADER_BYTES] in _LINKED_TYPES


def is_linked(path: Path) -> bool:
    """Whether it is a program or a shared library, and not an object file or a link."""
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as stream:
        return has_linked_header(stream.read(HEADER_BYTES))


def is_library(name: str) -> bool:
    return bool(re.search(r"\.so(\.[\d.]+)?$", name))


def soname_of(path: str) -> str:
    """The name by which a library is asked for. This reads no more of it than it must."""
    with suppress(OSError, ELFError), open(path, "rb") as stream:
        dynamic = ELFFile(stream).get_section_by_name(".dynamic")
        for tag in dynamic.iter_tags("DT_SONAME") if isinstance(dynamic, DynamicSection) else ():
            return str(vars(tag)["soname"])
    return os.path.basename(path)


def is_instrumented(content: bytes) -> bool:
    if any(text in content for text in _INSTRUMENTATION_TEXTS):
        return True
    # The name alone proves nothing: BOLT's own programs hold it.
    return _INSTRUMENTATION_SECTION.encode() in content and any(
        name == _INSTRUMENTATION_SECTION for name in section_names(content)
    )


def section_names(content: bytes) -> list[str]:
    return [section.name for section in objects.sections(content)]


def image_digest(content: bytes) -> str | None:
    """Identifies the code and data that a binary loads, apart from its build id and run path."""
    try:
        sections = [
            each
            for each in objects.sections(content)
            if each.is_loaded and each.kind == objects.PROGRAM_BITS and each.name != ".interp"
        ]
    except ValueError:
        return None
    digest = hashlib.sha256()
    for each in sections:
        digest.update(content[each.offset : each.offset + each.size])
    return digest.hexdigest() if sections else None


def differ_in_run_path(one: bytes, other: bytes) -> bool:
    """Whether two binaries are the same but for a run path that was rewritten in place."""
    before, after = interface(one), interface(other)
    others = [replace(each, run_path=(), has_old_run_path=False) for each in (before, after)]
    # CMake may link with nothing but colons, to leave room for the installed run path.
    if not (before.run_path or after.run_path) or others[0] != others[1]:
        return False
    blanked = [bytearray(one), bytearray(other)]
    for section in objects.sections(one):
        for content in blanked if section.name in (".dynamic", ".dynstr") else ():
            content[section.offset : section.offset + section.size] = bytes(section.size)
    return blanked[0] == blanked[1]


def _is_offered(symbol: Symbol) -> bool:
    """Weak C++ symbols are copies of inline code, which come and go with inlining."""
    binding = symbol["st_info"]["bind"]
    is_weak_cxx = binding != "STB_GLOBAL" and symbol.name.startswith(("_Z", "DW.ref.", "__"))
    return (
        symbol["st_shndx"] not in ("SHN_UNDEF", "SHN_ABS")
        and binding != "STB_LOCAL"
        and not is_weak_cxx
        and not _MADE_BY_LINKERS.fullmatch(symbol.name)
    )


@functools.lru_cache(maxsize=16)
def interface(content: bytes) -> Interface:
    """Read a linked binary. A damaged one, as in a project's test data, has an empty interface."""
    try:
        return _interface(ELFFile(io.BytesIO(content)))
    except ELFError:
        return Interface()


def _interface(binary: ELFFile) -> Interface:
    dynamic = binary.get_section_by_name(".dynamic")
    tags = list(dynamic.iter_tags()) if isinstance(dynamic, DynamicSection) else []
    values = {tag["d_tag"]: tag["d_val"] for tag in tags}
    table = binary.get_section_by_name(".dynsym")
    symbols = list(table.iter_symbols()) if isinstance(table, SymbolTableSection) else []
    segments = {segment["p_type"]: segment["p_flags"] for segment in binary.iter_segments()}
    requirements = binary.get_section_by_name(".gnu.version_r")
    listed = requirements.iter_versions() if isinstance(requirements, GNUVerNeedSection) else ()
    needs = [(library, list(names)) for library, names in listed]
    versions = {each["vna_other"]: each.name for _, names in needs for each in names}
    indices = binary.get_section_by_name(".gnu.version")
    numbers = memoryview(indices.data() if indices else b"").cast("H")
    protections = {
        "PIE": binary["e_type"] == "ET_DYN",
        "RELRO": "PT_GNU_RELRO" in segments,
        "BIND_NOW": "DT_BIND_NOW" in values
        or values.get("DT_FLAGS", 0) & _DF_BIND_NOW
        or values.get("DT_FLAGS_1", 0) & _DF_1_NOW,
        "the stack protector": any(each.name == "__stack_chk_fail" for each in symbols),
        "a stack that is not executable": not segments.get("PT_GNU_STACK", _PF_X) & _PF_X,
    }
    paths = {tag["d_tag"]: vars(tag).get("runpath") or vars(tag).get("rpath") for tag in tags}
    loader = binary.get_section_by_name(".interp")
    copied = _copied_addresses(binary)
    return Interface(
        imports=frozenset(each.name for each in symbols if each["st_shndx"] == "SHN_UNDEF"),
        import_versions={
            each.name: versions[number]
            for each, number in zip(symbols, numbers, strict=False)
            if number in versions
        },
        defined=frozenset(
            each.name
            for each in symbols
            if each["st_shndx"] != "SHN_UNDEF" and each["st_value"] not in copied
        ),
        run_path=tuple(
            filter(None, (paths.get("DT_RUNPATH") or paths.get("DT_RPATH") or "").split(":"))
        ),
        has_old_run_path="DT_RPATH" in paths and "DT_RUNPATH" not in paths,
        has_constructors=max(values.get("DT_INIT_ARRAYSZ", 0), values.get("DT_FINI_ARRAYSZ", 0))
        > binary.elfclass // 8,
        loader=loader.data().rstrip(b"\0").decode() if loader else None,
        exports=frozenset(_exports(binary, symbols, copied)),
        soname=next((vars(tag)["soname"] for tag in tags if tag["d_tag"] == "DT_SONAME"), None),
        needed=frozenset(vars(tag)["needed"] for tag in tags if tag["d_tag"] == "DT_NEEDED"),
        needed_versions={
            str(library.name): frozenset(each.name for each in names) for library, names in needs
        },
        hardening=frozenset(name for name, is_on in protections.items() if is_on),
    )


def _exports(binary: ELFFile, symbols: list[Symbol], copied: set[int]) -> Iterator[str]:
    definitions = binary.get_section_by_name(".gnu.version_d")
    indices = binary.get_section_by_name(".gnu.version")
    versions = {}
    if isinstance(definitions, GNUVerDefSection):
        versions = {each["vd_ndx"]: next(names).name for each, names in definitions.iter_versions()}
    for number, symbol in enumerate(symbols):
        if not _is_offered(symbol) or symbol["st_value"] in copied:
            continue
        index = indices.get_symbol(number)["ndx"] if isinstance(indices, GNUVerSymSection) else ""
        if isinstance(index, int) and (version := versions.get(index & ~_HIDDEN_VERSION)):
            yield f"{symbol.name}{'@' if index & _HIDDEN_VERSION else '@@'}{version}"
        else:
            yield symbol.name


def _copied_addresses(binary: ELFFile) -> set[int]:
    """Where a program keeps copies of its libraries' data, such as stdout. Compilers differ."""
    table = binary.get_section_by_name(".rela.dyn")
    copy_type = {"EM_X86_64": 5, "EM_AARCH64": 1024, "EM_PPC64": 19}.get(binary["e_machine"])
    if not isinstance(table, RelocationSection) or not binary.get_section_by_name(".interp"):
        return set()
    return {
        each["r_offset"] for each in table.iter_relocations() if each["r_info_type"] == copy_type
    }
