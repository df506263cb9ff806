"""A Python wheel."""

import email
import re
import shutil
import stat
import zipfile
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import ClassVar, Self

import installer
from installer.destinations import SchemeDictionaryDestination
from installer.sources import WheelFile

from hotforge.core import cache, files, wheelfile
from hotforge.pgo import assets
from hotforge.pgo.artifacts import elf
from hotforge.pgo.artifacts.base import Artifact, Installation
from hotforge.pgo.monitor.view import View
from hotforge.pgo.python import venvs
from hotforge.pgo.python.interpreter import Interpreter
from hotforge.pgo.python.venvs import Dependent, Packages

_EXTENSION = re.compile(r"([\w/]+)(\.[\w-]+)?\.so")
_SHIPPED_BY_MISTAKE = {"test", "tests", "benchmarks", "examples", "docs"}
ON_EVERY_SYSTEM = re.compile(
    r"ld(64|-linux[\w-]*)\.so.*|lib(c|m|dl|rt|pthread|util|resolv|nsl|gcc_s|stdc\+\+|z)\.so.*"
)


@dataclass(frozen=True)
class Wheel(Artifact):
    """Its files are named as they are installed, relative to site-packages."""

    name: str
    version: str
    requirements: tuple[str, ...]
    tags: tuple[str, ...]

    kind: ClassVar[str] = "wheel"
    is_for_python: ClassVar[bool] = True
    how_to_run: ClassVar[str] = (
        "start Python as plain `python`, import the package, and switch off any fallback"
    )

    @classmethod
    def read(cls, path: Path) -> Self:
        kinds, native = {}, []
        with zipfile.ZipFile(path) as archive:
            for member in _members(archive):
                name = _installed_as(member.filename)
                with archive.open(member) as stream:
                    if elf.has_linked_header(stream.read(elf.HEADER_BYTES)):
                        native.append(name)
                # Installers ignore the mode of a library, and build tools differ in it.
                runs = member.external_attr >> 16 & stat.S_IXUSR and name in native
                kinds[name] = "executable" if runs and not elf.is_library(name) else "file"
            metadata, wheel = (
                email.message_from_bytes(archive.read(f"{_dist_info(kinds)}/{name}"))
                for name in ("METADATA", "WHEEL")
            )
        return cls(
            path=path,
            files=kinds,
            native=tuple(sorted(native)),
            name=metadata["Name"],
            version=metadata["Version"],
            requirements=tuple(metadata.get_all("Requires-Dist", ())),
            tags=tuple(sorted(wheel.get_all("Tag", ()))),
        )

    @property
    def stem(self) -> str:
        return self.path.stem

    @property
    def title(self) -> str:
        return f"{self.name} {self.version}"

    def metadata(self) -> dict[str, str]:
        return {"name": self.name, "version": self.version, "tags": " ".join(self.tags)}

    def content(self, name: str) -> bytes:
        with zipfile.ZipFile(self.path) as archive:
            members = (each for each in archive.namelist() if each.endswith(name))
            return archive.read(next(each for each in members if _installed_as(each) == name))

    def with_files(self, changed: Mapping[str, bytes], folder: Path) -> Self:
        with zipfile.ZipFile(self.path) as archive:
            members = {
                each.filename: changed.get(_installed_as(each.filename)) or archive.read(each)
                for each in _members(archive)
            }
        members |= {name: data for name, data in changed.items() if name not in self.files}
        wheelfile.write(folder / self.path.name, members, _dist_info(self.files))
        return self.at(folder / self.path.name)

    def as_licences(self, texts: Mapping[str, bytes]) -> dict[str, bytes]:
        """These files, by the names that they get among the wheel's licences."""
        return {f"{_dist_info(self.files)}/licenses/{name}": text for name, text in texts.items()}

    def foreign_libraries(self) -> list[str]:
        """Those that its binaries need, that it lacks, and that not every system has."""
        shipped = {PurePosixPath(name).name for name in self.files}
        needed = {n for binary in self.binaries().values() for n in elf.interface(binary).needed}
        return sorted(n for n in needed - shipped if not ON_EVERY_SYSTEM.fullmatch(n))

    def venv(self, packages: Packages, store: cache.Cache) -> Path:
        dependent = Dependent(self.path, self.name, self.version, self.requirements)
        return packages.venv(store, dependent)

    def install(self, folder: Path, venv: Path | None) -> Installation:
        assert venv
        venv = venvs.clone(venv, folder / "venv")
        site = venvs.site_packages(venv)
        scheme = {"purelib": site, "platlib": site, "scripts": venv / "bin", "data": venv}
        scheme["headers"] = venv / "include" / self.name
        destination = SchemeDictionaryDestination(
            {name: str(path) for name, path in scheme.items()}, str(venv / "bin/python"), "posix"
        )
        with WheelFile.open(self.path) as source:
            installer.install(source, destination, {"INSTALLER": b"hotforge"})
        shutil.copy(assets.FOLDER / "venv_hook.py", site / "_hotforge_hook.py")
        (site / "_hotforge_hook.pth").write_text(
            f"import _hotforge_hook; _hotforge_hook.install({self._own_modules()!a})\n"
        )
        return _InstalledWheel(venv, self.native)

    def save(self, target: Path) -> None:
        """Its members get one fixed date, so that equal builds give equal bytes."""
        with (
            files.replacing(target) as partial,
            zipfile.ZipFile(self.path) as original,
            zipfile.ZipFile(partial, "w") as copy,
        ):
            for member in original.infolist():
                undated = zipfile.ZipInfo(member.filename)
                undated.external_attr = member.external_attr
                copy.writestr(undated, original.read(member), member.compress_type)

    def save_as_instrumented(self, out: Path) -> Path:
        """With a local version, pip replaces it with the final wheel, and PyPI refuses it."""
        suffix = f"{'.' if '+' in self.version else '+'}instrumented"
        name, version, *tags = self.path.name.split("-")
        old = _dist_info(self.files).removesuffix(".dist-info")
        folders = re.compile(rf"^{re.escape(old)}(?=\.(dist-info|data)/)")
        with zipfile.ZipFile(self.path) as archive:
            members = {
                folders.sub(old + suffix, each.filename): archive.read(each)
                for each in _members(archive)
            }
        info = f"{old}{suffix}.dist-info"
        members[f"{info}/METADATA"] = re.sub(
            rb"(?m)^Version: *\S+",
            rb"\g<0>" + suffix.encode(),
            members[f"{info}/METADATA"],
            count=1,
        )
        with files.replacing(target := out / "-".join([name, version + suffix, *tags])) as partial:
            wheelfile.write(partial, members, info)
        return target

    def load_command(self) -> list[str]:
        extensions = filter(None, map(_EXTENSION.fullmatch, self.native))
        modules = [match[1].replace("/", ".") for match in extensions]
        return ["python", "-I", str(assets.FOLDER / "import_all.py"), *modules]

    def warnings(self) -> list[str]:
        foreign = self.foreign_libraries()
        if not foreign or "manylinux" in self.path.name:
            return []
        return [
            f"the wheel needs {', '.join(foreign)} from the system that it is installed on: "
            "unless a package that it requires brings them, give --repair to copy them into it"
        ]

    def _own_modules(self) -> list[str]:
        """The outermost packages and modules. A namespace package belongs to nobody."""
        found = set()
        for path in map(PurePosixPath, self.files):
            if path.suffix in (".py", ".so"):
                folders = reversed(path.parents[:-1])
                package = next((f for f in folders if f"{f}/__init__.py" in self.files), None)
                found.add(package.parts if package else (*path.parts[:-1], path.name.split(".")[0]))
        return sorted(
            ".".join(parts)
            for parts in found
            if all(map(str.isidentifier, parts)) and parts[0] not in _SHIPPED_BY_MISTAKE
        )


