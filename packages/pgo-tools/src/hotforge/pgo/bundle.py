"""The profile bundle: one zip file with a manifest and the profile's files."""

import hashlib
import json
import platform
import re
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from hotforge.core import UsageError, cache, files
from hotforge.pgo.interpreter import Interpreter
from hotforge.pgo.toolchains.base import Toolchain

FORMAT = "hotforge-profile"
VERSION = 1
SUFFIX = ".hfprofile"
MAX_BYTES = 1 << 30

RETRAIN = "or train again without --profile"


@dataclass(frozen=True, kw_only=True)
class Bundle:
    package: str
    source_digest: str
    compiler_family: str
    compiler_version: tuple[int, ...]
    machine: str
    system: str
    python_abi: str | None
    flags: tuple[str, ...]
    late_flags: tuple[str, ...]
    context_sensitive: bool
    bolt: bool
    build_tools: tuple[str, ...]
    functions: int
    """In the whole build. The profile lacks those of modules that training never loaded."""
    profile: Mapping[str, bytes]

    def require_usable_by(self, toolchain: Toolchain, python: Interpreter, system: str) -> None:
        if (self.machine, self.system) != (platform.machine(), system):
            raise UsageError(
                f"the profile is of a {self.system} build on {self.machine}, "
                f"and this is a {system} build on {platform.machine()}",
                f"build as it was built, {RETRAIN}",
            )
        compiler, parts = toolchain.compiler, toolchain.version_parts
        made_with = (self.compiler_family, self.compiler_version[:parts])
        if made_with != (compiler.family, compiler.version[:parts]):
            theirs = f"{self.compiler_family} {'.'.join(map(str, self.compiler_version))}"
            raise UsageError(
                f"the profile was made with {theirs}, and this compiler is {compiler}",
                f"name that compiler with --compiler, {RETRAIN}",
            )
        if self.python_abi not in (None, python.abi):
            raise UsageError(
                f"the profile was made for {self.python_abi}, and this Python is {python.abi}",
                f"name that Python with --python, {RETRAIN}",
            )


def write(bundle: Bundle, path: Path) -> None:
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "package": bundle.package,
        "source_digest": bundle.source_digest,
        "compiler": {"family": bundle.compiler_family, "version": bundle.compiler_version},
        "machine": bundle.machine,
        "python_abi": bundle.python_abi,
        "system": bundle.system,
        "flags": bundle.flags,
        "late_flags": bundle.late_flags,
        "context_sensitive": bundle.context_sensitive,
        "bolt": bundle.bolt,
        "build_tools": bundle.build_tools,
        "functions": bundle.functions,
        "files": _checksums(bundle),
    }
    members = {"manifest.json": json.dumps(manifest, indent=2, sort_keys=True).encode()}
    members |= {f"profile/{name}": data for name, data in sorted(bundle.profile.items())}
    with files.replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, data in members.items():
            # A bare ZipInfo has a fixed date, so equal profiles give equal bytes.
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)


def read(path: Path) -> Bundle:
    fix = f"give the {SUFFIX} file that pgo.build wrote"
    if not path.is_file():
        raise UsageError(f"there is no profile bundle {path}", fix)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(info.file_size for info in archive.infolist()) > MAX_BYTES:
                raise ValueError(f"it expands past the limit of {MAX_BYTES >> 30} GiB")
            manifest = json.loads(archive.read("manifest.json"))
            if manifest["format"] != FORMAT:
                raise ValueError("it is of another format")
            if manifest["version"] != VERSION:
                raise UsageError(
                    f"{path} is a bundle of version {manifest['version']}, "
                    f"and this hotforge reads version {VERSION}",
                    "upgrade hotforge",
                )
            return _from_manifest(manifest, archive)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as problem:
        raise UsageError(f"{path} is not a whole profile bundle: {problem}", fix) from None
    except (ValueError, LookupError, TypeError, AttributeError) as problem:
        raise UsageError(f"{path} is not a valid profile bundle: {problem}", fix) from None


def _from_manifest(manifest: dict[str, Any], archive: zipfile.ZipFile) -> Bundle:
    profile = {}
    for name, digest in manifest["files"].items():
        if not re.fullmatch(r"[^/\0]+\.(gcda|profdata|fdata)|names\.json", name):
            raise ValueError(f"{name!r} is not the name of a profile file")
        profile[name] = archive.read(f"profile/{name}")
        if hashlib.sha256(profile[name]).hexdigest() != digest:
            raise ValueError(f"{name} does not match its checksum")
    return Bundle(
        package=str(manifest["package"]),
        source_digest=str(manifest["source_digest"]),
        compiler_family=str(manifest["compiler"]["family"]),
        compiler_version=tuple(map(int, manifest["compiler"]["version"])),
        machine=str(manifest["machine"]),
        system=str(manifest["system"]),
        python_abi=manifest["python_abi"] and str(manifest["python_abi"]),
        flags=tuple(map(str, manifest["flags"])),
        late_flags=tuple(map(str, manifest["late_flags"])),
        context_sensitive=bool(manifest["context_sensitive"]),
        bolt=bool(manifest["bolt"]),
        build_tools=tuple(str(Requirement(each)) for each in manifest["build_tools"]),
        functions=int(manifest["functions"]),
        profile=profile,
    )


def unpacked(bundle: Bundle, store: cache.Cache) -> Path:
    def fill(folder: Path) -> None:
        for name, data in bundle.profile.items():
            (folder / name).write_bytes(data)

    return store.entry("bundle", cache.key(_checksums(bundle)), fill)


def _checksums(bundle: Bundle) -> dict[str, str]:
    return {name: hashlib.sha256(data).hexdigest() for name, data in bundle.profile.items()}
