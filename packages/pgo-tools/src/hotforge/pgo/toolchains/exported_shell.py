"""Undoes what an export's `env.sh` has done to the caller's environment.

With its scripts in the compilers' place, a plain build would get the profile too.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

MANIFEST = "hotforge-export.json"
"""The file by which an export's folder is known."""

_SET, _WAS = "PGO_SET_", "PGO_WAS_"
"""What `env.sh` made a variable, and what it was: nothing if unset, else = and the value."""


def without_export(env: Mapping[str, str]) -> dict[str, str]:
    """A variable that the user has set since keeps its value."""
    found = {name: value for name, value in env.items() if not name.startswith((_SET, _WAS))}
    for name in (each.removeprefix(_SET) for each in env if each.startswith(_SET)):
        if env.get(name) == env[_SET + name]:
            del found[name]
            if was := env.get(_WAS + name):
                found[name] = was.removeprefix("=")
    if "PATH" in env:
        found["PATH"] = ":".join(each for each in env["PATH"].split(":") if not _is_exported(each))
    return found


def _is_exported(folder: str) -> bool:
    parent, name = os.path.split(folder.rstrip("/"))
    is_bin = name == "bin" and os.path.exists(f"{folder}/cc")
    return is_bin and os.path.exists(os.path.join(parent, MANIFEST))


@contextmanager
def undone() -> Iterator[None]:
    """Probes, builds and workers all read this process's environment, so that is what changes."""
    before = dict(os.environ)
    after = without_export(before)
    changed = {name for name, _ in before.items() ^ after.items()}
    _assign(changed, after)
    try:
        yield
    finally:
        _assign(changed, before)


def _assign(names: set[str], values: Mapping[str, str]) -> None:
    for name in names:
        if name in values:
            os.environ[name] = values[name]
        else:
            os.environ.pop(name, None)
