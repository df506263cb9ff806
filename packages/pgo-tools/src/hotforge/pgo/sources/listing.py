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
NATIVE |= {".y", ".yy", ".l", ".ll"}  # A program may be all grammar, for yacc and lex.

MAX_FILES, MAX_BYTES = 1_000_000, 20 << 30

_NEVER_SOURCE = re.compile(r"\.git|\.hg|__pycache__|\.[0-9a-f]{12}\.partial")
_OWN_OUTPUT = re.compile(
    r".*\.(whl|hfprofile|cpuprofile|hotspots\.html|report\.(md|html))", re.DOTALL
)
_SETUPTOOLS_OUTPUT = re.compile(r"build/(lib|(lib|temp|bdist|scripts)[.-][^/]+)")
_OF_A_CONFIGURED_FOLDER = ("CMakeCache.txt", "CMakeFiles")
_NAMES_ITS_SOURCE = {
    "CMakeCache.txt": rb"(?m)^CMAKE_HOME_DIRECTORY:\w+=(.*)",
    "meson-info/meson-info.json": rb'"source": "(.*?)"',
}
_CACHE_TAG = b"Signature: 8a477f597d28d172789f06886806bc55"


@dataclass
class Listing:
    files: dict[str, str | None] = field(default_factory=dict)
    """Each file's path in the tree, with its target if it is a link that stays inside."""
    folders: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    """The folders of earlier builds, and caches."""
    environments: list[str] = field(default_factory=list)
    """Venvs and conda environments, which a build may use and need not change."""
    size: int = 0


def source_files(root: Path) -> dict[str, str | None]:
    return of(root).files


def of(
    root: Path, skipped: Sequence[Path] = (), out: Path | None = None, tracked: Collection[str] = ()
) -> Listing:
    """A link that leaves the tree counts as what it points to.

    Of the folder `out`, only what hotforge writes there is left out. `tracked` has the files and
    folders that git tracks, which count as source whatever they look like.
    """
    top, skipped_paths, found = os.path.realpath(root), {str(path) for path in skipped}, Listing()

    def walk(prefix: str, real: str, above: tuple[str, ...]) -> None:
        with os.scandir(real) as scan:
            entries = sorted(scan, key=lambda entry: entry.name)
        names, folder = {entry.name for entry in entries}, prefix.rstrip("/")
        if prefix and ".hotforge-tree" in names:
            return
        if prefix and folder not in tracked:
            is_environment = not names.isdisjoint(["pyvenv.cfg", "conda-meta"])
            if is_environment or _is_output(top, folder, names):
                (found.environments if is_environment else found.left_out).append(folder)
                return
        is_out = real in (str(out), f"{out}/plain")
        is_configured = "CMakeCache.txt" in names and _configured_for(real) is not None
        before = len(found.files)
        for entry in entries:
            name = prefix + entry.name
            is_product = (is_out and _OWN_OUTPUT.fullmatch(entry.name)) or (
                is_configured and entry.name in _OF_A_CONFIGURED_FOLDER
            )
            if _NEVER_SOURCE.fullmatch(entry.name) or (is_product and name not in tracked):
                continue
            if entry.is_symlink() and _stays_inside(top, name):
                found.files[name] = os.readlink(entry.path)
            elif os.path.isfile(entry.path):
                found.files[name] = None
                found.size += entry.stat().st_size
            elif os.path.isdir(entry.path):
                target = os.path.realpath(entry.path)
                is_loop = any(f"{each}/".startswith(f"{target.rstrip('/')}/") for each in above)
                if not is_loop and target not in skipped_paths:
                    walk(f"{name}/", target, (*above, target))
        # The output folder comes and goes with hotforge's own runs.
        if len(found.files) > before or not (out and out.is_relative_to(real)):
            found.folders.append(prefix)
        if len(found.files) > MAX_FILES or found.size > MAX_BYTES:
            raise UsageError(
                f"{root} is past the limit of {MAX_FILES:,} files or {MAX_BYTES >> 30} GiB",
                "give --source the project's own folder, and keep large data outside it",
            )

    try:
        walk("", top, (top,))
    except PermissionError as error:
        raise HotforgeError(
            f"cannot read {error.filename}", "make it readable, or move it out of the source"
        ) from None
    except RecursionError:
        raise UsageError(f"the folders in {root} are nested too deeply", "flatten them") from None
    return found


def _is_output(top: str, name: str, entries: Collection[str]) -> bool:
    """Whether a folder is a cache, or holds an earlier build of the project itself.

    The build folder of a part of the project, such as a library in it, may be needed as it is.
    """
    folder = f"{top}/{name}"
    if "CACHEDIR.TAG" in entries and Path(folder, "CACHEDIR.TAG").read_bytes()[:43] == _CACHE_TAG:
        return True
    if _SETUPTOOLS_OUTPUT.fullmatch(name):
        return any(os.path.exists(f"{top}/{each}") for each in ("setup.py", "pyproject.toml"))
    is_build_folder = "CMakeCache.txt" in entries or "meson-info" in entries
    source = _configured_for(folder) if is_build_folder else None
    return source is not None and Path(top).is_relative_to(os.path.realpath(source))


def _configured_for(folder: str) -> str | None:
    """The source for which CMake or Meson has configured this folder."""
    for name, pattern in _NAMES_ITS_SOURCE.items():
        if (path := Path(folder, name)).is_file() and (
            found := re.search(pattern, path.read_bytes())
        ):
            return os.fsdecode(found[1])
    return None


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
