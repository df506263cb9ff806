"""Reads a source as the plain compiler saw it, and finds the files that it is made of."""

import functools
import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hotforge.core import HotforgeError, cache, files, process
from hotforge.core.identity import file_identity
from hotforge.pgo.artifacts import objects
from hotforge.pgo.profiles.bundle import CompilerName
from hotforge.pgo.recording import command_line
from hotforge.pgo.recording.record import Record, Unit

LINE_MARKER = re.compile(rb'(?m)^# \d+ "((?:[^"\\\n]|\\.)*)"(.*)\n')
_OWN_TEMPLATE = re.compile(rb"\b(?:template|inline)\b[^;{}]*?(\w+)\s*[({]")


class InputsChangedError(HotforgeError):
    def __init__(self, path: str) -> None:
        super().__init__(
            f"{path} changed while it was being built from", "run this again once it stays as it is"
        )
        self.args = (path,)


@dataclass(frozen=True, kw_only=True)
class Preprocessed:
    text: Path
    key: str
    """Covers all that the plain compiler was given."""
    compiler: CompilerName
    changed_later: Sequence[str]
    """The files that it read and that the build changed afterwards."""
    outside: Mapping[str, str]
    """The digest of each file that it read outside the workspace."""
    own_templates: frozenset[str]
    """The templates and inline functions that it defines, of which no header has the code."""
    problem: str = ""
    """Why it cannot be compiled again."""


def of(record: Record, unit: Unit) -> Preprocessed:
    started, changed, problem = unit.call.process, list[str](), ""
    path = record.place(started, unit.source.path)
    source = record.content(path, started.start) or b""
    while True:  # A header's earlier version may include others.
        text, problem = _text(record, unit, changed) if source else (b"", "it is gone")
        spelt = {_unquoted(found[1]) for found in LINE_MARKER.finditer(text)}
        read = {path, *filter(os.path.isfile, (record.place(started, each) for each in spelt))}
        if not (more := record.outdated(unit.call, read).keys() - changed):
            break
        changed += sorted(more)
    text, outside = text or source, sorted(p for p in read if not p.startswith(f"{record.root}/"))
    unrecorded = (each for each in sorted(read) if each not in record.journal.changes)
    newer = [
        p for p in unrecorded if os.path.exists(p) and os.stat(p).st_ctime_ns > started.time_ns
    ]
    is_edited = record.edited_object(unit)
    if newer and not problem and not is_edited and not _gives_plain_object(record, unit, changed):
        if newer[0] in outside:
            raise InputsChangedError(newer[0])
        problem = f"the build changed {os.path.basename(newer[0])} after it had compiled it"
    folder = record.steps.folder(
        "text", (unit.name, record.edit), lambda f: (f / "text").write_bytes(text)
    )
    return Preprocessed(
        text=folder / "text",
        key=cache.key(
            files.file_digest(folder / "text"),
            unit.flags,
            started.cwd,
            _code(record.object_of(unit)),
        ),
        compiler=compiler_of(unit.call.program),
        changed_later=changed,
        outside={each: digest_of(each) for each in outside},
        own_templates=frozenset(map(os.fsdecode, _OWN_TEMPLATE.findall(source))),
        problem=problem,
    )


def _unquoted(name: bytes) -> str:
    return os.fsdecode(name.decode("unicode_escape").encode("latin-1"))


def _text(record: Record, unit: Unit, changed: Sequence[str]) -> tuple[bytes, str]:
    """Fortran and preprocessed sources give no text."""
    if unit.source.language == "fortran":
        return b"", ""
    with record.store.scratch() as scratch:
        words = [*command_line.joined(without_precompiled(unit)), "-w", "-E", *unit.operand()]
        finished = record.replay(
            unit.call, [unit.call.program, *words, "-o", scratch / "i"], changed
        )
        text = (scratch / "i").read_bytes() if (scratch / "i").exists() else b""
    return text, "" if finished.ok else f"it no longer compiles: {first_error(finished)}"


def without_precompiled(unit: Unit) -> list[command_line.Argument]:
    """CMake gives clang a header both as text and precompiled, which fits only the plain flags."""
    flags = list(unit.flags)
    while ("-Xclang", "-include-pch") in flags:
        del flags[(place := flags.index(("-Xclang", "-include-pch"))) : place + 2]
    return flags


def first_error(finished: process.Finished) -> str:
    lines = finished.stderr.strip().splitlines() or ["the compiler gives no reason"]
    return next((each for each in lines if re.search(r"\berror\b", each)), lines[0])[:300]


def _code(content: bytes) -> str:
    """Debug information may name a folder, where a compiler cache gave the object."""
    try:
        loaded = [
            objects.data_of(content, s)
            for s in objects.sections(content)
            if s.is_loaded and s.kind == objects.PROGRAM_BITS
        ]
    except ValueError:
        return ""
    return hashlib.sha256(b"".join(loaded)).hexdigest()


def _gives_plain_object(record: Record, unit: Unit, changed: Sequence[str]) -> bool:
    return _code(record.compile_again(unit, changed)) == _code(record.object_of(unit))


def digest_of(path: str) -> str:
    return _digest(path, file_identity(path)) if os.path.exists(path) else ""


@functools.cache
def _digest(path: str, identity: tuple[int, ...]) -> str:
    return files.file_digest(Path(path))


@functools.cache
def macros_of(program: str) -> dict[str, str]:
    """Those that a compiler defines by itself."""
    return macros_in(process.run([program, "-dM", "-E", "-x", "c", os.devnull]).stdout)


def macros_in(listing: str) -> dict[str, str]:
    return dict(re.findall(r"(?m)^#define (\w+) ?(.*)", listing))


def compiler_of(program: str) -> CompilerName:
    macros = macros_of(program)
    names = ("__GNUC__", "__GNUC_MINOR__", "__GNUC_PATCHLEVEL__")
    if is_clang := "__clang__" in macros:
        names = ("__clang_major__", "__clang_minor__", "__clang_patchlevel__")
    return CompilerName("clang" if is_clang else "gcc", tuple(int(macros.get(n, 0)) for n in names))
