"""Takes a snapshot of the source, so that every build of a run starts from the same files.

The digests are of the bytes that were copied, so a file that is saved meanwhile cannot be missed.
"""

import filecmp
import hashlib
import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from hotforge.core import HotforgeError, UsageError, cache
from hotforge.pgo.sources import listing, repository
from hotforge.pgo.sources.location import Location

GO_FIX = "use Go's own profile-guided optimisation: go build -pgo"

_GENERATORS = re.compile(rb"ext_modules|Extension\(|cffi|mypyc|[cC]ython|pythran|nuitka")
INCLUDED = {".h", ".hh", ".hpp", ".hxx", ".inc", ".inl", ".ipp", ".tcc", ".pxd", ".pxi", ".S"}
_BUILD_FILES = {"setup.py", "CMakeLists.txt", "meson.build", "Makefile", "configure.ac"}
_BUILD_FILES |= {"Makefile.am", "Cargo.toml", "Cargo.lock"}
_PRODUCT_MAGIC = (b"\x7fELF", b"!<arch>\n", b"!<thin>\n")
_PRODUCT_SUFFIXES = (".o", ".lo", ".la", ".gch", ".pch")
_EARLIEST_ZIP_DATE = 315_619_200
_TICK_NS = 2 * 10**9


@dataclass(frozen=True)
class Original:
    """The folder that a snapshot was taken of."""

    folder: Path
    copy: Path
    copied_ns: int
    left_out: tuple[str, ...]


@dataclass(frozen=True)
class Source:
    tree: Path
    subdirectory: str
    name: str
    digest: str
    """Covers what a profile depends on, and not documents, tests' data or line endings."""
    date: int
    """When the newest of the files in `digest` was changed, in seconds since 1970."""
    home: Path | None
    """The user's folder that `tree` is a copy of. Fetched source has none."""
    borrowed: Mapping[str, Path]
    """Folders that are not copied and that a build may read, by their paths in the tree."""
    original: Original = field(repr=False)

    @property
    def folder(self) -> Path:
        """The project's folder in the snapshot."""
        return self.tree / self.subdirectory


def take(root: Path, location: Location, tree: Path, store: cache.Cache, out: Path) -> Source:
    """Copy the source files under `root` to the empty folder `tree`."""
    if not (root / location.subdirectory).is_dir():
        cause = f"the {location} has no {location.subdirectory}"
        raise UsageError(cause, "correct #subdirectory=")
    root, subdirectory = root.resolve(), location.subdirectory
    listed = listing.of(root, [store.root], out, repository.tracked(root))
    names, prefix, own_root = listed.files, "", root
    has_native_files = any(os.path.splitext(name)[1] in listing.NATIVE for name in names)
    if location.folder and (top := repository.enclosing(root)):
        subdirectory = prefix = os.path.relpath(root, top)
        names = {f"{prefix}/{name}": link for name, link in names.items()}
        root, names = top, repository.files_outside(top, prefix) | names
    if not any(os.path.splitext(name)[1] in listing.NATIVE for name in names):
        _require_generated_code(root / subdirectory, location)
    folders = {*map(os.path.dirname, names), *(os.path.join(prefix, f) for f in listed.folders)}
    for folder in folders:
        os.makedirs(os.path.join(tree, folder), exist_ok=True)
    started = time.time_ns()
    for name, link in names.items():
        if link:
            os.symlink(link, f"{tree}/{name}")
        else:
            _copy(f"{root}/{name}", f"{tree}/{name}")
    digest, date = _native_digest(tree / prefix, listed.files, has_native_files)
    borrowed = {os.path.join(prefix, name): own_root / name for name in listed.environments}
    for folder in {".", *map(os.path.normpath, folders)}:
        if os.path.exists(f"{root}/{folder}/.git"):
            objects = repository.copy_history(root / folder, tree / folder)
            borrowed |= {str(place.relative_to(tree)): real for place, real in objects.items()}
    original = Original(own_root, tree / prefix, started, tuple(listed.left_out))
    home = root if location.folder else None
    return Source(tree, subdirectory, location.name(), digest, date, home, borrowed, original)


def edited_since(source: Source, out: Path) -> list[str]:
    """The files of the original folder whose content is no longer the snapshot's."""
    original = source.original
    then, now = listing.of(original.copy).files, listing.of(original.folder, out=out).files
    # Training may leave new files there, which are no edit unless they are code.
    found = [name for name in now.keys() - then.keys() if is_code(name)]
    for name in then:
        path, copy = original.folder / name, original.copy / name
        if not os.path.lexists(path):
            found.append(name)
        elif path.is_file() and path.stat().st_ctime_ns >= original.copied_ns - _TICK_NS:
            found += [] if copy.is_file() and filecmp.cmp(path, copy, shallow=False) else [name]
    return sorted(found)


def is_code(name: str) -> bool:
    return (
        os.path.splitext(name)[1] in listing.NATIVE | INCLUDED
        or os.path.basename(name) in _BUILD_FILES
    )


def _require_generated_code(project: Path, location: Location) -> None:
    if any(project.glob("*.go")) or (project / "go.mod").is_file():
        raise UsageError(f"the {location} is a Go project, and Go is not supported", GO_FIX)
    scripts = (project / name for name in ("setup.py", "pyproject.toml", "build.py"))
    if not any(path.is_file() and _GENERATORS.search(path.read_bytes()) for path in scripts):
        raise HotforgeError(
            f"the {location} has no native code in C, C++, Fortran or Rust to speed up",
            "give a project in one of those, or in Cython",
        )


def _copy(original: str, copy: str) -> None:
    """Copy a file with its time, by which make decides what to generate."""
    with open(original, "rb", buffering=0) as source, open(copy, "wb", buffering=0) as target:
        status = os.fstat(source.fileno())
        modified = status.st_mtime_ns
        if source.read(8).startswith(_PRODUCT_MAGIC) or original.endswith(_PRODUCT_SUFFIXES):
            # So make builds anew what the user's own build left, and keeps what has no rule.
            modified = _EARLIEST_ZIP_DATE * 10**9
        while os.sendfile(target.fileno(), source.fileno(), target.tell(), 1 << 30):
            pass
        os.fchmod(target.fileno(), status.st_mode & 0o777 | 0o600)
        os.utime(target.fileno(), ns=(modified, modified))


def _native_digest(
    tree: Path, names: Mapping[str, object], has_native_files: bool
) -> tuple[str, int]:
    total, date = hashlib.sha256(), _EARLIEST_ZIP_DATE
    for name in names:
        counts = is_code(name) or (name.endswith(".py") and not has_native_files)
        if counts and os.path.isfile(path := f"{tree}/{name}"):
            with open(path, "rb", buffering=0) as stream:
                content = hashlib.sha256(stream.readall().replace(b"\r\n", b"\n")).digest()
                date = max(date, int(os.fstat(stream.fileno()).st_mtime))
            total.update(os.fsencode(name) + b"\0" + content)
    return total.hexdigest(), date
