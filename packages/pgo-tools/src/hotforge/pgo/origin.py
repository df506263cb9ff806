"""What `--source` names. Nothing is fetched here."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import parse_qs, unquote

from packaging.requirements import InvalidRequirement, Requirement

from hotforge.core import UsageError
from hotforge.pgo import sdist

_FIX = "give a folder, a source archive, a requirement such as ujson==6.1.0, or a git URL"
_URL = re.compile(r"[a-z][a-z0-9+]*://|[\w.-]+@[\w.-]+:(?!//)")


@dataclass(frozen=True)
class Origin:
    kind: Literal["directory", "sdist", "requirement", "git"]
    location: str
    ref: str = ""
    subdirectory: str = ""

    def name(self) -> str:
        """Fit for a file's name."""
        last = (self.subdirectory or self.location).rstrip("/").rpartition("/")[2]
        for suffix in (*sdist.SUFFIXES, ".git", ".orig"):
            last = last.removesuffix(suffix)
        return re.sub(r"[^\w.+-]+", "-", last).strip(".-") or "project"

    def __str__(self) -> str:
        location = without_credentials(self.location)
        return f"{self.kind} {location}" + (f" at {self.ref}" if self.ref else "")


def without_credentials(text: str) -> str:
    """Reports and messages get shared, and a URL may hold a password."""
    return re.sub(r"(?<=://)[^/@]+@", "", text)


def parse(source: str) -> Origin:
    if not source.strip() or source.startswith("-"):
        raise UsageError(f"--source cannot be {source!r}", _FIX)
    path = Path(os.path.abspath(os.path.expanduser(source)))
    if os.path.isdir(path):
        is_bare = (path / "HEAD").is_file() and (path / "objects").is_dir()
        return Origin("git" if is_bare else "directory", str(path))
    if os.path.isfile(path):
        if not source.endswith(sdist.SUFFIXES):
            raise UsageError(f"{path} is not a source archive ({', '.join(sdist.SUFFIXES)})", _FIX)
        return Origin("sdist", str(path))
    if _URL.match(source):
        return _url(source)
    try:
        requirement = Requirement(source)
    except InvalidRequirement:
        raise UsageError(f"{source!r} is no file or folder, and no requirement", _FIX) from None
    if requirement.url:
        return _url(requirement.url)
    if source.endswith((*sdist.SUFFIXES, ".whl")):
        raise UsageError(f"there is no file {path}", _FIX)
    return Origin("requirement", f"{requirement.name}{requirement.specifier}")


def _url(url: str) -> Origin:
    """pip's spelling: git+URL@REF#subdirectory=DIR."""
    address, _, fragment = url.removeprefix("git+").partition("#")
    if address.startswith("file://") and address.endswith(sdist.SUFFIXES):
        return parse(unquote(address.removeprefix("file://")))
    if address.endswith(sdist.SUFFIXES):
        return Origin("requirement", url)
    parts = re.fullmatch(r"([a-z+]+://[^/]*|[^:]+:)([^@]*)(?:@(.+))?", address)
    subdirectory = parse_qs(fragment).get("subdirectory", [""])[0]
    escapes = subdirectory.startswith("/") or ".." in subdirectory.split("/")
    if not parts or escapes or address.startswith("-") or (parts[3] or "").startswith("-"):
        raise UsageError(f"cannot read the git URL {url!r}", "write URL@REF#subdirectory=DIR")
    return Origin("git", parts[1] + parts[2], parts[3] or "", subdirectory)
