"""An install tree: bin, lib and whatever else a project installs under its prefix."""

import json
import os
import shlex
import shutil
import stat
from collections.abc import Collection, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Self

from hotforge.core import UsageError, cache, files
from hotforge.pgo.artifacts import elf
from hotforge.pgo.artifacts.base import Artifact, Installation
from hotforge.pgo.artifacts.build_folder import BuildFolder
from hotforge.pgo.cross import Cross
from hotforge.pgo.monitor.view import View
from hotforge.pgo.python import venvs
from hotforge.pgo.python.venvs import Packages

MANIFEST = ".hotforge-tree"
"""The file that shows a delivered tree to be hotforge's, and untouched."""
MANIFEST_VERSION = 2

UNINSTALLED, IN_BUILD_FOLDER = "uninstalled:", "build:"
"""How the names of binaries start that are on PATH and not installed, or in $HOTFORGE_BUILD."""

NO_BUILD_FOLDER = "no-build-folder"
"""An empty folder beside an installed tree, which is $HOTFORGE_BUILD until a command uses that."""

_SEARCH_PATHS = {
    "PATH": ("**/bin/", "**/sbin/"),
    "LD_LIBRARY_PATH": ("lib/", "lib64/", "**/lib*.so*"),
    "LIBRARY_PATH": ("lib/", "lib64/", "**/lib*.so", "**/lib*.a"),
    "CPATH": ("include/", "*/include/", "usr/local/include/", "opt/*/include/"),
}


@dataclass(frozen=True)
class InstallTree(Artifact):
    uninstalled: Path | None = None
    """A tree of what the build linked and did not install. Commands find it after this one."""
    build_folder: BuildFolder | None = None
    """Where it was built, if that is kept for the commands."""

    kind: ClassVar[str] = "tree"
    is_for_python: ClassVar[bool] = False
    how_to_run: ClassVar[str] = (
        "call the program by its bare name, which is first on PATH, or under $HOTFORGE_TREE"
    )

    @property
    def runnable(self) -> tuple[str, ...]:
        top, folder = self.uninstalled, self.build_folder
        others = [f"{UNINSTALLED}{p.relative_to(top)}" for p in linked_under(top)] if top else []
        others += [f"{IN_BUILD_FOLDER}{name}" for name in folder.binaries] if folder else []
        return (*self.native, *others)

    @classmethod
    def read(cls, path: Path) -> Self:
        kinds = {}
        for each in sorted(path.rglob("*")):
            name, mode = each.relative_to(path).as_posix(), each.lstat().st_mode
            if stat.S_ISLNK(mode):
                kinds[name] = f"link to {os.readlink(each)}"
            elif stat.S_ISREG(mode):
                kinds[name] = "executable" if mode & stat.S_IXUSR else "file"
        return cls(path, kinds, tuple(name for name in kinds if elf.is_linked(path / name)))

    def at(self, path: Path) -> Self:
        copy = self.read(path)
        return replace(self, path=path, files=copy.files, native=copy.native)

    @property
    def stem(self) -> str:
        return self.path.name

    def content(self, name: str) -> bytes:
        if self.build_folder and name.startswith(IN_BUILD_FOLDER):
            name = name.removeprefix(IN_BUILD_FOLDER)
            if name not in self.build_folder.delivered:
                return self.build_folder.content(name)
            name = self.build_folder.delivered[name]
        if self.uninstalled and name.startswith(UNINSTALLED):
            return (self.uninstalled / name.removeprefix(UNINSTALLED)).read_bytes()
        return (self.path / name).read_bytes()

    def with_files(self, changed: Mapping[str, bytes], folder: Path) -> Self:
        def changed_copy(top: Path, target: Path, prefix: str, names: Iterable[str]) -> Path:
            shutil.copytree(top, target, symlinks=True, copy_function=files.link_or_copy)
            for name in names:
                (path := target / name.removeprefix(prefix)).parent.mkdir(
                    parents=True, exist_ok=True
                )
                with files.replacing(path) as partial:
                    partial.write_bytes(changed[name])
                    is_binary = changed[name].startswith(elf.MAGIC)
                    partial.chmod(
                        path.stat().st_mode if path.exists() else 0o755 if is_binary else 0o644
                    )
            return target

        own = [name for name in changed if not name.startswith((UNINSTALLED, IN_BUILD_FOLDER))]
        tree, beside = self.at(changed_copy(self.path, folder / self.stem, "", own)), folder.parent
        if self.uninstalled and (names := [n for n in changed if n.startswith(UNINSTALLED)]):
            copy = changed_copy(self.uninstalled, beside / "uninstalled", UNINSTALLED, names)
            tree = replace(tree, uninstalled=copy)
        if self.build_folder:
            replaced = dict(self.build_folder.replaced)
            for number, name in enumerate(n for n in changed if n.startswith(IN_BUILD_FOLDER)):
                (path := beside / f"built-{number}").write_bytes(changed[name])
                replaced[name.removeprefix(IN_BUILD_FOLDER)] = path
            tree = replace(tree, build_folder=replace(self.build_folder, replaced=replaced))
        return tree

    @property
    def uses_build_folder(self) -> bool:
        return bool(self.build_folder)

    def with_build_folder(self, folder: BuildFolder | None) -> Self:
        return replace(self, build_folder=folder)

    def with_copies(self, used: Collection[str]) -> set[str]:
        """A project's tests run a program where it was linked, which trains the installed one."""
        delivered = self.build_folder.delivered if self.build_folder else {}
        return {
            delivered.get(n.removeprefix(IN_BUILD_FOLDER), n)
            if n.startswith(IN_BUILD_FOLDER)
            else n
            for n in used
        }

    def venv(self, packages: Packages, store: cache.Cache) -> Path | None:
        return packages.venv(store) if packages.requirements or packages.inherited else None

    def install(self, folder: Path, venv: Path | None) -> Installation:
        top = shutil.copytree(self.path, folder / "tree", symlinks=True)
        return InstalledTree(self, top, venv and venvs.clone(venv, folder / "venv"))

    def save(self, target: Path) -> None:
        new, old = (target.with_name(f".{os.urandom(6).hex()}.partial") for _ in range(2))
        try:
            shutil.copytree(self.path, new, symlinks=True)
            manifest = {"version": MANIFEST_VERSION, "files": _contents(new)}
            (new / MANIFEST).write_text(json.dumps(manifest))
            self.require_replaceable(target)
            if target.exists():
                target.rename(old)
            new.rename(target)
        finally:
            files.remove_tree(new)
            files.remove_tree(old)

    def save_as_instrumented(self, out: Path) -> Path:
        self.save(target := out / f"{self.stem}-instrumented")
        return target

    @classmethod
    def require_replaceable(cls, target: Path) -> None:
        if os.path.lexists(target) and (foreign := _first_foreign_file(target)):
            cause = f"{foreign} is not as hotforge wrote it, so {target} was left alone"
            raise UsageError(cause, "move it away, or choose another --out")


class InstalledTree:
    """Tells by their access times that its programs ran, which costs a timed run nothing."""

    def __init__(self, tree: InstallTree, top: Path, venv: Path | None) -> None:
        self.tops, self.venv = [top], venv
        self.build_folder, self.copy = tree.build_folder, top.with_name("build")
        if tree.uninstalled:
            copy = shutil.copytree(tree.uninstalled, top.with_name("uninstalled"), symlinks=True)
            self.tops.append(copy)
        if self.build_folder:
            self.build_folder.copy_to(self.copy, tree.content)
        else:
            top.with_name(NO_BUILD_FOLDER).mkdir()
        places = {UNINSTALLED: self.tops[-1], IN_BUILD_FOLDER: self.copy, "": top}
        self.paths = {
            name: next(p / name.removeprefix(s) for s, p in places.items() if name.startswith(s))
            for name in tree.runnable
        }
        self.cross = tree.cross
        if tree.cross:
            self.tops = [_through_runner(each, tree.cross) for each in self.tops]
        self._clear_access_times()
        with (first := next(iter(self.paths.values()))).open("rb") as stream:
            stream.read(1)
        self.has_access_times = bool(first.stat().st_atime)
        self._clear_access_times()

    def _clear_access_times(self) -> None:
        for path in filter(Path.exists, self.paths.values()):
            os.utime(path, ns=(0, path.stat().st_mtime_ns))

    def environment(self, base: Mapping[str, str]) -> dict[str, str]:
        env = {"PATH": os.defpath, **base, "HOTFORGE_TREE": str(self.tops[0])}
        folder = (
            self.build_folder.seen if self.build_folder else self.copy.with_name(NO_BUILD_FOLDER)
        )
        env["HOTFORGE_BUILD"] = str(folder)
        if self.venv:
            env = venvs.activated(self.venv, env)
        return with_search_paths(self.cross.with_libraries(env) if self.cross else env, self.tops)

    def entered(self) -> AbstractContextManager[View]:
        return self.build_folder.showing(self.copy) if self.build_folder else nullcontext(View())

    def was_used(self) -> bool:
        used = bool(self.used_binaries())
        self._clear_access_times()
        return used

    def binaries(self) -> Mapping[str, Path]:
        return self.paths

    def used_binaries(self) -> list[str]:
        return [
            name
            for name, path in self.paths.items()
            if path.exists() and (path.stat().st_atime or not self.has_access_times)
        ]


