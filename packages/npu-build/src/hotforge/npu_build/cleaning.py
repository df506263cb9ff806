"""Removes build products. git itself says what the patterns match."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from hotforge.core import MissingError, UsageError, process
from hotforge.npu_build import project

MARKER = "# BEGIN NOT-CLEAN-FILES"
_SHOWN = 50


def clean(root: Path, *, dry_run: bool, yes: bool) -> list[Path]:
    if not (root / ".gitignore").is_file():
        fix = f"list the build's products in one, above a line {MARKER!r}"
        raise UsageError(f"{root} has no .gitignore, so nothing is known to be safe to remove", fix)
    lines = _lines(root)
    cut = next((n for n, line in enumerate(lines) if line.strip() == MARKER.encode()), None)
    with project.locked(root):
        # A negation below the marker, or in a folder's own .gitignore, still spares a file.
        names = sorted(_matching(root, lines[:cut]) & ignored(root))
        if cut is None and names and not (yes or dry_run):
            more = [f"... and {len(names) - _SHOWN} more"] * (len(names) > _SHOWN)
            listing = "\n  ".join(["", *names[:_SHOWN], *more])
            raise UsageError(
                f".gitignore has no line {MARKER!r}, so all that it matches would go:{listing}",
                "add that line above what must stay, or give --yes",
            )
        if not dry_run:
            folders = _matching(root, lines[:cut], "--directory")
            for name in names:
                (root / name).unlink(missing_ok=True)
            for name in filter(lambda name: name.endswith("/"), folders):
                _remove_empty(root / name)
    return [root / name for name in names]


def ignored(root: Path) -> set[str]:
    """List the files and links that git ignores and does not track, outside nested repositories."""
    found = _matching(root, [], "--exclude-per-directory=.gitignore")
    return {name for name in found if not name.endswith("/")} - _tracked(root)


def _lines(root: Path) -> list[bytes]:
    data = (root / ".gitignore").read_bytes()
    if b"\0" in data:
        raise UsageError(f"git cannot read {root / '.gitignore'}", "save it as UTF-8, not UTF-16")
    return [line.removesuffix(b"\r") for line in data.removeprefix(b"\xef\xbb\xbf").split(b"\n")]


def _git(root: Path, *args: str | Path) -> set[str]:
    if not shutil.which("git"):
        raise MissingError("there is no git to read .gitignore with", "install git")
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    # Quoted, since names need not be UTF-8.
    finished = process.run(["git", "-c", "core.quotePath", *args], cwd=root, env=env)
    lines = finished.check("asking git", "make `git status` work here").stdout.split("\n")
    return {
        os.fsdecode(line[1:-1].encode().decode("unicode_escape").encode("latin-1"))
        if line.startswith('"')
        else line
        for line in lines
        if line
    }


def _matching(root: Path, patterns: list[bytes], *options: str) -> set[str]:
    """List what the patterns match. An empty repository anchors them at the project's root."""
    with tempfile.TemporaryDirectory() as folder:
        _git(root, "init", "--quiet", "--bare", "--template=", folder)
        Path(folder, "patterns").write_bytes(b"\n".join(patterns) + b"\n")
        listing = ("ls-files", "--others", "--ignored", f"--exclude-from={folder}/patterns")
        return _git(root, f"--git-dir={folder}", f"--work-tree={root}", *listing, *options)


def _tracked(root: Path) -> set[str]:
    in_repository = any((folder / ".git").exists() for folder in (root, *root.parents))
    return _git(root, "ls-files", "--recurse-submodules") if in_repository else set()


def _remove_empty(top: Path) -> None:
    folders = []
    for folder, subfolders, names in os.walk(top):
        if ".git" in subfolders + names:
            subfolders.clear()
        folders.append(folder)
    for folder in reversed(folders):
        with suppress(OSError):
            os.rmdir(folder)
