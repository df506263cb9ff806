"""The Python interpreters on this machine."""

import os
import re
from collections.abc import Iterator

from hotforge.probes.host import Host, search_path
from hotforge.probes.record import Record
from hotforge.probes.result import Result, Unknown, missing, ok
from hotforge.probes.text import numbers

_NAME = r"python(\d(\.\d+t?)?)?"
_QUERY = (
    "import sys; sys.stdout.write('%d|%d|%d|' % sys.version_info[:3]"
    " + getattr(sys, 'abiflags', '') + '|' + sys.executable + '\\n')"
)


class Python(Record):
    version: str
    path: str
    abi: str
    """As in the names of extension modules: 311, 37m, 313t."""
    free_threaded: bool


def pythons(host: Host) -> Result[tuple[Python, ...]]:
    found = tuple(sorted(interpreters(host), key=lambda each: numbers(each.version)))
    if not found:
        return missing("there is no Python on PATH", "add one's bin folder to PATH")
    names = (each.version + "t" * each.free_threaded for each in found)
    return ok(found, ", ".join(dict.fromkeys(names)))


def interpreters(host: Host) -> list[Python]:
    """List the interpreters in the order of PATH."""
    paths = dict.fromkeys(
        host.realpath(f"{folder}/{name}")
        for folder in dict.fromkeys(_folders(host))
        for name in host.names(folder, _NAME)
    )
    found, hung = [], None
    for path in paths:
        try:
            found.append(describe(host, path))
        except Unknown as why:
            hung = hung or why
    if hung and not any(found):
        raise hung
    return list(dict.fromkeys(filter(None, found)))


def describe(host: Host, path: str) -> Python | None:
    """Describe the interpreter that `path` really starts."""
    output = host.run([path, "-ESc", _QUERY])
    fields = output.text.partition("\n")[0].split("|", 4)
    if not output.ok or len(fields) < 5 or not fields[4]:
        return None
    major, minor, patch, flags, real = fields
    real = real if real == path else host.realpath(real)
    return Python(f"{major}.{minor}.{patch}", real, f"{major}{minor}{flags}", "t" in flags)


def from_abi(tag: str) -> tuple[str, bool] | None:
    """313t gives ("3.13", True): the version, and whether it is free-threaded."""
    match = re.fullmatch(r"(?:cpython-|cp)?(\d)(\d+)([dmut]*)", tag)
    return (f"{match[1]}.{match[2]}", "t" in match[3]) if match else None


def _folders(host: Host) -> Iterator[str]:
    """Yield PATH's folders, with shims replaced by their version manager's interpreters."""
    for folder in map(host.realpath, search_path(host)):
        top, name = os.path.split(folder)
        homes = (f"{top}/versions", f"{top}/installs/python") if name == "shims" else ()
        real = [f"{home}/{each}/bin" for home in homes for each in host.names(home, r"[^.].*")]
        yield from real or [folder]
