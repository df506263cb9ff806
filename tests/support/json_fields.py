"""The JSON fields that tasks have promised, in tests/promises/json.txt.

With HOTFORGE_TEST_RECORD=1 new ones are added there. None is ever removed.
"""

import dataclasses
import os
import typing
from pathlib import Path

FILE = Path(__file__).parents[1] / "promises/json.txt"
_OWN_SHAPE = ("--dry-run", "--rev")
_KEYED_BY_DATA = ("kinds", "stages", "commands", "settings", "result")
_LIKE_THEIR_HOLDER = ("others", "other_metrics", "by_command")


def fields(value, path=""):
    """Each path, with whether it has content to look into."""
    if isinstance(value, list):
        for item in value:
            yield from fields(item, path)
    elif isinstance(value, dict):
        for key, item in value.items():
            name = f"{path}.{'*' if path[1:] in _KEYED_BY_DATA else key}"
            yield name, bool(item)
            yield from fields(item, path if key in _LIKE_THEIR_HOLDER else name)


def declared(kind, path=""):
    """Each path that a type can have. A run shows only those in the lists that it has filled."""
    for inner in typing.get_args(kind):
        yield from declared(inner, path)
    for field in dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ():
        yield f"{path}.{field.name}"
        if field.name not in _LIKE_THEIR_HOLDER:
            yield from declared(field.type, f"{path}.{field.name}")


def _promised(task):
    lines = (line.split() for line in FILE.read_text().splitlines())
    return {name for owner, name in lines if owner == task}


def require(args, document):
    task = "".join([args[0], *(flag for flag in _OWN_SHAPE if flag in args)])
    found = {*fields(document)}
    names, filled = {name for name, _ in found}, {"", *(name for name, full in found if full)}
    # doctor gives only the probes that were asked for.
    due = {name for name in _promised(task) if name.rpartition(".")[0] in filled - {".probes"}}
    assert not due - names, f"{task} no longer gives {sorted(due - names)}"
    require_promised(task, names)


def require_promised(task, names):
    new = sorted(
        name
        for name in names - _promised(task)
        if not name.startswith(".probes.") or os.environ.get("HOTFORGE_TEST_RECORD")
    )
    if new and os.environ.get("HOTFORGE_TEST_RECORD"):
        with FILE.open("a") as stream:
            stream.write("".join(f"{task} {name}\n" for name in new))
    else:
        assert not new, f"{task} has new fields {new}: promise them with HOTFORGE_TEST_RECORD=1"