def _through_runner(top: Path, cross: Cross) -> Path:
    """A tree of links to this one, in which each program is a script that starts the runner."""
    mirror = top.with_name(f"{top.name}-through-runner")
    shutil.copytree(top, mirror, symlinks=True, copy_function=os.symlink)
    for path in top.rglob("*"):
        if not elf.is_library(path.name) and elf.is_linked(Path(os.path.realpath(path))):
            (script := mirror / path.relative_to(top)).unlink()
            line = shlex.join([*cross.runner, str(path)])
            script.write_bytes(os.fsencode(f'#!/bin/sh\nexec {line} "$@"\n'))
            script.chmod(0o755)
    return mirror


def with_search_paths(env: Mapping[str, str], tops: Iterable[Path]) -> dict[str, str]:
    """The environment in which the shell, the compiler and the loader look in these trees first."""
    env, tops = dict(env), list(tops)
    for variable, names in _SEARCH_PATHS.items():
        if own := [str(path) for top in tops for name in names for path in _folders(top, name)]:
            env[variable] = ":".join(filter(None, [*dict.fromkeys(own), env.get(variable)]))
    return env


def _folders(top: Path, pattern: str) -> list[Path]:
    """The folders that fit a pattern, or that hold the files which fit it."""
    found = sorted(top.glob(pattern), key=lambda path: (len(path.parts), path))
    return [path if path.is_dir() else path.parent for path in found]


def linked_under(folder: Path) -> list[Path]:
    """The programs and shared libraries in a folder and below it."""
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return sorted(filter(elf.is_linked, paths))


def gather(binaries: Iterable[Path], target: Path) -> None:
    """Make an install tree for a project that installs nothing. The shallowest of a name wins."""
    for path in sorted(binaries, key=lambda each: len(each.parts)):
        folder = target / ("lib" if elf.is_library(path.name) else "bin")
        if not (folder / path.name).exists():
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, folder)
            for link in path.parent.iterdir():
                is_alias = link.is_symlink() and os.path.realpath(link) == os.path.realpath(path)
                if is_alias and not os.path.lexists(folder / link.name):
                    (folder / link.name).symlink_to(path.name)


def _contents(top: Path) -> dict[str, str]:
    """Each path in the tree, with a file's digest, a link's target, or "folder"."""
    contents = {}
    for path in sorted(top.rglob("*")):
        name = path.relative_to(top).as_posix()
        if path.is_symlink():
            contents[name] = f"link to {os.readlink(path)}"
        elif name != MANIFEST:
            contents[name] = files.file_digest(path) if path.is_file() else "folder"
    return contents


def _first_foreign_file(top: Path) -> Path | None:
    """A file that was added to a delivered tree, or edited in it."""
    try:
        manifest = json.loads((top / MANIFEST).read_text())
        version, saved = manifest["version"], manifest["files"]
    except (OSError, ValueError, LookupError, TypeError):
        version, saved = MANIFEST_VERSION, {}
    if top.is_symlink() or not top.is_dir() or version not in (1, MANIFEST_VERSION):
        return top
    for name, content in _contents(top).items() if saved else ():
        if name not in saved:
            return top / name
        if version == 1:  # It has no digests, but was written just after the files.
            written = (top / MANIFEST).stat().st_mtime + 2
            is_edited = content != "folder" and (top / name).lstat().st_mtime > written
        else:
            is_edited = content != saved[name]
        if is_edited:
            return top / name
    return None if saved else next(top.iterdir(), None)
