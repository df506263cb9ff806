"""Finds the licence of code that is copied or linked into an artifact."""

import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from hotforge.core import process

_NAME = re.compile(
    r"(\w+[_-])?(un)?(licen[cs]es?|copying\d?|copyright|notice)([._-].*)?", re.IGNORECASE
)
_CODE = re.compile(r".*\.([ch](pp|xx)?|cc|py|pl|sh|rs|cmake|m4|am|in|o)")
_LGPL = re.compile(
    rb"GNU\s+(LESSER|LIBRARY)\s+GENERAL\s+PUBLIC\s+LICENSE\s+Version|(?<![A-Za-z])LGPL"
    rb"|(?i:under\s+the\s+terms\s+of\s+(version\s+\S+\s+of\s+)?the\s+GNU\s+(Lesser|Library))"
)
"""The GPL and the MPL mention the LGPL too, but in other words."""
_SHARED_TEXT = re.compile(rb"/usr/share/common-licenses/[\w.+-]*\w")


def in_source(folder: Path) -> dict[str, bytes]:
    """A project's licence files by their paths. Debian's summary serves where it has none."""
    for place in (".", "doc", "docs", "debian"):
        named = (path for path in sorted((folder / place).glob("*")) if _NAME.fullmatch(path.name))
        paths = (each for path in named for each in (path, *sorted(path.rglob("*"))))
        if found := [path for path in paths if path.is_file() and not _CODE.fullmatch(path.name)]:
            return {str(path.relative_to(folder / place)): path.read_bytes() for path in found}
    return {}


def has_lgpl(texts: Iterable[bytes]) -> bool:
    return any(map(_LGPL.search, texts))


def of_installed(path: str) -> dict[str, bytes]:
    """The licence files of the Debian or RPM package that a file belongs to, by their names."""
    real, found = os.path.realpath(path), list[Path]()
    if shutil.which("dpkg-query"):
        # dpkg knows a file by the path that it had before /lib became a link to /usr/lib.
        owners = process.run(["dpkg-query", "--search", real, real.removeprefix("/usr")]).stdout
        found += [
            Path("/usr/share/doc", name, "copyright")
            for name in re.findall(r"(?m)^([a-z0-9][a-z0-9+.-]+)(?::\w+)?: /", owners)
        ]
    if not found and shutil.which("rpm"):
        listed = process.run(["rpm", "--query", "--licensefiles", "--file", real])
        found += map(Path, listed.stdout.splitlines() if listed.ok else ())
    texts = {each.name: each.read_bytes() for each in found if each.is_file()}
    shared = {Path(name.decode()) for text in texts.values() for name in _SHARED_TEXT.findall(text)}
    return texts | {each.name: each.read_bytes() for each in sorted(shared) if each.is_file()}
