"""Tells whose code a sample fell in: the build's own, an allocator's, a library's, and so on."""

import os
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from hotforge.pgo.artifacts import elf
from hotforge.pgo.artifacts.symbols import Functions
from hotforge.pgo.workloads import libc

STRCMP = "strcmp in libc"

_ALLOCATOR_FILE = re.compile(r"lib(mi|je|tc|sn)malloc.*")
_ALLOCATOR_FUNCTION = re.compile(
    r"(__libc_|_int_|posix_)?(malloc|c?free|calloc|realloc|memalign|aligned_alloc)"
    r"|malloc_consolidate|unlink_chunk.*|sysmalloc|_Z(n[wa]m|d[la]Pv).*|(_?mi|je|_rjem)_\w+"
)
_WITH_AN_ALLOCATOR = re.compile(r"lib(c|stdc\+\+|c\+\+)[.-].*")
_INTERPRETER = re.compile(r"(lib)?(python|pypy|perl|ruby|php|node|lua|jvm|[bd]ash)[-\d.t]*(so.*)?")


class Place(NamedTuple):
    kind: str
    name: str
    file: str


def is_allocator(function: str, path: str) -> bool:
    name = os.path.basename(path)
    return bool(_ALLOCATOR_FUNCTION.fullmatch(function) or _ALLOCATOR_FILE.fullmatch(name))


def of_own_binary(name: str, content: bytes, samples: Mapping[int, int]) -> Counter[Place]:
    """Time in a binary that the build made, by function."""
    functions, found = Functions(content), Counter[Place]()
    for offset, time in samples.items():
        function = functions.at(offset) or f"unnamed code in {os.path.basename(name)}"
        if is_allocator(function, name):
            found[Place("allocator", "allocator", name)] += time
        else:  # gcc adds .cold, .isra.0 and so on to the parts and copies of a function.
            found[Place("own", re.sub(r"(\.[a-z_]+[.\d]*)+$", "", function), name)] += time
    return found


def of_other_file(path: str, samples: Mapping[int, int]) -> Counter[Place]:
    name, total = os.path.basename(path), sum(samples.values())
    if _ALLOCATOR_FILE.fullmatch(name):
        return Counter({Place("allocator", "allocator", path): total})
    if _INTERPRETER.fullmatch(name):
        return Counter({Place("interpreter", name, path): total})
    if not os.path.isfile(path):
        return Counter({Place("other", path or "generated code", ""): total})
    allocating = 0
    if _WITH_AN_ALLOCATOR.fullmatch(name):
        functions = Functions(Path(path).read_bytes())
        # In a stripped glibc, malloc's static functions lie just before the ones that it exports.
        allocating = sum(
            time
            for offset, time in samples.items()
            if _ALLOCATOR_FUNCTION.fullmatch(functions.at(offset) or functions.after(offset) or "")
        )
    offsets = libc.offsets_of("strcmp", path) if name.startswith("libc.") else ()
    comparing = sum(time for offset, time in samples.items() if offset in offsets)
    kind = "library" if elf.is_library(name) else "program"
    return +Counter(
        {
            Place(kind, name, path): total - allocating - comparing,
            Place(kind, STRCMP, path): comparing,
            Place("allocator", "allocator", path): allocating,
        }
    )
