"""Reads a project's settings for cibuildwheel, as they apply to its manylinux wheels."""

import os
import platform
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from hotforge.core import settings

PYTHONS = ("cp39", "cp310", "cp311", "cp312", "cp313", "cp314", "cp314t", "cp315", "cp315t")
"""Those that cibuildwheel 4 builds for by default."""
_IMAGE = f"manylinux-{platform.machine()}-image"
_HONOURED = {"build", "skip", "environment", "before-build", "config-settings", _IMAGE}
_HONOURED |= {f"test-{n}" for n in ("command", "requires", "extras", "groups", "sources", "skip")}
_OF_NO_EFFECT = re.compile(
    r"linux|macos|windows|ios|android|pyodide.*|overrides|select|inherit|build-verbosity"
    r"|environment-pass|container-engine|m(any|usl)linux-\w+-image"
)


@dataclass(frozen=True)
class Settings:
    folder: Path
    python: str = ""
    """Such as cp312. Without one, no entry of `overrides` applies."""

    @cached_property
    def table(self) -> dict[str, Any]:
        return table_at(settings.pyproject(self.folder), "tool", "cibuildwheel")

    @property
    def _layers(self) -> list[dict[str, Any]]:
        """Each takes precedence over those before it."""
        listed = self.table.get("overrides")
        overrides = (
            [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
        )
        own = [e for e in overrides if self.python and _selects(e.get("select"), self.python)]
        return [self.table, table_at(self.table, "linux"), *own]

    def _values(self, key: str) -> list[object]:
        """A key's value, with those that it inherits, in their order."""
        variable = f"CIBW_{key.upper().replace('-', '_')}"
        if (given := os.environ.get(f"{variable}_LINUX", os.environ.get(variable))) is not None:
            return [given]
        found = list[object]()
        for layer in (each for each in self._layers if key in each):
            rules = {"append": [*found, layer[key]], "prepend": [layer[key], *found]}
            found = rules.get(str(table_at(layer, "inherit").get(key)), [layer[key]])
        return found

    def words(self, key: str) -> list[str]:
        return [word for value in self._values(key) for word in words_of(value)]

    def command(self, key: str, project: str) -> str:
        """For a shell. `project` is the path that {project} and {package} stand for."""
        lists = ([each] if isinstance(each, str) else each for each in self._values(key))
        line = " && ".join(filter(None, (step for each in lists for step in words_of(each))))
        return _placed(line, shlex.quote(project))

    def assignments(self, project: str) -> str:
        """`environment`, as words for a shell's `export`."""
        found = []
        for value in self._values("environment"):
            pairs = value.items() if isinstance(value, dict) else ()
            found += [value] if isinstance(value, str) else [f'{n}="{v}"' for n, v in pairs]
        return _placed(" ".join(" ".join(found).splitlines()), project).strip()

    def config_settings(self, project: str) -> list[str]:
        """Each as KEY=VALUE."""
        found = []
        for value in self._values("config-settings"):
            for key, given in value.items() if isinstance(value, dict) else ():
                found += [f"{key}={e}" for e in (given if isinstance(given, list) else [given])]
            found += words_of(value)
        return [_placed(each, project) for each in found]

    @property
    def image(self) -> str:
        return next(iter(self.words(_IMAGE)), "manylinux_2_28")

    @property
    def skips_tests(self) -> bool:
        return _selects(self.words("test-skip"), self.python)

    def builds(self, python: str) -> bool:
        """Whether `build`, `skip` and the project's requires-python select that Python."""
        required = table_at(settings.pyproject(self.folder), "project").get("requires-python", "")
        with suppress(InvalidSpecifier):
            if f"3.{python[3:].rstrip('t')}.99" not in SpecifierSet(str(required)):
                return False
        is_wanted = _selects(self.words("build") or "*", python)
        return is_wanted and not _selects(self.words("skip"), python)

    def not_honoured(self) -> list[str]:
        """The keys that would change a manylinux wheel's build, and that hotforge does not read."""
        layers = (each for python in PYTHONS for each in Settings(self.folder, python)._layers)
        keys = {key for layer in layers for key in layer}
        return sorted(key for key in keys - _HONOURED if not _OF_NO_EFFECT.fullmatch(key))


def _selects(patterns: object, python: str) -> bool:
    identifier = f"{python}-manylinux_{platform.machine()}"
    words = " ".join(words_of(patterns)).split()
    return any(fnmatch(identifier, each) for word in words for each in _without_braces(word))


def _without_braces(pattern: str) -> Iterator[str]:
    if not (found := re.fullmatch(r"(.*)\{([^{}]*)\}(.*)", pattern)):
        yield pattern
        return
    choices = found[2].split(",")
    if span := re.fullmatch(r"(\d{1,3})\.\.(\d{1,3})", found[2]):
        choices = [*map(str, range(int(span[1]), int(span[2]) + 1))]
    for each in choices:
        yield from _without_braces(found[1] + each + found[3])


def _placed(text: str, project: str) -> str:
    return re.sub(r"\{(project|package)\}", lambda _: project, text)


def table_at(table: Any, *keys: str) -> dict[str, Any]:
    """It is empty if the keys lead to nothing, or to something else than a table."""
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table if isinstance(table, dict) else {}


def words_of(value: object) -> list[str]:
    """A setting that is a list of texts, or one text with a shell's quoting."""
    if isinstance(value, str):
        with suppress(ValueError):
            return shlex.split(value)
    return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []
