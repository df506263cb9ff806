"""A project's layout, and the switches that steer its build."""

import os
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

from hotforge.core import settings
from hotforge.core.errors import UsageError, require_linux
from hotforge.npu_build.settings import SCHEMA

DEFAULT_PACKAGE = "torch_npu"
GUARD = "_torch_guard.py"


def switch(name: str, default: bool = False) -> bool:
    value = os.environ.get(name, "").strip().upper()
    return value in ("ON", "1", "YES", "TRUE", "Y") if value else default


class Extras(NamedTuple):
    """What a setup.py's extension adds. Given sources replace those that would be found."""

    module: str = "_C"
    sources: tuple[str, ...] = ()
    compile_flags: tuple[str, ...] = ()
    link_flags: tuple[str, ...] = ()


class Project(NamedTuple):
    root: Path
    package: str
    extras: Extras = Extras()

    @classmethod
    def at(cls, folder: "str | os.PathLike[str]") -> "Project":
        require_linux()
        root = Path(folder).expanduser().resolve()
        if not root.is_dir():
            raise UsageError(f"there is no folder {root}", "give --project, or run npu.new")
        found = sorted(path.parent.name for path in root.glob("*/csrc") if path.is_dir())
        named = settings.saved(SCHEMA, "npu", root).get("package")
        if named in found or (not named and len(found) == 1):
            return cls(root, named or found[0])
        if not named and DEFAULT_PACKAGE in found:
            return cls(root, DEFAULT_PACKAGE)
        if found and not named:
            raise UsageError(
                f"{root} has several packages with a csrc folder: {', '.join(found)}",
                'name one in pyproject.toml: [tool.hotforge.npu] package = "NAME"',
            )
        raise UsageError(
            f"{root} has no {named or '<package>'}/csrc folder",
            "give the project's root with --project, or start one with npu.new",
        )

    @property
    def home(self) -> Path:
        return self.root / self.package

    @property
    def csrc(self) -> Path:
        return self.home / "csrc"

    @property
    def build_dir(self) -> Path:
        mode = "debug" if switch("DEBUG") else "release"
        return self.root / "build" / f"hotforge-{self.extras.module}-{mode}"

    @property
    def script(self) -> Path:
        return self.root / "scripts" / "generate_code.sh"

    @property
    def stubs(self) -> Path:
        return self.root / "third_party/acl/libs"

    def include_dirs(self) -> list[Path]:
        third_party = (self.root / f"third_party/{name}/inc" for name in ("hccl", "acl"))
        return [self.root, self.csrc / "aten", *third_party]

    def sources(self) -> list[str]:
        given = [str(self.root / name) for name in self.extras.sources]
        found = [path for path in files_under(self.csrc) if path.endswith(".cpp")]
        # A setup.py lists its sources before the generated ones exist.
        generated = [path for path in found if os.path.basename(path).startswith("Register")]
        return sorted({*given, *generated}) if given else found

    def locked(self) -> AbstractContextManager[None]:
        return locked(self.root)


def files_under(*folders: Path) -> list[str]:
    """Without hidden files, which editors leave, and Python's caches."""
    found = []
    for top in folders:
        for folder, subfolders, names in os.walk(top):
            subfolders[:] = [n for n in subfolders if n[0] != "." and n != "__pycache__"]
            found += [f"{folder}/{name}" for name in names if name[0] != "."]
    return sorted(found)


@contextmanager
def locked(root: Path) -> Iterator[None]:
    """The lock is in the cache, since cleaning empties the project's own build folder."""
    from hotforge.core import cache, locks

    with cache.opened() as store:
        path = store.root / "locks" / f"npu-{zlib.crc32(os.fsencode(root)):08x}"
        with locks.exclusive(path, f"another run in {root}"):
            yield
