"""The git repository of a project, and a copy of it that leads nowhere else."""

import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path

from hotforge.core import process

_NOT_COPIED = ("objects", "logs", "lfs", "worktrees", "modules", "commondir", "gitdir")
_ORIGINAL_OBJECTS = "original-objects"


def enclosing(folder: Path) -> Path | None:
    """The top of the repository that tracks files in this folder, unless that is the folder."""
    folder = folder.resolve()
    top = next((each for each in (folder, *folder.parents) if os.path.exists(each / ".git")), None)
    if not top or top == folder or not shutil.which("git"):
        return None
    return top if process.run(["git", "ls-files"], cwd=folder, kept_bytes=1).stdout else None


def tracked(folder: Path) -> set[str]:
    """The files below a folder that git tracks, and their folders."""
    chunks: list[bytes] = []
    if shutil.which("git"):
        process.run(
            ["git", "ls-files", "-z", "--recurse-submodules"], cwd=folder, on_stdout=chunks.append
        )
    found = new = set(os.fsdecode(b"".join(chunks)).split("\0"))
    while new := set(map(os.path.dirname, new)) - found:
        found = found | new
    return found - {""}


def files_outside(top: Path, subdirectory: str) -> dict[str, str | None]:
    """The files beside the project that git tracks, each with its target if it is a link."""
    found: dict[str, str | None] = {}
    for name in sorted(tracked(top)):
        path = f"{top}/{name}"
        if not name.startswith(f"{subdirectory}/"):
            if os.path.islink(path):
                found[name] = os.readlink(path)
            elif os.path.isfile(path):
                found[name] = None
    return found


def copy_history(checkout: Path, copy: Path) -> dict[Path, Path]:
    """Give the copy of a checkout a repository of its own, so that a build can ask git about it.

    That holds for a submodule and a linked worktree too, whose `.git` is a file that leads to the
    user's repository. Objects never change and can be large, so the copy only refers to them.
    Returns the folder of objects by the empty folder at which a view must show it.
    """
    own = checkout / ".git"
    if own.is_file():
        own = checkout / os.fsdecode(own.read_bytes()).removeprefix("gitdir:").strip()
    if not (own / "HEAD").is_file():
        return {}
    shared, target = own, copy / ".git"
    if (own / "commondir").is_file():
        shared = own / os.fsdecode((own / "commondir").read_bytes()).strip()
    for folder in dict.fromkeys([shared, own]):
        shutil.copytree(folder, target, ignore=_left_out_of(folder), dirs_exist_ok=True)
    for config in (target / "config", target / "config.worktree"):
        if config.is_file():
            config.write_bytes(re.sub(rb"(?mi)^\s*(worktree|bare)\s*=.*", b"", config.read_bytes()))
    objects = (shared / "objects").resolve()
    for name in ("objects/info", "refs", _ORIGINAL_OBJECTS):
        (target / name).mkdir(parents=True, exist_ok=True)
    (target / "objects/info/alternates").write_bytes(
        os.fsencode(f"../{_ORIGINAL_OBJECTS}\n{objects}\n")
    )
    return {target / _ORIGINAL_OBJECTS: objects}


def _left_out_of(history: Path) -> Callable[[str, list[str]], list[str]]:
    def left_out(folder: str, names: list[str]) -> list[str]:
        paths = {name: Path(folder, name) for name in names}
        special = [name for name, path in paths.items() if not (path.is_file() or path.is_dir())]
        return [*special, *_NOT_COPIED] if Path(folder) == history else special

    return left_out
