"""Which files of a folder are source."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from hotforge.core import HotforgeError, cache, files

FORTRAN = {".f", ".for", ".ftn", ".fpp", ".f77", ".f90", ".f95", ".f03", ".f08"}
FORTRAN |= {suffix.upper() for suffix in FORTRAN}
NATIVE = {".c", ".cc", ".cpp", ".cxx", ".c++", ".cp", ".C", ".pyx", ".i", ".rs", *FORTRAN}

_NOT_SOURCE = re.compile(
    r"\.git|\.hg|\.nox|\.tox|__pycache__|\.mesonpy-\w+|\.\w+\.partial"
    # Left-over objects would be taken as up to date, and left-over profiles as new.
    r"|.*\.(o|gcda|gcno|profraw|hfprofile(\.xz)?|report\.(md|html)|(cpython-[\w-]+|abi3)\.so)",
    re.DOTALL,
)
_SETUPTOOLS_OUTPUT = re.compile(r"lib|(lib|temp|bdist|scripts)[.-].+")
_WHEEL_FOLDERS = ("", "dist/", "wheelhouse/")
_MARKS_OF_OUTPUT = {
    "pyvenv.cfg",
    "conda-meta",
    "CMakeCache.txt",
    "meson-info",
    "CACHEDIR.TAG",
    ".hotforge-tree",
}


def source_files(
    root: Path, skipped: Sequence[Path] = (), out: Path | None = None
) -> dict[str, str | None]:
    """Each file's path in the tree, with its target if it is a link that stays inside.

    A link that leaves the tree counts as what it points to. Of the folder `out`, only what
    hotforge writes there is left out.
    """
    top, skipped_paths = os.path.realpath(root), {str(path) for path in skipped}

    def walk(prefix: str, real: str, above: tuple[str, ...]) -> Iterator[tuple[str, str | None]]:
        with os.scandir(real) as scan:
            entries = sorted(scan, key=lambda entry: entry.name)
        if prefix and any(entry.name in _MARKS_OF_OUTPUT for entry in entries):
            return
        holds_wheels = prefix in _WHEEL_FOLDERS or real in (str(out), f"{out}/plain")
        for entry in entries:
            name = prefix + entry.name
            if (
                _NOT_SOURCE.fullmatch(entry.name)
                or (holds_wheels and entry.name.endswith(".whl"))
                or (prefix == "build/" and _SETUPTOOLS_OUTPUT.fullmatch(entry.name))
            ):
                continue
            if entry.is_symlink() and _stays_inside(top, name):
                yield name, os.readlink(entry.path)
            elif os.path.isfile(entry.path) if entry.is_symlink() else entry.is_file():
                yield name, None
            elif os.path.isdir(entry.path):
                folder = os.path.realpath(entry.path)
                is_loop = any(f"{each}/".startswith(f"{folder.rstrip('/')}/") for each in above)
                if not is_loop and folder not in skipped_paths:
                    yield from walk(f"{name}/", folder, (*above, folder))

    try:
        return dict(walk("", top, (top,)))
    except PermissionError as error:
        raise HotforgeError(
            f"cannot read {error.filename}", "make it readable, or move it out of the source"
        ) from None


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
