"""The digests of files outside the cache, remembered so that a file is read once per change."""

import json
import os
import time
from pathlib import Path
from typing import NamedTuple

from hotforge.core import files, places
from hotforge.core.identity import file_identity

_MAX_FILES = 50_000
_MAX_BYTES = 1 << 30
"""A larger file would take too long to read, so its identity stands for its content."""
_COARSEST_TICK_NS = 2 * 10**9
"""A file that changed this shortly before it was read may change again and keep its times."""


class Seen(NamedTuple):
    identity: list[int]
    digest: str
    time_ns: int
    since_ns: int
    """When the file was first seen with this content."""


class Digests:
    def __init__(self) -> None:
        self.path = Path(places.cache_root(), "entries/digests/files/seen.json")
        saved = json.loads(self.path.read_bytes()) if self.path.exists() else {}
        self.earlier = {path: Seen(*each) for path, each in saved.items()}
        self.new: dict[str, Seen] = {}

    def of(self, path: str) -> str:
        identity, seen = list(file_identity(path)), self.earlier.get(path)
        if seen and seen.identity == identity and seen.time_ns > identity[-1] + _COARSEST_TICK_NS:
            return seen.digest
        if os.path.getsize(path) > _MAX_BYTES:
            return str(identity)
        now = time.time_ns()
        digest = files.file_digest(Path(path))
        since = seen.since_ns if seen and seen.digest == digest else now
        self.new[path] = Seen(identity, digest, now, since)
        return digest

    def was_the_same_at(self, path: str, time_ns: int) -> bool:
        """Whether the file is known to have had its present content before that time."""
        seen = self.earlier.get(path)
        return bool(seen and seen.since_ns <= time_ns and seen.digest == self.of(path))

    def save(self) -> None:
        """Of two jobs that save at once, one loses its additions, which only costs time."""
        if self.new:
            known = {**self.earlier, **self.new} if len(self.earlier) < _MAX_FILES else self.new
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with files.replacing(self.path) as partial:
                partial.write_text(json.dumps(known))