@dataclass(frozen=True)
class _InstalledWheel:
    venv: Path
    native: tuple[str, ...]

    def environment(self, base: Mapping[str, str]) -> dict[str, str]:
        return venvs.activated(self.venv, base)

    def entered(self) -> AbstractContextManager[View]:
        return nullcontext(View())

    def was_used(self) -> bool:
        try:
            (self.venv / "loaded").unlink()
        except FileNotFoundError:
            # A program is found on PATH, and starts without the import that would show its use.
            return any(".so" not in name for name in self.native)
        return True

    def binaries(self) -> dict[str, Path]:
        site = venvs.site_packages(self.venv)
        return {
            name: site / name if (site / name).exists() else self.venv / "bin" / Path(name).name
            for name in self.native
        }

    def used_binaries(self) -> list[str]:
        return list(self.native)


def serves(path: Path, python: Interpreter) -> bool:
    """Whether it is an abi3 wheel that this Python loads. A free-threaded one loads none."""
    minimum = re.search(r"-cp3(\d+)-abi3-", path.name)
    own = re.match(r"cpython-3(\d+)-", python.abi)
    return bool(minimum and own and int(minimum[1]) <= int(own[1]))


def _members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    return [member for member in archive.infolist() if not member.is_dir()]


def _installed_as(member: str) -> str:
    return re.sub(r"^[^/]+\.data/(plat|pure)lib/", "", member)


def _dist_info(names: Iterable[str]) -> str:
    found = (re.fullmatch(r"([^/]+\.dist-info)/METADATA", name) for name in names)
    return next(filter(None, found))[1]
