"""Reads the journal that `assets/monitor/journal.c` writes during a build.

A moment of the build is an offset in the journal.
"""

import bisect
import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

END = sys.maxsize
"""A moment after the build."""


@dataclass(eq=False)
class Process:
    """One start of a program. Its paths are as the build saw them."""

    start: int
    parent: "Process | None" = field(repr=False)
    time_ns: int
    cwd: str
    program: str
    stdin: str
    argv: list[str]
    variables: bytes = field(repr=False)
    end: int = END
    has_succeeded: bool = False

    @property
    def name(self) -> str:
        return os.path.basename(self.argv[0])

    @property
    def env(self) -> dict[str, str]:
        pairs = (each.partition("=") for each in os.fsdecode(self.variables).split("\0"))
        return {name: value for name, _, value in pairs if name}

    def ancestors(self) -> Iterator["Process"]:
        if self.parent:
            yield self.parent
            yield from self.parent.ancestors()


@dataclass(frozen=True)
class Journal:
    processes: list[Process]
    changes: dict[str, list[tuple[int, str | None]]]
    """For each real path, the moments of its changes, with a file that has its content before."""

    def version(self, path: str, moment: int) -> str | None:
        """The file that has what a path held at that moment. None if there was no such file."""
        changes = self.changes.get(path, [])
        index = bisect.bisect(changes, moment, key=lambda change: change[0])
        if index < len(changes):
            return changes[index][1]
        return path if os.path.isfile(path) else None

    def has_changed(self, path: str, since: int) -> bool:
        return path in self.changes and self.changes[path][-1][0] > since


def read(folder: Path) -> Journal:
    path, offset = folder / "entries", 0
    data = path.read_bytes() if path.exists() else b""
    processes, changes = dict[int, Process](), defaultdict(list)

    def text() -> str:
        nonlocal offset
        start, offset = offset, data.index(b"\0", offset) + 1
        return os.fsdecode(data[start : offset - 1])

    while (moment := offset) < len(data):
        kind, _, rest = text().partition(" ")
        if kind == "change":
            changes[text()].append((moment, f"{folder}/{rest}" if rest else None))
        elif kind == "end":
            start, has_succeeded = map(int, rest.split())
            processes[start].end, processes[start].has_succeeded = moment, bool(has_succeeded)
        else:
            parent, time_ns, argv_bytes, env_bytes = map(int, rest.split())
            cwd, program, stdin = text(), text(), text()
            middle, end = offset + argv_bytes, offset + argv_bytes + env_bytes
            argv = os.fsdecode(data[offset:middle]).removesuffix("\0").split("\0")
            processes[moment] = Process(
                moment, processes.get(parent), time_ns, cwd, program, stdin, argv, data[middle:end]
            )
            offset = end
    return Journal(list(processes.values()), dict(changes))
