"""How a build sees its copy of the source: at the source's own path, where the machine allows."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple


class Mount(NamedTuple):
    real: Path
    seen: Path
    is_writable: bool = True


@dataclass(frozen=True)
class View:
    """Without mounts, commands see every file where it lies."""

    mounts: Sequence[Mount] = ()
    moved: tuple[Path, Path] | None = None
    """Where a folder lies while commands run, and where it lies afterwards."""

    def real(self, seen: str | Path) -> str:
        """Where a path that a command uses lies for hotforge."""
        for mount in [Mount(self.moved[1], self.moved[0])] if self.moved else reversed(self.mounts):
            if f"{seen}/".startswith(f"{mount.seen}/"):
                return f"{mount.real}{str(seen).removeprefix(str(mount.seen))}"
        return str(seen)

    def seen(self, real: str | Path) -> str:
        own = (each for each in self.mounts if each.is_writable and each.real != each.seen)
        return View([Mount(each.seen, each.real) for each in own]).real(real)

    def resolved(self, seen: str) -> str:
        """As `real`, with links followed. A link's target is a path of the view too."""
        return self.real(os.path.realpath(self.real(os.path.normpath(seen))))

    def options(self) -> list[str]:
        """For the monitor's program."""
        kinds = {True: "mount", False: "mount-read-only"}
        return [str(w) for m in self.mounts for w in (kinds[m.is_writable], m.real, m.seen)]


@contextmanager
def displaced(folder: Path, other: Path) -> Iterator[None]:
    """Let `other` lie at the path of `folder` for a while. The caller keeps others out."""
    aside = folder.rename(folder.with_name(f"{folder.name}.aside"))
    try:
        shutil.move(other, folder)
        other.symlink_to(folder)
        try:
            yield
        finally:
            other.unlink()
            shutil.move(folder, other)
    finally:
        aside.rename(folder)
