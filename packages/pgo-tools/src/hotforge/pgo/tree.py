"""Which files of a folder are source, and what they add up to."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from hotforge.core import HotforgeError, files

MARK = ".hotforge-tree"
"""The file that shows an install tree to be hotforge's."""

NATIVE = {".c", ".cc", ".cpp", ".cxx", ".c++", ".cp", ".C", ".pyx", ".i", ".rs"}
_INCLUDED = {".h", ".hh", ".hpp", ".hxx", ".inc", ".inl", ".ipp", ".tcc", ".pxd", ".pxi", ".S"}
_BUILD_FILES = {"setup.py", "CMakeLists.txt", "meson.build", "Makefile", "configure.ac"}
_BUILD_FILES |= {"Makefile.am", "Cargo.toml", "Cargo.lock"}

_NOT_SOURCE = re.compile(
    r"(.*/)?(\.git|\.hg|\.nox|\.tox|__pycache__|\.mesonpy-\w+|\.\w+\.partial)"
    # Left-over objects would be taken as up to date, and left-over profiles as new.
    r"|build/(lib|(lib|temp|bdist|scripts)[.-][^/]+)"
    r"|.*\.(o|gcda|gcno|profraw|hfprofile|report\.(md|html)|(cpython-[\w-]+|abi3)\.so)"
    r"|(dist/|wheelhouse/)?[^/]*\.whl",
    re.DOTALL,
)
_MARKS_OF_OUTPUT = (
    "pyvenv.cfg",
    "conda-meta",
    "CMakeCache.txt",
    "meson-info",
    "CACHEDIR.TAG",
    MARK,
)


def listing(root: Path, skipped: Sequence[Path] = ()) -> list[str]:
    """Paths of files and links. A link that leaves the tree counts as what it points to."""
    root = root.resolve()

    def walk(folder: Path, above: tuple[Path, ...]) -> Iterator[str]:
        for path in sorted(folder.iterdir()):
            name = path.relative_to(root).as_posix()
            real = Path(os.path.realpath(path))
            if _NOT_SOURCE.fullmatch(name) or real in skipped:
                continue
            if _stays_link(root, path) or path.is_file():
                yield name
            elif _holds_source(path) and not any(each.is_relative_to(real) for each in above):
                yield from walk(path, (*above, real))

    try:
        return list(walk(root, (root,)))
    except PermissionError as error:
        raise HotforgeError(
            f"cannot read {error.filename}", "make it readable, or move it out of the source"
        ) from None


def _holds_source(path: Path) -> bool:
    return path.is_dir() and not any((path / mark).exists() for mark in _MARKS_OF_OUTPUT)


def _stays_link(root: Path, path: Path) -> bool:
    if not path.is_symlink() or os.path.isabs(target := os.readlink(path)):
        return False
    name = os.path.normpath(path.parent.relative_to(root) / target)
    return not name.startswith("..") and Path(os.path.realpath(path)).is_relative_to(root)


def digests(root: Path, names: Sequence[str]) -> dict[str, str]:
    root = root.resolve()
    result = {}
    for name in names:
        if _stays_link(root, path := root / name):
            result[name] = f"link to {os.readlink(path)}"
        else:
            result[name] = files.file_digest(path) + ("x" if path.stat().st_mode & 0o100 else "")
    return result


def copy(root: Path, names: Sequence[str], target: Path) -> None:
    """Times are kept, since builds use them to decide what to generate again."""
    root = root.resolve()
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        is_link = _stays_link(root, root / name)
        shutil.copy2(root / name, target / name, follow_symlinks=not is_link)
        if not is_link:
            (target / name).chmod((target / name).stat().st_mode | 0o600)


def native_digest(root: Path, names: Sequence[str]) -> str:
    """Covers what a profile depends on, and not documents, tests' data or line endings."""
    paths = [path for name in names if (path := root / name).is_file()]
    generated = not any(path.suffix in NATIVE for path in paths)
    suffixes = NATIVE | _INCLUDED | ({".py"} if generated else set())
    total = hashlib.sha256()
    for path in paths:
        if path.suffix in suffixes or path.name in _BUILD_FILES:
            content = hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).digest()
            total.update(os.fsencode(path.relative_to(root)) + b"\0" + content)
    return total.hexdigest()
