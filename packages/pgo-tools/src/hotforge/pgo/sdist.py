"""Unpacks a source archive, refusing one that escapes its folder or expands too far."""

import gzip
import lzma
import os
import shutil
import stat
import tarfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from hotforge.core import HotforgeError

MAX_BYTES = 2 << 30
MAX_MEMBERS = 200_000
SUFFIXES = (".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar", ".zip")

_BROKEN = (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError)
_CLASH = (FileExistsError, IsADirectoryError, NotADirectoryError)


class _Refusal(Exception):
    pass


@dataclass(frozen=True)
class _Member:
    name: str
    size: int
    mode: int
    mtime: float
    open: Callable[[], IO[bytes] | None] | None = None
    """None for a folder or a link."""
    link: str | None = None


def unpack(archive: Path, folder: Path) -> Path:
    """Returns the project's root, which is `folder` or the one folder in it."""
    folder.mkdir(exist_ok=True)
    try:
        if archive.suffix == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                _write(_checked(_zip_members(zipped)), folder)
        else:
            with tarfile.open(archive) as tar:
                members = _checked(_tar_members(tar))
                _read_to_end(tar)
                _write(members, folder)
    except _Refusal as why:
        raise HotforgeError(
            f"refusing {archive.name}: {why}",
            "if you trust it, unpack it yourself and give the folder as --source",
        ) from None
    except (*_BROKEN, *_CLASH, gzip.BadGzipFile, KeyError) as problem:
        raise HotforgeError(
            f"{archive.name} is not a whole archive: {str(problem).splitlines()[0]}",
            "download or build it again",
        ) from None
    entries = list(folder.iterdir())
    return entries[0] if len(entries) == 1 and entries[0].is_dir() else folder


def _tar_members(tar: tarfile.TarFile) -> Iterator[_Member]:
    for info in tar:
        if info.isdev():
            raise _Refusal(f"{info.name!r} is a device or a pipe")
        size, reader = info.size, None
        if info.islnk():
            _require_inside(info.linkname)
            size = tar.getmember(info.linkname).size
        if info.isfile() or info.islnk():
            reader = partial(tar.extractfile, info)
        link = info.linkname if info.issym() else None
        yield _Member(info.name, size, info.mode, info.mtime, reader, link)


def _read_to_end(tar: tarfile.TarFile) -> None:
    """tarfile takes a damaged header for the end. The checksum of the compression tells."""
    for _ in range(MAX_BYTES >> 20):
        if not tar.fileobj.read(1 << 20):
            return
    raise _Refusal(f"it expands past the limit of {MAX_BYTES >> 30} GiB")


def _zip_members(zipped: zipfile.ZipFile) -> Iterator[_Member]:
    for info in zipped.infolist():
        mode, mtime = info.external_attr >> 16, time.mktime((*info.date_time, 0, 0, -1))
        if stat.S_ISLNK(mode):
            with zipped.open(info) as stream:
                link = os.fsdecode(stream.read(4096))
            yield _Member(info.filename, 0, mode, mtime, link=link)
        else:
            reader = None if info.is_dir() else partial(zipped.open, info)
            yield _Member(info.filename, info.file_size, mode, mtime, reader)


def _require_inside(name: str) -> None:
    if name.startswith("/") or ".." in PurePosixPath(name).parts:
        raise _Refusal(f"{name!r} lies outside the archive's folder")


def _checked(members: Iterator[_Member]) -> list[_Member]:
    """Judge by the headers alone, so that nothing is written before a refusal."""
    accepted, size = [], 0
    for member in members:
        _require_inside(member.name)
        accepted.append(member)
        size += member.size
        if size > MAX_BYTES:
            raise _Refusal(f"it expands past the limit of {MAX_BYTES >> 30} GiB")
        if len(accepted) > MAX_MEMBERS:
            raise _Refusal(f"it holds more than the limit of {MAX_MEMBERS:,} files")
    return accepted


def _write(members: list[_Member], folder: Path) -> None:
    # Links come last, so that no file is ever written through one.
    links = [member for member in members if member.link is not None]
    for member in members:
        path = folder / member.name
        if member.open and (source := member.open()):
            path.parent.mkdir(parents=True, exist_ok=True)
            with source, path.open("wb") as target:
                shutil.copyfileobj(source, target)
            path.chmod(0o755 if member.mode & 0o100 else 0o644)
            os.utime(path, (member.mtime, member.mtime))
        elif member.link is None:
            path.mkdir(parents=True, exist_ok=True)
    for member in links:
        path = folder / member.name
        _require_target_inside(path.parent, member, folder)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(member.link or ".")
    for member in links:
        _require_target_inside(folder / member.name, member, folder)


def _require_target_inside(path: Path, member: _Member, folder: Path) -> None:
    if not Path(os.path.realpath(path)).is_relative_to(folder.resolve()):
        raise _Refusal(f"the link {member.name!r} leads outside the archive's folder")
