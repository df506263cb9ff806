"""Turns places in binaries into functions and lines of source."""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from hotforge.core import cache, process
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.artifacts.symbols import Functions
from hotforge.pgo.profiles.functions import demangled
from hotforge.pgo.workloads import attribution, libc

_WITHOUT_SYMBOLS = ["memmove", "memset", "memcmp", "memchr", "memrchr", "strlen", "strnlen"]
_WITHOUT_SYMBOLS += ["strcmp", "strncmp", "strchr", "strchrnul", "strrchr", "strcpy", "strncpy"]
"""glibc has a version of each for each processor, and stripping removes their names."""
_PLACE = re.compile(r"(.*):(\d+|\?)(?: \(discriminator \d+\))?")
_MAX_NAME = 80


class Frame(NamedTuple):
    function: str
    binary: str
    path: str = ""
    line: int = 0
    is_allocator: bool = False


Place = tuple[str, int]
"""A binary, and an offset in it."""


def frames_at(
    places: Iterable[Place],
    artifact: Artifact,
    own: Collection[str],
    with_lines: Mapping[str, bytes],
    store: cache.Cache,
) -> dict[Place, list[Frame]]:
    """For each place, the functions that are inlined there, and last the one that holds them.

    `with_lines` has some of the `own` binaries with line tables. Their functions may lie elsewhere.
    """
    offsets, found = defaultdict(list), dict[Place, list[Frame]]()
    for binary, offset in set(places):
        offsets[binary].append(offset)
    for binary, listed in offsets.items():
        content = Path(binary).read_bytes() if binary[:1] == "/" and os.path.isfile(binary) else b""
        functions = Functions(artifact.unstripped(binary) if binary in own else content)
        lines = _lines(functions, listed, with_lines[binary], store) if binary in with_lines else {}
        unnamed = _unnamed_in(binary)
        for offset in listed:
            name = functions.at(offset) or next((n for n, r in unnamed.items() if offset in r), "")
            allocates = attribution.is_allocator(name, binary)
            outermost = Frame(name or os.path.basename(binary) or "generated code", binary)
            inlined = [Frame(f, binary, path, n) for f, path, n in lines.get(offset, ())]
            found[binary, offset] = inlined or [outermost._replace(is_allocator=allocates)]
    symbols = sorted({each.function for frames in found.values() for each in frames})
    names = dict(zip(symbols, map(shortened, demangled(symbols)), strict=True))
    return {
        place: [each._replace(function=names[each.function]) for each in frames]
        for place, frames in found.items()
    }


def _unnamed_in(path: str) -> dict[str, range]:
    names = _WITHOUT_SYMBOLS if os.path.basename(path).startswith("libc.") else ()
    return {name.replace("memmove", "memcpy"): libc.offsets_of(name, path) for name in names}


def _lines(
    functions: Functions, offsets: Iterable[int], with_lines: bytes, store: cache.Cache
) -> dict[int, list[tuple[str, str, int]]]:
    """A function counts as the same in both binaries if its name and its size are."""
    starts = {(name, size): address for address, _, size, name in Functions(with_lines).listed()}
    located = ((offset, functions.locate(offset)) for offset in offsets)
    addresses = {o: starts[at[:2]] + at[2] for o, at in located if at and at[:2] in starts}
    with store.scratch() as scratch:
        (scratch / "binary").write_bytes(with_lines)
        (scratch / "addresses").write_text(" ".join(map(hex, addresses.values())))
        program = shutil.which("llvm-addr2line") or "addr2line"
        argv = [program, "-afi", "-e", "binary", "@addresses"]
        finished = process.run(
            argv, cwd=scratch, kept_bytes=1 << 30, decoding_errors="surrogateescape"
        )
    chains = read_addr2line(finished.check("reading line tables", "install binutils").stdout)
    return {offset: chains.get(address, []) for offset, address in addresses.items()}


def read_addr2line(text: str) -> dict[int, list[tuple[str, str, int]]]:
    """Each address with its functions, files and lines, the innermost first."""
    _, *parts = re.split(r"(?m)^0x([0-9a-f]+)\n", text)
    found = {}
    for address, rest in zip(parts[::2], parts[1::2], strict=True):
        rows = rest.splitlines()
        places = zip(rows[::2], map(_PLACE.fullmatch, rows[1::2]), strict=False)
        found[int(address, 16)] = [
            (name, at[1], int(at[2])) for name, at in places if at and at[2] not in ("0", "?")
        ]
    return found


def shortened(name: str) -> str:
    """A demangled name without its types: std::vector<int>::at(size_t) is std::vector<>::at."""
    name = re.sub(r"\(anonymous namespace\)::|__cxx11::|\[abi:\w+\]|::h[0-9a-f]{16}$", "", name)
    name = re.sub(r"(?<=\w)(\.(?!so\b)[a-z_]+[.\d]*)+$| \[clone .*", "", name)
    name = re.sub(r"^<(\S+?)(<.*>)? as .*>(?=::\w)", r"\1", name)
    kept, depth = [], 0
    for token in re.findall(r"operator ?(?:new|delete|\(\)|[-<>=!]+)|->|.", name):
        depth -= token in ">)" and depth > 0
        kept += [token] * (depth == 0 and token not in "()")
        depth += token in "<("
    words = re.split(
        r"(?<!operator) ", re.sub(r"( (const|volatile|&&?))+(?=::|$)", "", "".join(kept))
    )
    return words[-1][-_MAX_NAME:] or name[:_MAX_NAME]
