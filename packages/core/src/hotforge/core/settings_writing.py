"""Adds to a project's settings, leaving all else that is there as it is."""

import codecs
import json
import shutil
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomlkit

from hotforge.core import files, settings
from hotforge.core.errors import UsageError


def add(
    folder: Path, section: str, values: Mapping[str, object], remarks: Sequence[str], dry_run: bool
) -> tuple[Path, str]:
    """Returns the file and the new text."""
    path, table = folder / "hotforge.toml", section
    # A new hotforge.toml would hide what pyproject.toml sets.
    if not path.exists() and "hotforge" in settings.pyproject(folder).get("tool", {}):
        path, table = folder / "pyproject.toml", f"tool.hotforge.{section}"
    lines = [f"[{table}]", *(f"{key} = {_toml(value)}" for key, value in values.items())]
    text = "".join(f"{line}\n" for line in (*lines, *(f"# {each}" for each in remarks)))
    has_section = bool(settings.read_file(folder)[1].get(section))
    before = path.read_bytes() if path.exists() else f"version = {settings.VERSION}\n".encode()
    added = ("\n" if before.endswith(b"\n") else "\n\n") + text
    after = before + added.replace("\n", "\r\n" if b"\r\n" in before else "\n").encode()
    try:
        tomllib.loads(after.removeprefix(codecs.BOM_UTF8).decode())
    except tomllib.TOMLDecodeError:
        has_section = True
    if has_section and not dry_run:
        raise UsageError(
            f"{path} has [{table}] already, and was left alone",
            "give the flags to change, or see with --dry-run what init would write",
        )
    if not dry_run:
        _write(path, after)
    return path, text


def update(folder: Path, section: str, values: Mapping[str, object]) -> tuple[Path, str]:
    """Set some keys of a section that is there. Returns the file, and the lines of those keys."""
    path = settings.read_file(folder)[0]
    before = path.read_bytes()
    document = tomlkit.parse(before.decode("utf-8-sig").replace("\r\n", "\n"))
    table: Any = document
    for key in ("tool", "hotforge", section) if path.name == "pyproject.toml" else (section,):
        table = table[key]
    table.update(values)
    text = tomlkit.dumps(document).replace("\n", "\r\n" if b"\r\n" in before else "\n")
    _write(path, text.encode("utf-8-sig" if before.startswith(codecs.BOM_UTF8) else "utf-8"))
    return path, tomlkit.dumps(values)


def _write(path: Path, content: bytes) -> None:
    with files.replacing(real := path.resolve()) as partial:
        partial.write_bytes(content)
        if real.exists():
            shutil.copymode(real, partial)


def _toml(value: object) -> str:
    """For text, lists of text and switches, JSON is TOML but for one character."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
