"""The wheels that an application runs on."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, NoReturn, Self
from urllib.request import url2pathname

from packaging.markers import Marker
from packaging.utils import canonicalize_name

from hotforge.core import UsageError, cache, progress, settings
from hotforge.pgo.artifacts.base import Artifact, Installation
from hotforge.pgo.artifacts.wheel import Wheel
from hotforge.pgo.monitor.view import View
from hotforge.pgo.python import venvs
from hotforge.pgo.python.interpreter import Interpreter
from hotforge.pgo.python.venvs import Packages

_FIX = "give --requirements a requirements file, a pylock.toml or a project's folder"


@dataclass(frozen=True)
class Deployment(Artifact):
    """A set of wheels. Its binaries are named WHEEL/FILE, after the wheel's distribution."""

    wheels: tuple[Wheel, ...]

    kind: ClassVar[str] = "application"
    is_for_python: ClassVar[bool] = True
    how_to_run: ClassVar[str] = "start Python as plain `python`"

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.of(path, [Wheel.read(each) for each in sorted(path.glob("*.whl"))])

    @classmethod
    def of(cls, path: Path, wheels: Sequence[Wheel]) -> Self:
        native = tuple(f"{wheel.name}/{name}" for wheel in wheels for name in wheel.native)
        return cls(path, dict.fromkeys(native, "file"), native, tuple(wheels))

    def replacing(self, old: Wheel, new: Wheel) -> Self:
        return self.of(self.path, [new if each is old else each for each in self.wheels])

    @property
    def stem(self) -> str:
        return self.kind

    def content(self, name: str) -> bytes:
        distribution, _, file = name.partition("/")
        return next(each for each in self.wheels if each.name == distribution).content(file)

    def venv(self, packages: Packages, store: cache.Cache) -> Path:
        paths = tuple(str(each.path) for each in self.wheels)
        return replace(packages, requirements=paths).venv(store)

    def install(self, folder: Path, venv: Path | None) -> Installation:
        assert venv
        return _Installed(venvs.clone(venv, folder / "venv"), self.native)

    def with_files(self, changed: Mapping[str, bytes], folder: Path) -> NoReturn:
        raise TypeError("a deployment changes by whole wheels")

    def save(self, target: Path) -> NoReturn:
        raise TypeError("a deployment's wheels are saved one by one")

    def save_as_instrumented(self, out: Path) -> NoReturn:
        self.save(out)


@dataclass(frozen=True)
class _Installed:
    venv: Path
    native: tuple[str, ...]

    def environment(self, base: Mapping[str, str]) -> dict[str, str]:
        return venvs.activated(self.venv, base)

    def entered(self) -> AbstractContextManager[View]:
        return nullcontext(View())

    def was_used(self) -> bool:
        """Each package's own training shows whether the commands import it."""
        return True

    def binaries(self) -> dict[str, Path]:
        site = venvs.site_packages(self.venv)
        return {name: site / name.partition("/")[2] for name in self.native}

    def used_binaries(self) -> list[str]:
        return list(self.native)


def pip_arguments(path: Path, python: Interpreter) -> list[str]:
    """What to ask pip for. A folder stands for its lock file, its requirements.txt or itself."""
    if path.is_dir():
        files = (path / name for name in ("pylock.toml", "requirements.txt"))
        if listed := next(filter(Path.is_file, files), None):
            return pip_arguments(listed, python)
        if not any((path / name).is_file() for name in ("pyproject.toml", "setup.py")):
            raise UsageError(f"{path} has no requirements.txt, pylock.toml or pyproject.toml", _FIX)
        return [str(path)]
    if not path.is_file():
        raise UsageError(f"there is no {path}", _FIX)
    if path.name == "pyproject.toml":
        return [str(path.parent)]
    if path.suffix == ".toml":
        return ["--no-deps", *locked_requirements(path, python)]
    return ["--requirement", str(path)]


def locked_requirements(path: Path, python: Interpreter) -> list[str]:
    """The packages of a PEP 751 lock file that this Python would get."""
    try:
        lock = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        if not lock["lock-version"].startswith("1."):
            raise ValueError(f"its lock-version is {lock['lock-version']}, and hotforge reads 1")
        environment: dict[str, Any] = {
            "python_full_version": python.version,
            "python_version": python.version.rpartition(".")[0],
            "dependency_groups": frozenset(lock.get("default-groups", ())),
        }
        return [
            _requirement(package, path.parent)
            for package in lock["packages"]
            if "marker" not in package
            or Marker(package["marker"]).evaluate(environment, "lock_file")
        ]
    except (ValueError, LookupError, TypeError, AttributeError) as problem:
        raise UsageError(f"{path} is not a valid pylock.toml: {problem!r}", _FIX) from None


def _requirement(package: Mapping[str, Any], folder: Path) -> str:
    if place := package.get("directory") or package.get("archive") or package.get("vcs"):
        url = place.get("url") or (folder / place["path"]).resolve().as_uri()
        if "vcs" in package:
            url = f"{place['type']}+{url}@{place['commit-id']}"
        inside = f"#subdirectory={place['subdirectory']}" if "subdirectory" in place else ""
        return f"{package['name']} @ {url}{inside}"
    return f"{package['name']}=={package['version']}"


def download(
    arguments: Sequence[str], python: Interpreter, folder: Path, store: cache.Cache
) -> Deployment:
    """The wheels that `pip install` would use, with those that it would build."""
    with progress.stage("requirements"):
        venv = venvs.clone(Packages(python).venv(store), store.lasting_scratch() / "venv")
        venvs.pip(
            venv / "bin/python", ["wheel", "--wheel-dir", str(folder), *arguments], store
        ).check("resolving the requirements", "check them, and that pip reaches your package index")
    return Deployment.read(folder)


def source_of(wheel: Wheel, arguments: Sequence[str]) -> str:
    """A wheel's source is its sdist, unless pip was given a folder or a URL for it."""
    name = canonicalize_name(wheel.name)
    for argument in arguments:
        named, is_direct, url = argument.partition(" @ ")
        if is_direct and canonicalize_name(named) == name:
            return url2pathname(url.removeprefix("file://")) if url[:5] == "file:" else url
        if os.path.isdir(argument):
            declared = settings.pyproject(Path(argument)).get("project", {}).get("name", "")
            if canonicalize_name(declared) == name:
                return argument
    return f"{wheel.name}=={wheel.version}"
