"""Decides at which paths a build sees its workspace, and finds those that a result keeps."""

import functools
import os
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from hotforge.core import HotforgeError, cache
from hotforge.pgo.artifacts import objects
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.monitor.launcher import can_mount
from hotforge.pgo.monitor.view import Mount, View
from hotforge.pgo.recording.record import Record
from hotforge.pgo.sources.snapshot import Source, is_code
from hotforge.pgo.wording import listed

_LINE_DIRECTIVE = re.compile(rb'#[ \t]*(?:line)?[ \t]+\d+[ \t]+"(/[^"\n]*)"')


def view_of(source: Source, root: Path, store: cache.Cache, prefix: Path | None) -> View:
    """The view in which the copy in `root` lies where the source does, and $PREFIX is `prefix`.

    What the copy lacks and the build may need stays visible: venvs, tools on PATH, and the cache.
    """
    copy, home, mounts = root / "src", source.home, list[Mount]()
    is_allowed = can_mount(store) and not (home and Path.home().is_relative_to(home))
    if is_allowed and (home or prefix):
        mounts.append(Mount(copy, home or copy))
    for name, real in {**source.borrowed, **_in_use(source, copy)}.items():
        (place := copy / name).parent.mkdir(parents=True, exist_ok=True)
        if mounts and home:
            place.mkdir(exist_ok=True)
            mounts.append(Mount(real, home / name, is_writable=False))
        elif name in source.borrowed and not os.path.lexists(place):
            place.symlink_to(real)
    shown = {store.root: store.root} if home and store.root.is_relative_to(home) else {}
    for real, seen in (
        (shown | ({root / "destination": prefix} if prefix else {})).items() if mounts else ()
    ):
        for folder in (real, Path(View(mounts).real(seen))):
            folder.mkdir(parents=True, exist_ok=True)
        mounts.append(Mount(real, seen))
    return View(mounts)


def _in_use(source: Source, copy: Path) -> Mapping[str, Path]:
    """The folders in the source's own that the environment names, and that the copy lacks."""
    found, home = dict[str, Path](), source.home
    named = [sys.prefix, sys.base_prefix, *(p for v in os.environ.values() for p in v.split(":"))]
    for path in (Path(each) for each in named if home and each.startswith(f"{home}/")):
        assert home
        inside = Path(os.path.normpath(path.relative_to(home)))
        lacking = (
            each for each in [*inside.parents[::-1], inside] if not os.path.lexists(copy / each)
        )
        if (top := next(lacking, None)) and (home / top).is_dir() and top.parts[0] != "..":
            is_left_out = (
                os.path.relpath(home / top, source.original.folder) in source.original.left_out
            )
            found |= {} if is_left_out else {str(top): home / top}
    return found


def notes_on_paths(artifact: Artifact, record: Record, trained: Collection[str]) -> list[str]:
    """Raise if a trained binary or a script needs the workspace, which will be gone.

    A path that is only mentioned, as in the name of a source or in saved flags, gets a note.
    """
    top, mentioning, has_debug_paths = os.fsencode(record.root.parent), set(), False
    origins = functools.cache(lambda: _origins_of_generated_code(record))
    for name, kind in artifact.files.items():
        content = os.fsencode(kind) if "link" in kind else artifact.content(name)
        if top not in content or name.endswith(".a"):
            continue
        is_binary = name in artifact.native
        has_debug_paths |= is_binary
        for before, path in _paths(top, content, is_binary=is_binary):
            if is_binary and path in origins():
                continue
            is_whole = before in b"\0:" if is_binary else before in b" \t\n'\"=:!"
            is_run = name in trained or (not is_binary and kind != "file")
            if is_run and is_whole and os.path.exists(path) and not path.endswith("/tmp"):
                raise HotforgeError(
                    f"{name} has the path {path} in it, which is in hotforge's workspace and will "
                    f"be gone{_why(record)}",
                    "let the program find its files relative to itself or under its prefix, "
                    "or build a folder on a machine that allows user namespaces",
                )
            mentioning.add(name)
    notes = [
        f"a path in hotforge's workspace, which will be gone, is in {listed(mentioning)}"
    ] * bool(mentioning)
    if has_debug_paths and not can_mount(record.store):
        notes.append(
            f"the debug information names a copy of the source{_why(record)}: "
            f"in gdb, give `set substitute-path {record.root}/src .`"
        )
    return notes


def _origins_of_generated_code(record: Record) -> set[str]:
    """The files that `#line` makes `__FILE__` name, such as a parser's grammar."""
    generated = (Path(each) for each in record.journal.changes if is_code(each))
    texts = (each.read_bytes() for each in generated if each.is_file())
    return {os.fsdecode(path) for text in texts for path in _LINE_DIRECTIVE.findall(text)}


def _why(record: Record) -> str:
    return "" if can_mount(record.store) else ", since this machine allows no user namespaces"


def _paths(top: bytes, content: bytes, *, is_binary: bool) -> Iterator[tuple[bytes, str]]:
    """Each path below `top` that names no source, with the byte before it."""
    parts = [content]
    if is_binary:
        loaded = (
            s for s in objects.sections(content) if s.is_loaded and s.kind == objects.PROGRAM_BITS
        )
        parts = [objects.data_of(content, each) for each in loaded]
    for part in parts:
        for found in re.finditer(re.escape(top) + rb"[\w./+-]*", part):
            if not is_code(path := os.fsdecode(found[0])):
                yield part[max(found.start() - 1, 0) : found.start()], path
