"""A process's regions, parameters and texts. Each is defined once, in C and in the spool."""

from __future__ import annotations

import _thread
import marshal

from hotforge.scorep import spool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MAX_LENGTH = 20_000
"""In characters. An OTF2 record must fit into one chunk of its file."""


def clean(text: str) -> str:
    """Return the text as C and OTF2 can hold it."""
    return text[:_MAX_LENGTH].replace("\0", " ").encode(errors="backslashreplace").decode()


class Definition:
    __slots__ = ("id", "name", "native", "record")

    def __init__(self, number: int, name: str, native: object, record: bytes) -> None:
        self.id = number
        self.name = name
        self.native = native
        self.record = record


class Definitions:
    def __init__(self, native: Any) -> None:
        self._native = native
        self._lock = _thread.RLock()
        self._count = 0
        self.by_key: dict[object, Definition] = {}

    def get(self, key: object, kind: int, name: str, file: str = "", line: int = 0) -> Definition:
        """Return the definition that has this key. The other arguments matter the first time."""
        if found := self.by_key.get(key):
            return found
        with self._lock:
            if key not in self.by_key:
                self.by_key[key] = self._define(kind, clean(name), clean(file), max(line or 0, 0))
            return self.by_key[key]

    def _define(self, kind: int, name: str, file: str, line: int) -> Definition:
        number = self._count
        self._count += 1
        module, colon, _ = name.partition(":")
        group = module.partition(".")[0] if colon else "user"
        native = self._native.define(number, kind, name, group, file, line)
        record = marshal.dumps((spool.DEFINITION, number, kind, name, file, line), 4)
        self._native.write_metadata(record)
        return Definition(number, name, native, record)

    def write_again(self) -> None:
        """Give a forked child's spool the definitions that the child inherited."""
        self._lock = _thread.RLock()
        for definition in list(self.by_key.values()):
            self._native.write_metadata(definition.record)
