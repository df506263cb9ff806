"""Settings: a flag, then a HOTFORGE_* variable, then the settings file."""

import math
import os
import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from hotforge.core.errors import UsageError, suggest

VERSION = 1
MAX_FILE_BYTES = 1 << 20

T = TypeVar("T")

Reader = Callable[[object], object]
"""Converts a value as it was typed or saved. Its `ValueError` says what was expected."""

Schema = Mapping[str, Mapping[str, Reader]]
"""Section, then key."""


@dataclass(frozen=True)
class Declaration:
    """What a flag, its variable, its key in the file and its line in the reference come from."""

    reader: Reader
    help: str
    is_saved: bool
    """Whether a variable or the settings file can set it."""
    is_repeatable: bool


def setting(default: T, reader: Reader, help: str, *, saved: bool = True) -> T:
    """Declare a field of a dataclass as a setting."""
    declared = Declaration(reader, help, saved, is_repeatable=isinstance(default, tuple))
    return field(default=default, metadata={"setting": declared})


def declarations(model: type) -> dict[str, Declaration]:
    """The settings of a dataclass by their Python names, its own before those that it inherits."""
    declared = {each.name: each.metadata["setting"] for each in fields(model)}
    names = (name for group in model.__mro__[:-1] for name in group.__annotations__)
    return {name: declared[name] for name in names}


def keys_of(*models: type) -> dict[str, Reader]:
    """The section of a `Schema` that holds the saved settings of these dataclasses."""
    return {
        name.replace("_", "-"): declared.reader
        for model in models
        for name, declared in declarations(model).items()
        if declared.is_saved
    }


def text(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError("some text")
    return value


def texts(value: object) -> tuple[str, ...]:
    return tuple(map(text, value if isinstance(value, list | tuple) else [value]))


def switch(value: object) -> bool:
    word = str(value).strip().lower()
    if word not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise ValueError("true or false")
    return word in ("1", "true", "yes", "on")


def number(value: object) -> float:
    try:
        result = float(str(value))
    except ValueError:
        result = math.nan
    if not 0 <= result < math.inf:
        raise ValueError("a number that is not negative, such as 30 or 0.5")
    return result


def duration(value: object) -> float:
    """Read 90s, 10m or 1.5h as seconds. A bare number is seconds too."""
    match = re.fullmatch(r"(.*?) ?(s|m|min|h)?", str(value).strip(), re.DOTALL)
    assert match
    try:
        amount = number(match[1])
    except ValueError:
        raise ValueError("a time such as 90s, 10m or 1h") from None
    return amount * {"s": 1, "m": 60, "h": 3600}[(match[2] or "s")[0]]


def count(value: object) -> int:
    if not re.fullmatch(r"\d{1,18}", str(value).strip()):
        raise ValueError("a whole number")
    return int(str(value))


def convert(reader: Reader, value: object, where: str) -> Any:
    try:
        return reader(value)
    except ValueError as expected:
        raise UsageError(f"{where} cannot be {_shown(value)}", f"give {expected}") from None


def _shown(value: object) -> str:
    """Python refuses to print a number of thousands of digits, which TOML allows in hexadecimal."""
    try:
        return repr(value)[:300]
    except ValueError:
        return "so long a number"


def resolve(schema: Schema, section: str, flags: Mapping[str, object]) -> dict[str, Any]:
    """The value of each of `flags` that is set anywhere. Keys are spelt as Python names.

    A flag that was not given is None.
    """
    origin, tables = _read_checked(schema, Path())
    _check_variables(schema, section)
    result = {}
    for name, flag in flags.items():
        key = name.replace("_", "-")
        variable = _variable(section, key)
        for where, value in (
            (f"--{key}", flag),
            (variable, os.environ.get(variable) or None),
            (f"{section}.{key} in {origin}", tables.get(section, {}).get(key)),
        ):
            if value is not None:
                result[name] = convert(schema[section][key], value, where)
                break
    return result


def saved(schema: Schema, section: str, folder: Path) -> dict[str, Any]:
    """What the settings file in that folder says. Keys are spelt as there."""
    origin, tables = _read_checked(schema, folder)
    return {
        key: convert(schema[section][key], value, f"{section}.{key} in {origin}")
        for key, value in tables.get(section, {}).items()
    }


def _variable(section: str, key: str) -> str:
    return f"HOTFORGE_{section}_{key}".upper().replace("-", "_")


def _check_variables(schema: Schema, section: str) -> None:
    known = [_variable(section, key) for key in schema[section]]
    for name in os.environ:
        if name.startswith(_variable(section, "")) and name not in known:
            raise UsageError(f"the variable {name} is no setting", suggest(name, known))


def read_toml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_FILE_BYTES:
        cause = f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB for settings"
        raise UsageError(cause, "check that it is the right file, and keep data elsewhere")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except RecursionError:
        raise UsageError(f"cannot read {path}: it is nested too deeply", "flatten it") from None
    except ValueError as error:  # Also bytes that are not UTF-8, and numbers that are too long.
        raise UsageError(
            f"cannot read {path}: {error}", "correct it, and save it as TOML in UTF-8"
        ) from None


def pyproject(folder: Path) -> dict[str, Any]:
    path = folder / "pyproject.toml"
    return read_toml(path) if path.is_file() else {}


def read_file(folder: Path) -> tuple[Path, dict[str, Any]]:
    """Return the path and the sections of the settings file in that folder."""
    path, saved = folder / "hotforge.toml", {}
    if path.is_file():
        saved = read_toml(path)
    else:
        path, tool = folder / "pyproject.toml", pyproject(folder).get("tool")
        saved = tool.get("hotforge", {}) if isinstance(tool, dict) else {}
    if not isinstance(saved, dict):
        raise UsageError(f"tool.hotforge in {path} is not a table", "write [tool.hotforge.pgo]")
    if (version := saved.pop("version", VERSION)) != VERSION:
        raise UsageError(
            f"{path} holds settings of version {_shown(version)}; "
            f"this hotforge reads version {VERSION}",
            "upgrade hotforge, or correct `version`",
        )
    return path, saved


def _read_checked(schema: Schema, folder: Path) -> tuple[Path, dict[str, Any]]:
    """Refuse unknown keys. A section that resembles none in `schema` is another package's."""
    path, saved = read_file(folder)
    for section, table in saved.items():
        if section not in schema or not isinstance(table, dict):
            if isinstance(table, dict) and not get_close_matches(section, schema):
                continue
            homes = [f"move it under [{name}]" for name in schema if section in schema[name]]
            fix = " or ".join(homes) or suggest(f"[{section}]", (f"[{s}]" for s in schema))
            raise UsageError(f"unknown setting {section!r} in {path}", fix)
        for key in table.keys() - schema[section].keys():
            raise UsageError(
                f"unknown setting {section}.{key} in {path}", suggest(key, schema[section])
            )
    return path, saved
