"""A new object gets line tables for the report. They are kept from the links that are delivered."""

import re
from collections.abc import Sequence
from pathlib import Path

from hotforge.core import process
from hotforge.pgo.recording.record import Unit

_DEBUG_LEVEL = re.compile(r"-g(gdb|dwarf.*|line-.*|mlt)?\d?")


def can_be_added(unit: Unit, recipe_flags: Sequence[str]) -> bool:
    """They cannot be removed again from other debug information, or from the project's LTO code."""
    flags = (*(each[0] for each in unit.flags), *recipe_flags)
    levels = [flag for flag in flags if _DEBUG_LEVEL.fullmatch(flag)]
    return levels[-1:] in ([], ["-g0"]) and unit.lto_switch != "-flto"


def may_have_cost_counts(compiled: process.Finished) -> bool:
    """In nested endless loops they change clang's control flow, so that its counts do not fit."""
    return "(hash mismatch)" in compiled.stderr


def set_aside(object_file: Path) -> None:
    object_file.rename(whole := _with_lines(object_file))
    argv: list[str | Path] = ["objcopy", "--strip-debug", "--keep-file-symbols", whole, object_file]
    process.run(argv).check("removing line tables", "install binutils")


def restored(object_file: Path) -> Path:
    """The object as it was before `set_aside`, if that was called."""
    return whole if (whole := _with_lines(object_file)).exists() else object_file


def _with_lines(object_file: Path) -> Path:
    return object_file.with_stem("with-lines")
