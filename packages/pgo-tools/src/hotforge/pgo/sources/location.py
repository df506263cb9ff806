"""What `--source` names. Nothing is fetched here."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import parse_qs, unquote

from packaging.requirements import InvalidRequirement, Requirement

from hotforge.core import UsageError
from hotforge.core.credentials import without_credentials
from hotforge.pgo.sources import archives

_FIX = "give a folder, a source archive, a requirement such as ujson==6.1.0, or a git URL"
_URL = re.compile(r"[a-z][a-z0-9+]*://|[\w.-]+@[\w.-]+:(?!//)")


@dataclass(frozen=True)
class Location:
    kind: Literal["directory", "sdist", "requirement", "git"]
    address: str
    ref: str = ""
    subdirectory: str = ""

    @property
    def folder(self) -> Path | None:
        """The project's folder, if it can be looked at without fetching anything."""
        return Path(self.address) if self.kind == "directory" else None

    def name(self) -> str:
        """The project's name, fit to be a file's."""
        path = self.subdirectory or without_credentials(self.address)
        last = path.rstrip("/").rpartition("/")[2]
        for suffix in (*archives.SUFFIXES, ".git", ".orig"):
            last = last.removesuffix(suffix)
        return re.sub(r"[^\w.+-]+", "-", last).strip(".-") or "project"

    def __str__(self) -> str:
        address = without_credentials(self.address)
        return f"{self.kind} {address}" + (f" at {self.ref}" if self.ref else "")


def parse(source: str) -> Location:
    if not source.strip() or source.startswith("-"):
        raise UsageError(f"--source cannot be {source!r}", _FIX)
    path = Path(os.path.abspath(os.path.expanduser(source)))
    if os.path.isdir(path):
        is_bare = (path / "HEAD").is_file() and (path / "objects").is_dir()
        return Location("git" if is_bare else "directory", str(path))
    if os.path.isfile(path):
        if not source.endswith(archives.SUFFIXES):
            raise UsageError(
                f"{path} is not a source archive ({', '.join(archives.SUFFIXES)})", _FIX
            )
        return Location("sdist", str(path))
    if _URL.match(source):
        return _url(source)
    try:
        requirement = Requirement(source)
    except InvalidRequirement:
        raise UsageError(f"{source!r} is no file or folder, and no requirement", _FIX) from None
    if requirement.url:
        return _url(requirement.url)
    if source.endswith((*archives.SUFFIXES, ".whl")):
        raise UsageError(f"there is no file {path}", _FIX)
    return Location("requirement", f"{requirement.name}{requirement.specifier}")


def _url(url: str) -> Location:
    """Read a URL in pip's spelling: git+URL@REF#subdirectory=DIR."""
    address, _, fragment = url.removeprefix("git+").partition("#")
    if address.startswith("file://") and address.endswith(archives.SUFFIXES):
        return parse(unquote(address.removeprefix("file://")))
    if address.endswith(archives.SUFFIXES):
        return Location("requirement", url)
    parts = re.fullmatch(r"([a-z+]+://[^/]*|[^:]+:)([^@]*)(?:@(.+))?", address)
    subdirectory = parse_qs(fragment).get("subdirectory", [""])[0]
    escapes = subdirectory.startswith("/") or ".." in subdirectory.split("/")
    if not parts or escapes or address.startswith("-") or (parts[3] or "").startswith("-"):
        raise UsageError(f"cannot read the git URL {url!r}", "write URL@REF#subdirectory=DIR")
    return Location("git", parts[1] + parts[2], parts[3] or "", subdirectory)
