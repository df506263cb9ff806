"""The folder in which a project was built, as it would be with another build's binaries in it."""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from hotforge.core import files, locks, process
from hotforge.pgo.monitor.view import View, displaced


@dataclass(frozen=True, kw_only=True)
class BuildFolder:
    """All names are paths in `tree`."""

    tree: Path
    """The build's copy of the source, which holds the build folder or is it."""
    name: str
    view: View
    lock: Path
    binaries: Sequence[str]
    left_out: Sequence[str]
    """Files that are there only for the replays."""
    delivered: Mapping[str, str]
    """The artifact's name for each file that it installs."""
    replaced: Mapping[str, Path] = field(default_factory=dict)

    @property
    def seen(self) -> Path:
        return Path(self.view.seen(self.tree / self.name))

    def content(self, name: str) -> bytes:
        with locks.shared(self.lock, ""):
            return self.replaced.get(name, self.tree / name).read_bytes()

    def copy_to(self, copy: Path, installed: Callable[[str], bytes]) -> None:
        """The files keep their times, so that make builds none of them again."""
        with locks.shared(self.lock, ""):
            process.run(["cp", "-a", "--reflink=auto", self.tree, copy]).check("copying the build")
        for name in self.left_out:
            (copy / name).unlink()
        for name in {*self.replaced, *self.delivered}:
            is_installed = name in self.delivered
            with files.replacing(copy / name) as new:
                new.write_bytes(
                    installed(self.delivered[name]) if is_installed else self.content(name)
                )
                shutil.copystat(copy / name, new)

    @contextmanager
    def showing(self, copy: Path) -> Iterator[View]:
        """The view in which commands find `copy` where the build ran."""
        if self.view.mounts:
            first, *others = self.view.mounts
            yield replace(self.view, mounts=[first._replace(real=copy), *others])
        else:
            with locks.exclusive(self.lock, ""), displaced(self.tree, copy):
                yield View(moved=(self.tree, copy))
