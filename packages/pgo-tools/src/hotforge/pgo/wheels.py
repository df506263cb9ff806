"""What a wheel holds."""

import email
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

_INSTRUMENTATION = (b"HOTFORGE_TRAINING_EVENTS", b"profiling:%s:Cannot open", b"__llvm_prf_cnts")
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


def read(path: Path) -> Wheel:
    names, native, instrumented = [], [], []
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            names.append(name := re.sub(r"^[^/]+\.data/(plat|pure)lib/", "", member))
            with archive.open(member) as stream:
                if stream.read(4) == b"\x7fELF":
                    native.append(name)
                    content = stream.read()
                    if any(mark in content for mark in _INSTRUMENTATION):
                        instrumented.append(name)
        metadata = next(name for name in names if re.fullmatch(r"[^/]+\.dist-info/METADATA", name))
        fields = email.message_from_string(archive.read(metadata).decode(errors="replace"))
    return Wheel(
        path,
        fields["Name"],
        fields["Version"],
        tuple(fields.get_all("Requires-Dist", ())),
        tuple(names),
        tuple(sorted(native)),
        tuple(instrumented),
    )
