"""Unpacks a source archive, refusing one that escapes its folder or expands too far."""

import gzip
import lzma
import os
import shutil
import stat
import sys
import time
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from hotforge.core import HotforgeError

if sys.version_info >= (3, 11, 4):
    import tarfile
else:  # Such as Debian 12's, whose tarfile has no filters.
    from backports import tarfile  # type: ignore[import-not-found,no-redef,unused-ignore]

MAX_BYTES = 2 << 30
MAX_MEMBERS = 200_000
SUFFIXES = (".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar", ".zip")

_BROKEN = (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError)
_ENCRYPTED = 1
_CLASH = (FileExistsError, IsADirectoryError, NotADirectoryError)


class _Refusal(Exception):
    pass


def unpack(archive: Path, folder: Path, fix: str | None = None) -> Path:
    """Returns the project's root, which is `folder` or the one folder in it.

    `fix` is the advice for an archive that holds something else than source.
    """
    folder.mkdir(exist_ok=True)
    try:
        (_unpack_zip if archive.suffix == ".zip" else _unpack_tar)(archive, folder)
        _require_links_inside(folder)
    except (_Refusal, tarfile.FilterError) as why:
        raise HotforgeError(
            f"refusing {archive.name}: {why}",
            fix or "if you trust it, unpack it yourself and give the folder as --source",
        ) from None
    except (*_BROKEN, *_CLASH, gzip.BadGzipFile, KeyError, NotImplementedError) as problem:
        raise HotforgeError(
            f"{archive.name} is not a whole archive: {str(problem).splitlines()[0]}",
            fix or "download or build it again",
        ) from None
    entries = list(folder.iterdir())
    return entries[0] if len(entries) == 1 and entries[0].is_dir() else folder


def _unpack_tar(archive: Path, folder: Path) -> None:
    with tarfile.open(archive) as tar:
        _require_acceptable((member.name, member.size) for member in tar)
        # tarfile takes a damaged header for the end. The checksum of the compression tells.
        for _ in range(MAX_BYTES >> 20):
            if not tar.fileobj.read(1 << 20):
                break
        tar.extractall(folder, filter="data")


def _unpack_zip(archive: Path, folder: Path) -> None:
    """zipfile's own extraction drops links, times and the right to execute."""
    links = {}
    with zipfile.ZipFile(archive) as zipped:
        _require_acceptable((info.filename, info.file_size) for info in zipped.infolist())
        if any(info.flag_bits & _ENCRYPTED for info in zipped.infolist()):
            raise _Refusal("it is protected by a password")
        for info in zipped.infolist():
            path, mode = folder / info.filename, info.external_attr >> 16
            if info.is_dir():
                path.mkdir(parents=True, exist_ok=True)
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            with zipped.open(info) as source:
                if stat.S_ISLNK(mode):
                    links[path] = os.fsdecode(source.read(4096))
                    continue
                with path.open("wb") as target:
                    shutil.copyfileobj(source, target)
            path.chmod(0o755 if mode & stat.S_IXUSR else 0o644)
            modified = time.mktime((*info.date_time, 0, 0, -1))
            os.utime(path, (modified, modified))
    for path, target_name in links.items():  # Last, so that nothing is written through one.
        path.symlink_to(target_name or ".")


def _require_acceptable(members: Iterable[tuple[str, int]]) -> None:
    """Judge names and sizes by the headers alone, before anything is written."""
    total = 0
    for count, (name, size) in enumerate(members, 1):
        total += size
        if name.startswith("/") or ".." in PurePosixPath(name).parts:
            raise _Refusal(f"{name!r} lies outside the archive's folder")
        if total > MAX_BYTES:
            raise _Refusal(f"it expands past the limit of {MAX_BYTES >> 30} GiB")
        if count > MAX_MEMBERS:
            raise _Refusal(f"it holds more than the limit of {MAX_MEMBERS:,} files")


def _require_links_inside(folder: Path) -> None:
    """A link that was harmless when it was made may lead out through a later one."""
    top = folder.resolve()
    for parent, folders, names in os.walk(top):
        for path in (os.path.join(parent, name) for name in folders + names):
            if os.path.islink(path) and not Path(os.path.realpath(path)).is_relative_to(top):
                name = os.path.relpath(path, top)
                raise _Refusal(f"the link {name!r} leads outside the archive's folder")
