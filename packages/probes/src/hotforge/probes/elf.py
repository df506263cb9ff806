"""Whether a binary uses MPI, from its ELF data alone."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence

from hotforge.core.errors import UsageError
from hotforge.probes.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MPI_LIBRARY = r"lib(p?mpi|mpich|mpifort|mpi(ch)?cxx|mpichfort|mpi\+\+|mpi_\w+)\.so(\.\d+)*"
_MPI_CALL = r"P?MPI_[A-Z][a-z]\w*|mpi_init(_thread)?_"
_STRIPPED_MARKS = ((b"MPIR_CVAR_", b"MPI_Init"), (b"ompi_mpi_init", b"MPI_INIT"))
_SYSTEM_FOLDERS = ("/lib64", "/usr/lib64", "/lib", "/usr/lib")


class _Binary(Record):
    has_mpi: bool
    needed: Sequence[str] = ()
    rpath: Sequence[str] = ()
    runpath: Sequence[str] = ()


def uses_mpi(path: str | os.PathLike[str]) -> bool:
    """Whether a program or library holds MPI, or links it at any depth. It is never run."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        raise UsageError(f"cannot read the file {path}", "give the path of a program or a library")
    by_variable = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    system = [*_configured("/etc/ld.so.conf", set()), *_SYSTEM_FOLDERS]
    pending: list[tuple[str, Sequence[str]]] = [(os.path.realpath(path), ())]
    seen = set()
    while pending:
        current, inherited = pending.pop()
        binary = _read(current)
        names = map(os.path.basename, binary.needed)
        if binary.has_mpi or any(re.fullmatch(_MPI_LIBRARY, name) for name in names):
            return True
        rpath = [*binary.rpath, *inherited]
        folders = [*([] if binary.runpath else rpath), *by_variable, *binary.runpath, *system]
        for name in binary.needed:
            places = [name] if "/" in name else [f"{each}/{name}" for each in folders if each]
            found = next(filter(os.path.isfile, places), None)
            if found and os.path.realpath(found) not in seen:
                seen.add(os.path.realpath(found))
                pending.append((found, rpath))
    return False


def _read(path: str) -> _Binary:
    from elftools.common.exceptions import ELFError
    from elftools.construct.core import ConstructError
    from elftools.elf.elffile import ELFFile

    try:
        with open(path, "rb") as stream:
            elf: Any = ELFFile(stream)
            tags = [tag for part in elf.iter_segments("PT_DYNAMIC") for tag in part.iter_tags()]

            def folders(kind: str) -> list[str]:
                joined = ":".join(getattr(tag, kind) for tag in tags if hasattr(tag, kind))
                origin = os.path.dirname(os.path.abspath(path))
                joined = joined.replace("${ORIGIN}", origin).replace("$ORIGIN", origin)
                return list(filter(None, joined.split(":")))

            needed = [tag.needed for tag in tags if hasattr(tag, "needed")]
            return _Binary(_has_mpi(elf), needed, folders("rpath"), folders("runpath"))
    except (ELFError, ConstructError, OSError, ValueError, OverflowError, AssertionError):
        return _Binary(False)


def _has_mpi(elf: Any) -> bool:
    for table in (*elf.iter_sections("SHT_DYNSYM"), *elf.iter_sections("SHT_SYMTAB")):
        names = table.stringtable.data()
        if b"MPI_" not in names and b"mpi_init" not in names:
            continue
        for symbol in table.iter_symbols():
            if symbol["st_shndx"] != "SHN_UNDEF":
                # Serial stand-ins define MPI_Init too, but not the profiling interface.
                if symbol.name == "PMPI_Init":
                    return True
            elif symbol["st_info"]["bind"] != "STB_WEAK" and re.fullmatch(_MPI_CALL, symbol.name):
                return True
    if any(elf.iter_sections("SHT_SYMTAB")) or not (part := elf.get_section_by_name(".rodata")):
        return False
    constants = part.data()
    return any(all(mark in constants for mark in marks) for marks in _STRIPPED_MARKS)


def _configured(path: str, seen: set[str]) -> Iterator[str]:
    import glob

    if path in seen or not os.access(path, os.R_OK):
        return
    seen.add(path)
    with open(path, errors="replace") as stream:
        lines = [line.partition("#")[0].strip() for line in stream]
    for line in lines:
        if line.startswith("include "):
            for each in sorted(glob.glob(os.path.join(os.path.dirname(path), line[8:].strip()))):
                yield from _configured(each, seen)
        elif line.startswith("/"):
            yield line
