"""Reads LLVM's indexed profiles."""

import re
import struct
import tempfile
from pathlib import Path

from hotforge.core import HotforgeError, MissingError, process
from hotforge.probes import Host
from hotforge.probes.internal_api import numbers, search_path

MAGIC = b"\xfflprofi\x81"
ATTRIBUTES = "attributes.csv"
"""A file beside a profile. Each line has a function's symbol, and an attribute for it."""
_FUNCTION = re.compile(
    r"^(.+)\n# Func Hash:\n(\d+)\n# Num Counters:\n\d+\n# Counter Values:\n((?:\d+\n)*)", re.M
)
_TOO_NEW = "unsupported instrumentation profile format version"


def counts(path: Path, tool: str | None = None) -> dict[str, int]:
    """The sum of each function's counters."""
    result: dict[str, int] = {}
    for name, _, total in records(path, tool):
        result[name] = result.get(name, 0) + total
    return result


def records(path: Path, tool: str | None = None) -> list[tuple[str, int, int]]:
    """Each function's name, the hash of its control flow, and the sum of its counters."""
    return [
        (name, int(checksum), sum(map(int, values.split())))
        for name, checksum, values in _FUNCTION.findall(as_text(path, tool))
    ]


def as_text(path: Path, tool: str | None = None) -> str:
    """Any llvm-profdata reads the profiles of earlier versions."""
    for candidate in [tool] if tool else _tools():
        with tempfile.NamedTemporaryFile("r", errors="surrogateescape") as dump:
            finished = process.run([candidate, "merge", "--text", "-o", dump.name, path.absolute()])
            if _TOO_NEW not in finished.stderr.lower():
                finished.check("reading the profile", "make the profile again")
                return dump.read()
    fix = "install LLVM's tools (Debian: apt install llvm), or set LLVM_PROFDATA"
    raise MissingError(f"there is no llvm-profdata that is new enough to read {path}", fix)


def _tools() -> list[str]:
    host = Host()
    versioned = {n for each in search_path(host) for n in host.names(each, r"llvm-profdata-\d+")}
    newest_first = sorted(versioned, key=lambda name: numbers(name[14:]), reverse=True)
    names = filter(None, [host.env("LLVM_PROFDATA"), *newest_first, "llvm-profdata"])
    return list(filter(None, map(host.which, names)))


def require_usable(path: Path) -> None:
    """Raise unless the profile has counts, by its header and by any llvm-profdata that reads it."""
    fix = "see the log of the run that made it; nothing was published"
    try:
        with path.open("rb") as stream:
            magic, _, _, _, table = struct.unpack("<8s4Q", stream.read(40))
            stream.seek(table if magic == MAGIC else 0)
            _, entries = struct.unpack("<2Q", stream.read(16))
    except (OSError, struct.error, OverflowError, ValueError):
        magic, entries = b"", 0
    if magic != MAGIC:
        raise HotforgeError(f"{path} is missing, empty, or no readable LLVM profile", fix)
    try:
        has_counts = bool(entries) and any(counts(path).values())
    except MissingError:
        has_counts = True
    if not has_counts:
        raise HotforgeError(f"the profile {path} is empty: nothing ran", fix)
