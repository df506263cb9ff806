"""The git repository around a project that is one folder of it."""

import os
import shutil
from pathlib import Path

from hotforge.core import process


def enclosing(folder: Path) -> Path | None:
    """The top of the repository that tracks files in this folder, unless that is the folder."""
    folder = folder.resolve()
    top = next((each for each in (folder, *folder.parents) if os.path.exists(each / ".git")), None)
    if not top or top == folder or not shutil.which("git"):
        return None
    return top if process.run(["git", "ls-files"], cwd=folder, kept_bytes=1).stdout else None


def files_outside(top: Path, subdirectory: str) -> dict[str, str | None]:
    """The files beside the project that git tracks, each with its target if it is a link."""
    chunks: list[bytes] = []
    process.run(
        ["git", "ls-files", "-z", "--recurse-submodules"], cwd=top, on_stdout=chunks.append
    ).check("listing the repository's files", "make `git ls-files` work there")
    found: dict[str, str | None] = {}
    for name in os.fsdecode(b"".join(chunks)).split("\0"):
        path = f"{top}/{name}"
        if not name.startswith(f"{subdirectory}/"):
            if os.path.islink(path):
                found[name] = os.readlink(path)
            elif os.path.isfile(path):
                found[name] = None
    return found
