"""The finished steps of one run. Candidates share them, and a killed run goes on from them."""

import functools
import os
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from hotforge.core import cache, files

T = TypeVar("T")


@dataclass(frozen=True)
class Steps:
    root: Path

    def folder(self, kind: str, key: object, fill: Callable[[Path], object]) -> Path:
        """The step's folder. If the step is not done, `fill` gets an empty folder to do it in."""
        (self.root / "tmp").mkdir(parents=True, exist_ok=True)
        return cache.Cache(self.root).entry(kind, cache.key(key), fill, quiet=True)

    def new_folder(self) -> Path:
        """An empty folder that lasts as long as the steps, for work that is never resumed."""
        return self.folder("made", os.urandom(16).hex(), lambda folder: None)

    def value(self, kind: str, key: object, compute: Callable[[], T]) -> T:
        def fill(folder: Path) -> None:
            (folder / "value").write_bytes(pickle.dumps(compute()))

        found: T = pickle.loads((self.folder(kind, key, fill) / "value").read_bytes())
        return found


@functools.cache
def code_version() -> str:
    """A digest of this package's own code, which a version number would not tell in a checkout."""
    package = Path(__file__).parent
    paths = sorted(path for path in package.rglob("*") if path.suffix in (".py", ".c", ".h"))
    return cache.key([files.file_digest(path) for path in paths])
