"""Reads the files that an instrumented build saves in service. `assets/collector.c` writes them.

A file has three lines: the format with its version, its series with the number of this save, and
the build in JSON. Each of the compiler's own files follows, after a line with its size and name.
The last line has the Adler-32 checksum of all before it.
"""

import io
import json
import re
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass

from packaging.requirements import Requirement

from hotforge.pgo.profiles.bundle import CompilerName

SUFFIX = ".hfcounts"
VERSION = 1

_FORMAT = re.compile(rb"hotforge-counts (\d+)\n")
_MEMBER = re.compile(rb"(\d+) (\w[\w.+-]*\.(?:gcda|profraw))\n")
_TRAILER_BYTES = len(b"end 01234567\n")


@dataclass(frozen=True, kw_only=True)
class CountingBuild:
    """What an instrumented build tells of itself, so that another build can fit its counts."""

    name: str
    source_digest: str
    source_date: int
    compiler: CompilerName
    machine: str
    python_abi: str | None
    build_tools: tuple[str, ...]
    options: Mapping[str, str]
    """The positions of the knobs that decide what the counters count."""
    settings: Mapping[str, str]
    """A digest of each flag's value that the code depends on. The values may hold secrets."""

    def __str__(self) -> str:
        return f"{self.name} (source {self.source_digest[:10]}, {self.compiler})"

    def as_line(self) -> str:
        return json.dumps(asdict(self), sort_keys=True, separators=(",", ":"))


@dataclass(frozen=True)
class CountsFile:
    build: CountingBuild
    series: str
    """The same in every save of one process, or of one file that short processes share."""
    saves: int
    """A later save of a series holds all the counts of an earlier one."""
    members: Mapping[str, bytes]


def parse(data: bytes) -> CountsFile:
    """Raises `ValueError`, with the reason as a clause."""
    stream, end = io.BytesIO(data), len(data) - _TRAILER_BYTES
    if not (found := _FORMAT.fullmatch(stream.readline())):
        raise ValueError("it is cut off, or holds no counts of hotforge's")
    if int(found[1]) != VERSION:
        raise ValueError(f"it has version {int(found[1])} of the format: upgrade hotforge")
    if data[end:] != b"end %08x\n" % zlib.adler32(data[:end]):
        raise ValueError("it is cut off or damaged")
    try:
        (series, saves), build, members = stream.readline().split(), stream.readline(), {}
        while stream.tell() < end and (found := _MEMBER.fullmatch(stream.readline())):
            members[found[2].decode()] = stream.read(int(found[1]))
        if stream.tell() != end:
            raise ValueError
        return CountsFile(_build(build), series.decode(), int(saves), members)
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
        raise ValueError("its content is not valid") from None


def _build(line: bytes) -> CountingBuild:
    table = json.loads(line)
    family, version = table["compiler"]["family"], table["compiler"]["version"]
    if family not in ("gcc", "clang", "rustc") or not version:
        raise ValueError
    return CountingBuild(
        name=str(table["name"]),
        source_digest=str(table["source_digest"]),
        source_date=int(table["source_date"]),
        compiler=CompilerName(family, tuple(map(int, version))),
        machine=str(table["machine"]),
        python_abi=table["python_abi"] and str(table["python_abi"]),
        build_tools=tuple(str(Requirement(each)) for each in table["build_tools"]),
        options={str(knob): str(option) for knob, option in table["options"].items()},
        settings={str(flag): str(digest) for flag, digest in table["settings"].items()},
    )
