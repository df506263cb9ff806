"""Which files of a folder are source."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hotforge.core import HotforgeError, UsageError, cache, files

FORTRAN = {".f", ".for", ".ftn", ".fpp", ".f77", ".f90", ".f95", ".f03", ".f08"}
FORTRAN |= {suffix.upper() for suffix in FORTRAN}
NATIVE = {".c", ".cc", ".cpp", ".cxx", ".c++", ".cp", ".C", ".pyx", ".i", ".rs", *FORTRAN}

MAX_FILES, MAX_BYTES = 1_000_000, 20 << 30

_NEVER_SOURCE = re.compile(
    r"\.git|\.hg|\.nox|\.tox|__pycache__|\.mesonpy-\w+|\.\w+\.partial"
    # Left-over profiles would be taken as new.
    r"|.*\.(gcda|gcno|profraw|hfcounts|hfprofile(\.xz)?|report\.(md|html))",
    re.DOTALL,
)
_PRODUCT = re.compile(r"CMakeCache\.txt|CMakeFiles|.*\.(cpython-[\w-]+|abi3)\.so", re.DOTALL)
_SETUPTOOLS_OUTPUT = re.compile(r"lib|(lib|temp|bdist|scripts)[.-].+")
_WHEEL_FOLDERS = ("", "dist/", "wheelhouse/")
_MARKS_OF_OUTPUT = {"pyvenv.cfg", "conda-meta", "meson-info", "CACHEDIR.TAG"}


@dataclass
class Listing:
    files: dict[str, str | None] = field(default_factory=dict)
    """Each file's path in the tree, with its target if it is a link that stays inside."""
    folders: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    """Files and folders that look like the products of an earlier build."""
    size: int = 0


def source_files(root: Path) -> dict[str, str | None]:
    return of(root).files


def of(
    root: Path, skipped: Sequence[Path] = (), out: Path | None = None, kept: Collection[str] = ()
) -> Listing:
    """A link that leaves the tree counts as what it points to.

    Of the folder `out`, only what hotforge writes there is left out. `kept` has paths that count
    as source with all that they hold, whatever they look like.
    """
    top, skipped_paths, found = os.path.realpath(root), {str(path) for path in skipped}, Listing()

    def walk(prefix: str, real: str, above: tuple[str, ...], is_kept: bool) -> None:
        with os.scandir(real) as scan:
            entries = sorted(scan, key=lambda entry: entry.name)
        names = {entry.name for entry in entries}
        if prefix and ".hotforge-tree" in names:
            return
        if prefix and not is_kept and _is_output(real, names):
            found.left_out.append(prefix.rstrip("/"))
            return
        holds_wheels = prefix in _WHEEL_FOLDERS or real in (str(out), f"{out}/plain")
        before = len(found.files)
        for entry in entries:
            name = prefix + entry.name
            if _NEVER_SOURCE.fullmatch(entry.name) or (
                holds_wheels and entry.name.endswith(".whl")
            ):
                continue
            if not is_kept and name not in kept and _is_product(prefix, entry.name, names):
                found.left_out.append(name)
            elif entry.is_symlink() and _stays_inside(top, name):
                found.files[name] = os.readlink(entry.path)
            elif os.path.isfile(entry.path):
                found.files[name] = None
                found.size += entry.stat().st_size
            elif os.path.isdir(entry.path):
                folder = os.path.realpath(entry.path)
                is_loop = any(f"{each}/".startswith(f"{folder.rstrip('/')}/") for each in above)
                if not is_loop and folder not in skipped_paths:
                    walk(f"{name}/", folder, (*above, folder), is_kept or name in kept)
        # The output folder comes and goes with hotforge's own runs.
        if len(found.files) > before or not (out and out.is_relative_to(real)):
            found.folders.append(prefix)
        if len(found.files) > MAX_FILES or found.size > MAX_BYTES:
            raise UsageError(
                f"{root} is past the limit of {MAX_FILES:,} files or {MAX_BYTES >> 30} GiB",
                "give --source the project's own folder, and keep large data outside it",
            )

    try:
        walk("", top, (top,), False)
    except PermissionError as error:
        raise HotforgeError(
            f"cannot read {error.filename}", "make it readable, or move it out of the source"
        ) from None
    except RecursionError:
        raise UsageError(f"the folders in {root} are nested too deeply", "flatten them") from None
    return found


def _is_output(folder: str, names: Collection[str]) -> bool:
    """A folder that CMake configured in place is still source, and a build folder is not."""
    if "CMakeCache.txt" in names and "CMakeLists.txt" not in names:
        return b"CMAKE_HOME_DIRECTORY" in Path(folder, "CMakeCache.txt").read_bytes()
    return not _MARKS_OF_OUTPUT.isdisjoint(names)


def _is_product(prefix: str, name: str, beside: Collection[str]) -> bool:
    """An object is one only beside its source. The snapshot makes any other look out of date."""
    stem, suffix = os.path.splitext(name)
    return bool(
        _PRODUCT.fullmatch(name)
        or (suffix == ".o" and any(stem + each in beside for each in NATIVE))
        or (prefix == "build/" and _SETUPTOOLS_OUTPUT.fullmatch(name))
    )


def _stays_inside(top: str, name: str) -> bool:
    target = os.readlink(path := os.path.join(top, name))
    spelt = os.path.normpath(os.path.join(os.path.dirname(name), target))
    return not spelt.startswith(("..", "/")) and Path(os.path.realpath(path)).is_relative_to(top)


def content_key(path: Path) -> str:
    """A digest of a file, or of the source files in a folder."""
    if not path.is_dir():
        return files.file_digest(path)
    listed = source_files(path).items()
    return cache.key({name: link or files.file_digest(path / name) for name, link in listed})
