"""An install tree: bin, lib and whatever else a project installs under its prefix."""

import json
import os
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from hotforge.core import UsageError, files
from hotforge.pgo import elf
from hotforge.pgo.tree import MARK


@dataclass(frozen=True)
class InstallTree:
    path: Path
    native: tuple[str, ...]
    instrumented: tuple[str, ...]

    @property
    def stem(self) -> str:
        return self.path.name

    @property
    def title(self) -> str:
        return self.path.name

    def binaries(self) -> dict[str, bytes]:
        return {name: (self.path / name).read_bytes() for name in self.native}

    def with_binaries(self, changed: Mapping[str, bytes], folder: Path) -> "InstallTree":
        """A copy in `folder`."""
        copy = shutil.copytree(self.path, folder / self.path.name, symlinks=True)
        for name, content in changed.items():
            with files.replacing(copy / name) as partial:
                partial.write_bytes(content)
                shutil.copymode(copy / name, partial)
        return read(copy)


def read(path: Path) -> InstallTree:
    native = [each.relative_to(path).as_posix() for each in linked_under(path)]
    instrumented = [name for name in native if elf.is_instrumented((path / name).read_bytes())]
    return InstallTree(path, tuple(native), tuple(instrumented))


def linked_under(folder: Path) -> list[Path]:
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return sorted(filter(elf.is_linked, paths))


def gather(binaries: Iterable[Path], target: Path) -> None:
    """Make an install tree for a project that installs nothing. The shallowest of a name wins."""
    for path in sorted(binaries, key=lambda each: len(each.parts)):
        folder = target / ("lib" if elf.is_library(path.name) else "bin")
        if not (folder / path.name).exists():
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, folder)
            for link in path.parent.iterdir():
                is_alias = link.is_symlink() and os.path.realpath(link) == os.path.realpath(path)
                if is_alias and not os.path.lexists(folder / link.name):
                    (folder / link.name).symlink_to(path.name)


def _names(top: Path) -> list[str]:
    return sorted(path.relative_to(top).as_posix() for path in top.rglob("*"))


def require_replaceable(target: Path) -> None:
    """It is, if it holds nothing but what an earlier run put there."""
    if not os.path.lexists(target):
        return
    try:
        own = {MARK, *json.loads((target / MARK).read_text())["files"]}
    except (OSError, ValueError, LookupError, TypeError):
        own = set()
    if not target.is_dir() or target.is_symlink() or not own.issuperset(_names(target)):
        cause = f"{target} holds files that hotforge did not put there, and was left alone"
        raise UsageError(cause, "move it away, or choose another --out")


def put(tree: InstallTree, target: Path) -> None:
    new, old = (target.with_name(f".{os.urandom(6).hex()}.partial") for _ in range(2))
    try:
        shutil.copytree(tree.path, new, symlinks=True)
        (new / MARK).write_text(json.dumps({"version": 1, "files": _names(new)}))
        require_replaceable(target)
        if target.exists():
            target.rename(old)
        new.rename(target)
    finally:
        files.remove_tree(new)
        files.remove_tree(old)
