"""What a wheel holds."""

import email
import re
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from hotforge.core import wheelfile
from hotforge.pgo import elf
from hotforge.pgo.interpreter import Interpreter

_EXTENSION = re.compile(r"([\w/]+)(\.[\w-]+)?\.so")
_SHIPPED_BY_MISTAKE = {"test", "tests", "benchmarks", "examples", "docs"}


@dataclass(frozen=True)
class Wheel:
    path: Path
    name: str
    version: str
    requirements: tuple[str, ...]
    files: tuple[str, ...]
    """As installed, relative to site-packages."""
    native: tuple[str, ...]
    instrumented: tuple[str, ...]

    @property
    def stem(self) -> str:
        return self.path.stem

    @property
    def title(self) -> str:
        return f"{self.name} {self.version}"

    def binaries(self) -> dict[str, bytes]:
        with zipfile.ZipFile(self.path) as archive:
            members = {_installed_as(member): member for member in archive.namelist()}
            return {name: archive.read(members[name]) for name in self.native}

    def with_binaries(self, changed: Mapping[str, bytes], folder: Path) -> "Wheel":
        """A copy in `folder`."""
        with zipfile.ZipFile(self.path) as archive:
            members = {
                member: changed.get(_installed_as(member)) or archive.read(member)
                for member in archive.namelist()
                if not member.endswith("/")
            }
        wheelfile.write(folder / self.path.name, members, _dist_info(self.files))
        return read(folder / self.path.name)

    def extension_modules(self) -> list[str]:
        found = filter(None, map(_EXTENSION.fullmatch, self.native))
        return [match[1].replace("/", ".") for match in found]

    def own_modules(self) -> list[str]:
        """The outermost packages and modules. A namespace package belongs to nobody."""
        present, found = set(self.files), set()
        for name in self.files:
            path = PurePosixPath(name)
            if path.suffix in (".py", ".so"):
                folders = reversed(path.parents[:-1])
                package = next((each for each in folders if f"{each}/__init__.py" in present), None)
                found.add(package.parts if package else (*path.parts[:-1], path.name.split(".")[0]))
        return sorted(
            ".".join(parts)
            for parts in found
            if all(map(str.isidentifier, parts)) and parts[0] not in _SHIPPED_BY_MISTAKE
        )


def _installed_as(member: str) -> str:
    return re.sub(r"^[^/]+\.data/(plat|pure)lib/", "", member)


def _dist_info(names: Sequence[str]) -> str:
    found = (re.fullmatch(r"([^/]+\.dist-info)/METADATA", name) for name in names)
    return next(filter(None, found))[1]


def read(path: Path) -> Wheel:
    names, native, instrumented = [], [], []
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            names.append(name := _installed_as(member))
            with archive.open(member) as stream:
                if stream.read(4) == elf.MAGIC:
                    native.append(name)
                    if elf.is_instrumented(stream.read()):
                        instrumented.append(name)
        metadata = archive.read(f"{_dist_info(names)}/METADATA")
    fields = email.message_from_string(metadata.decode(errors="replace"))
    return Wheel(
        path,
        fields["Name"],
        fields["Version"],
        tuple(fields.get_all("Requires-Dist", ())),
        tuple(names),
        tuple(sorted(native)),
        tuple(instrumented),
    )


def serves(path: Path, python: Interpreter) -> bool:
    """Whether it is an abi3 wheel that this Python loads. A free-threaded one loads none."""
    oldest = re.search(r"-cp3(\d+)-abi3-", path.name)
    usual = re.match(r"cpython-3(\d+)-", python.abi)
    return bool(oldest and usual and int(oldest[1]) <= int(usual[1]))
