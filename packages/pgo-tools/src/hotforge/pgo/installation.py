"""A build, installed in a place of its own, for the user's commands to run against."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import installer
from installer.destinations import SchemeDictionaryDestination
from installer.sources import WheelFile

from hotforge.core import cache
from hotforge.pgo import assets, venvs
from hotforge.pgo.artifacts import Artifact
from hotforge.pgo.install_trees import InstallTree
from hotforge.pgo.plan import Plan
from hotforge.pgo.wheels import Wheel

_SEARCH_PATHS = {
    "PATH": ("bin", "sbin"),
    "LD_LIBRARY_PATH": ("lib", "lib64"),
    "LIBRARY_PATH": ("lib", "lib64"),
    "CPATH": ("include",),
}


class Installation(Protocol):
    def environment(self) -> dict[str, str]: ...

    def was_used(self) -> bool:
        """Whether a command ran this build since the last call."""


@dataclass(frozen=True)
class _InVenv:
    wheel: Wheel
    venv: Path

    def environment(self) -> dict[str, str]:
        return venvs.activated(self.venv, os.environ)

    def was_used(self) -> bool:
        try:
            (self.venv / "loaded").unlink()
        except FileNotFoundError:
            # A wheel's own programs are found on PATH, and start without an import.
            return not all(".so" in name for name in self.wheel.native)
        return True


class _OnPath:
    """Tells by their access times that its programs ran, which costs a timed run nothing."""

    def __init__(self, tree: InstallTree, top: Path, venv: Path | None) -> None:
        self.top, self.venv = top, venv
        self.binaries = [top / name for name in tree.native]
        self._forget()
        self.binaries[0].read_bytes()
        self.keeps_times = bool(self.binaries[0].stat().st_atime)
        self._forget()

    def _forget(self) -> None:
        for path in self.binaries:
            os.utime(path, ns=(0, path.stat().st_mtime_ns))

    def environment(self) -> dict[str, str]:
        env = {"PATH": os.defpath, **os.environ, "HOTFORGE_TREE": str(self.top)}
        env = venvs.activated(self.venv, env) if self.venv else env
        for variable, names in _SEARCH_PATHS.items():
            if own := [str(self.top / name) for name in names if (self.top / name).is_dir()]:
                env[variable] = ":".join(filter(None, [*own, env.get(variable)]))
        return env

    def was_used(self) -> bool:
        used = any(path.stat().st_atime for path in self.binaries)
        self._forget()
        return used or not self.keeps_times


def packages(artifact: Artifact, plan: Plan, store: cache.Cache) -> Path | None:
    """The venv with what the commands need beside the build."""
    if plan.request.no_isolation:
        return venvs.borrowed(plan, store)
    if isinstance(artifact, Wheel):
        return venvs.template(plan, store, plan.requires, beside=artifact)
    return venvs.template(plan, store, plan.requires) if plan.requires else None


@contextmanager
def installed(artifact: Artifact, plan: Plan, store: cache.Cache) -> Iterator[Installation]:
    original = packages(artifact, plan, store)
    with store.scratch() as scratch:
        venv = venvs.clone(original, scratch / "venv") if original else None
        if isinstance(artifact, InstallTree):
            top = shutil.copytree(artifact.path, scratch / "tree", symlinks=True)
            yield _OnPath(artifact, top, venv)
        else:
            assert venv
            _install(artifact, venv)
            yield _InVenv(artifact, venv)


def _install(wheel: Wheel, venv: Path) -> None:
    site = venvs.site_packages(venv)
    scheme = {"purelib": site, "platlib": site, "scripts": venv / "bin", "data": venv}
    scheme["headers"] = venv / "include" / wheel.name
    destination = SchemeDictionaryDestination(
        {name: str(path) for name, path in scheme.items()}, str(venv / "bin/python"), "posix"
    )
    with WheelFile.open(wheel.path) as source:
        installer.install(source, destination, {"INSTALLER": b"hotforge"})
    shutil.copy(assets.FOLDER / "venv_hook.py", site / "_hotforge_hook.py")
    (site / "_hotforge_hook.pth").write_text(
        f"import _hotforge_hook; _hotforge_hook.install({wheel.own_modules()!a})\n"
    )
