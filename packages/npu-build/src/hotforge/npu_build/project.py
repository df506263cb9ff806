"""The layout of a back end's project."""

import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from hotforge.core import settings
from hotforge.core.errors import UsageError, require_linux
from hotforge.npu_build import target as targets
from hotforge.npu_build.settings import SCHEMA
from hotforge.npu_build.switches import switch

DEFAULT_PACKAGE = "torch_npu"
GUARD = "_torch_guard.py"

Folder = str | os.PathLike[str]

_SCRIPTS = ("scripts/generate_code.sh", "generate_code.sh")


class Extras(NamedTuple):
    """What a setup.py's extension adds. Its sources replace those that would be found."""

    module: str = "_C"
    sources: tuple[str, ...] = ()
    compile_flags: tuple[str, ...] = ()
    link_flags: tuple[str, ...] = ()


class Project(NamedTuple):
    root: Path
    package: str
    target: targets.Target
    settings: Mapping[str, Any]
    """The `[npu]` section."""
    extras: Extras = Extras()

    @classmethod
    def at(cls, folder: Folder, python: Folder | None = None) -> "Project":
        root = root_at(folder)
        saved = saved_settings(root)
        return cls(root, _package(root, saved.get("package")), targets.find(python), saved)

    @property
    def package_dir(self) -> Path:
        return self.root / self.package

    @property
    def csrc(self) -> Path:
        return self.package_dir / "csrc"

    @property
    def lib_dir(self) -> Path:
        return self.package_dir / "lib"

    @property
    def build_dir(self) -> Path:
        mode = "debug" if switch("DEBUG") else "release"
        python = "" if self.target.is_running else f"-{self.target.tag.partition('-')[0]}"
        return self.root / "build" / f"hotforge-{self.extras.module}-{mode}{python}"

    @property
    def script(self) -> Path | None:
        """The project's own code generator."""
        return generator_script(self.root)

    @property
    def stubs(self) -> Path:
        return self.root / "third_party/acl/libs"

    def include_dirs(self) -> list[Path]:
        third_party = (self.root / f"third_party/{name}/inc" for name in ("hccl", "acl"))
        more = (self.root / name for name in self.settings.get("include-dirs", ()))
        return [self.root, self.csrc / "aten", *third_party, *more]

    def module_sources(self) -> list[str]:
        if "sources" in self.settings and not self.extras.sources:
            return self.matching("sources")
        found = [path for path in files_under(self.csrc) if path.endswith(".cpp")]
        if given := [str(self.root / name) for name in self.extras.sources]:
            # A setup.py lists its sources before the generated ones exist.
            generated = [path for path in found if os.path.basename(path).startswith("Register")]
            found = sorted({*given, *generated})
        in_library = set(self.matching("library-sources"))
        return [path for path in found if path not in in_library]

    def library_sources(self) -> list[str]:
        if "library-sources" not in self.settings:
            return []
        in_module = set(self.module_sources())
        return [path for path in self.matching("library-sources") if path not in in_module]

    def matching(self, key: str) -> list[str]:
        """List the files that the patterns of a setting match."""
        found = (path for each in self.settings.get(key, ()) for path in self.glob(each, key))
        return sorted(set(map(str, found)))

    def glob(self, pattern: str, key: str) -> list[Path]:
        found = [path for path in self.root.glob(inside(pattern, key)) if path.is_file()]
        if not found:
            fix = "correct the pattern, which starts at the project's root, or remove it"
            raise UsageError(f"{pattern!r} in npu.{key} matches no file", fix)
        return sorted(found)

    def locked(self) -> AbstractContextManager[None]:
        return locked(self.root)


def root_at(folder: Folder) -> Path:
    require_linux()
    root = Path(folder).expanduser().resolve()
    if not root.is_dir():
        raise UsageError(f"there is no folder {root}", "give --project, or run npu.new")
    return root


def saved_settings(root: Path) -> dict[str, Any]:
    saved = settings.saved(SCHEMA, "npu", root)
    if ("library" in saved) != ("library-sources" in saved):
        raise UsageError("npu.library and npu.library-sources need each other", "set both")
    if "cmake-options" in saved and "cmake" not in saved:
        raise UsageError("npu.cmake-options has no effect", 'set cmake to a folder, such as "."')
    return saved


def generator_script(root: Path) -> Path | None:
    return next(filter(Path.is_file, (root / name for name in _SCRIPTS)), None)


def inside(path: str, key: str) -> str:
    """Return a path from the settings, after checking that it stays within its folder."""
    if os.path.isabs(path) or ".." in path.split("/"):
        raise UsageError(f"{path!r} in npu.{key} leads outside", "give a relative path without ..")
    return path


def _package(root: Path, named: str | None) -> str:
    found = sorted(path.parent.name for path in root.glob("*/csrc") if path.is_dir())
    if named in found or (not named and len(found) == 1):
        return named or found[0]
    if not named and DEFAULT_PACKAGE in found:
        return DEFAULT_PACKAGE
    if found and not named:
        raise UsageError(
            f"{root} has several packages with a csrc folder: {', '.join(found)}",
            'name one in pyproject.toml: [tool.hotforge.npu] package = "NAME"',
        )
    raise UsageError(
        f"{root} has no {named or '<package>'}/csrc folder and no setup.py for torch's builder",
        "give the project's root with --project, or start one with npu.new",
    )


def files_under(*folders: Path) -> list[str]:
    """List the files in these folders, without hidden ones and Python's caches."""
    found = []
    for top in folders:
        for folder, subfolders, names in os.walk(top):
            subfolders[:] = [n for n in subfolders if n[0] != "." and n != "__pycache__"]
            found += [f"{folder}/{name}" for name in names if name[0] != "."]
    return sorted(found)


@contextmanager
def locked(root: Path) -> Iterator[None]:
    """Hold the project's lock. It is in the cache, since cleaning empties the build folder."""
    from hotforge.core import cache, locks

    with cache.opened() as store:
        path = store.root / "locks" / f"npu-{zlib.crc32(os.fsencode(root)):08x}"
        with locks.exclusive(path, f"another run in {root}"):
            yield


def is_built_by_setup_py(root: Path) -> bool:
    """Return whether the project's own setup.py builds it, instead of hotforge's layout."""
    if has_own_cmake_build(root):
        return True
    if not (text := _setup_py(root)) or saved_settings(root):
        return False
    return not any(root.glob("*/csrc")) or (not _is_back_end(root) and b"cpp_extension" in text)


def has_own_cmake_build(root: Path) -> bool:
    """Return whether this is a back end whose setup.py runs CMake, as torch_npu's does."""
    text = _setup_py(root)
    runs_cmake = b"cmake" in text.lower() and (root / "CMakeLists.txt").is_file()
    if not runs_cmake or b"npu_build.setup_commands" in text:
        return False
    return _is_back_end(root) and saved_settings(root).keys() <= {"optional-submodules"}


def _setup_py(root: Path) -> bytes:
    """Return the text of setup.py, or nothing if the project does not build with one."""
    if not (setup := root / "setup.py").is_file():
        return b""
    backend = settings.pyproject(root).get("build-system", {}).get("build-backend", "")
    return b"" if backend.startswith("hotforge.npu_build") else setup.read_bytes()


def _is_back_end(root: Path) -> bool:
    has_operators = any(root.glob("*/csrc/aten/*native_functions.y*ml"))
    return has_operators or bool(generator_script(root) and any(root.glob("*/csrc")))
