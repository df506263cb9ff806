"""Finds the git submodules that a build would miss."""

import re
import shlex
from pathlib import Path

from hotforge.core import MissingError
from hotforge.npu_build.project import saved_settings


def not_checked_out(root: Path) -> list[str]:
    """List the submodules whose folder is empty, except those that git itself would skip."""
    listing = root / ".gitmodules"
    text = listing.read_text(encoding="utf-8-sig", errors="replace") if listing.is_file() else ""
    empty = []
    for section in re.split(r"(?m)^\s*\[", text):
        values = dict(re.findall(r'(?m)^[ \t]*(path|update)[ \t]*=[ \t]*"?(.*?)"?[ \t]*$', section))
        is_wanted = "path" in values and values.get("update") != "none"
        if is_wanted and not _was_checked_out(root, values["path"]):
            empty.append(values["path"])
    return empty


def _was_checked_out(root: Path, path: str) -> bool:
    if (root / path).exists():
        return any((root / path).glob("*"))
    # git leaves an empty folder. A code generator may take what it needs and remove the rest.
    return (root / ".git/modules" / path).is_dir()


def require_checked_out(root: Path) -> None:
    optional = {name.rstrip("/") for name in saved_settings(root).get("optional-submodules", ())}
    if empty := [name for name in not_checked_out(root) if name not in optional]:
        command = shlex.join(["git", "-C", str(root), "submodule", "update", "--init"])
        raise MissingError(
            "these submodules are not checked out:\n  " + "\n  ".join(empty),
            f"run `{command} --recursive`, or list those that the build does not need under "
            "optional-submodules in [tool.hotforge.npu]",
        )
