"""The profile bundle: one zip file with a manifest and the profile's files."""

import hashlib
import json
import re
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from packaging.requirements import Requirement

from hotforge.core import UsageError, cache, files
from hotforge.pgo.profiles import migrations

FORMAT = "hotforge-profile"
VERSION = 4
SUFFIX = ".hfprofile"
MAX_BYTES = 1 << 30

RETRAIN = "or train again without --profile"

_PERF_MAGIC = b"PERFILE2"

_PROFILE_FILE = re.compile(r"[^/\0]+\.(gcda|profdata|fdata)|(names|priors)\.json|attributes\.csv")


@dataclass(frozen=True)
class CompilerName:
    family: str
    version: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.family} {'.'.join(map(str, self.version))}"


class HotUnit(NamedTuple):
    name: str
    path: str
    """In the workspace."""
    form: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class Bundle:
    """A profile, with all that is needed to repeat the build that used it."""

    package: str
    source_digest: str
    compiler: CompilerName
    machine: str
    system: str
    python_abi: str | None
    flags: tuple[str, ...]
    codegen_flags: tuple[str, ...]
    transforms: tuple[str, ...]
    build_tools: tuple[str, ...]
    functions: int
    """Those of the whole build. The profile lacks those of modules that training never loaded."""
    profile: Mapping[str, bytes]
    default_flags: tuple[str, ...] = ()
    """What this compiler needs to mean what the plain one does, for an export."""
    plain_compiler: CompilerName | None = None
    """None, like `source_date`, in a bundle that does not record it."""
    source_date: int | None = None
    remedies: Mapping[str, str] = field(default_factory=dict)
    cpu: str = ""
    trained: Sequence[str] | None = None
    """The programs and libraries that training ran. None in a bundle that does not record them."""
    is_outdated: bool = False
    """Whether the training had other flags than builds now get, so that counts may not fit."""
    withheld_flags: tuple[str, ...] = ()
    """Those of `flags` from which a secret was removed. A build must be given them again."""
    hot: Sequence[HotUnit] = ()
    """The sources that were compiled again. Where a bundle lists none, its counts choose."""
    units: Sequence[Sequence[str]] = ()
    """For each of gcc's counter files: its name, its source's path, and how that was spelt."""
    binaries: Mapping[str, str] = field(default_factory=dict)
    """The program or library of each trained function whose file the profile does not name."""
    manylinux: str = ""
    toolchain_pins: tuple[str, ...] = ()
    """The packages of the gcc that hotforge had installed, each as NAME=VERSION=BUILD."""
    notes: Sequence[str] = ()
    """What reading an older version has changed."""


def write(bundle: Bundle, path: Path) -> None:
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "package": bundle.package,
        "source_digest": bundle.source_digest,
        "compiler": asdict(bundle.compiler),
        "plain_compiler": bundle.plain_compiler and asdict(bundle.plain_compiler),
        "source_date": bundle.source_date,
        "machine": bundle.machine,
        "python_abi": bundle.python_abi,
        "system": bundle.system,
        "flags": bundle.flags,
        "late_flags": bundle.codegen_flags,
        "default_flags": bundle.default_flags,
        "transforms": bundle.transforms,
        "remedies": bundle.remedies,
        "cpu": bundle.cpu,
        "trained": bundle.trained,
        "is_outdated": bundle.is_outdated,
        "withheld_flags": bundle.withheld_flags,
        "hot": [each._asdict() for each in bundle.hot],
        "units": bundle.units,
        "binaries": bundle.binaries,
        "build_tools": bundle.build_tools,
        "manylinux": bundle.manylinux,
        "toolchain_pins": bundle.toolchain_pins,
        "functions": bundle.functions,
        "files": _checksums(bundle.profile),
    }
    members = {"manifest.json": json.dumps(manifest, indent=2, sort_keys=True).encode()}
    members |= {_member(name): data for name, data in sorted(bundle.profile.items())}
    with files.replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, data in members.items():
            # A bare ZipInfo has a fixed date, so equal profiles give equal bytes.
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)


def require_no_perf_data(path: Path) -> None:
    if not path.is_file():
        return
    with path.open("rb") as stream:
        if stream.read(len(_PERF_MAGIC)) == _PERF_MAGIC:
            raise UsageError(
                f"{path} was recorded by perf, whose samples are not supported as a profile",
                "deploy the build of `hotforge pgo.instrument`, and give its counts with --counts",
            )


def read(path: Path) -> Bundle:
    require_no_perf_data(path)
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
            manifest = migrations.upgraded(manifest)
            if manifest["version"] != VERSION:
                raise UsageError(
                    f"{path} is a bundle of version {manifest['version']}, "
                    f"and this hotforge reads up to version {VERSION}",
                    "upgrade hotforge",
                )
            return _from_manifest(manifest, archive)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as problem:
        raise UsageError(f"{path} is not a whole profile bundle: {problem}", fix) from None
    except (ValueError, LookupError, TypeError, AttributeError) as problem:
        raise UsageError(f"{path} is not a valid profile bundle: {problem}", fix) from None


def _member(name: str) -> str:
    """gcc's files are named after sources, whose names need not be UTF-8 as a zip file's must."""
    return f"profile/{name}".encode(errors="backslashreplace").decode()


def _compiler(table: dict[str, Any]) -> CompilerName:
    return CompilerName(str(table["family"]), tuple(map(int, table["version"])))


def _from_manifest(manifest: dict[str, Any], archive: zipfile.ZipFile) -> Bundle:
    profile = {}
    for name, digest in manifest["files"].items():
        if not _PROFILE_FILE.fullmatch(name):
            raise ValueError(f"{name!r} is not the name of a profile file")
        profile[name] = archive.read(_member(name))
        if hashlib.sha256(profile[name]).hexdigest() != digest:
            raise ValueError(f"{name} does not match its checksum")
    pins = tuple(map(str, manifest.get("toolchain_pins", ())))
    if not all(re.fullmatch(r"[\w.+-]+=[\w.+!]+=[\w.+]+", each) for each in pins):
        raise ValueError("its toolchain is not a list of exact packages")
    return Bundle(
        manylinux=str(manifest.get("manylinux", "")),
        toolchain_pins=pins,
        package=str(manifest["package"]),
        source_digest=str(manifest["source_digest"]),
        compiler=_compiler(manifest["compiler"]),
        plain_compiler=manifest["plain_compiler"] and _compiler(manifest["plain_compiler"]),
        source_date=manifest["source_date"] and int(manifest["source_date"]),
        machine=str(manifest["machine"]),
        system=str(manifest["system"]),
        python_abi=manifest["python_abi"] and str(manifest["python_abi"]),
        flags=tuple(map(str, manifest["flags"])),
        codegen_flags=tuple(map(str, manifest["late_flags"])),
        default_flags=tuple(map(str, manifest["default_flags"])),
        transforms=tuple(map(str, manifest["transforms"])),
        build_tools=tuple(str(Requirement(each)) for each in manifest["build_tools"]),
        remedies={str(name): str(option) for name, option in manifest["remedies"].items()},
        cpu=str(manifest["cpu"]),
        trained=manifest["trained"] and tuple(map(str, manifest["trained"])),
        is_outdated=bool(manifest["is_outdated"]),
        withheld_flags=tuple(map(str, manifest["withheld_flags"])),
        hot=tuple(
            HotUnit(*(str(each[key]) for key in HotUnit._fields)) for each in manifest["hot"]
        ),
        notes=manifest.get("notes", ()),
        units=tuple((str(name), str(path), str(spelt)) for name, path, spelt in manifest["units"]),
        binaries={str(name): str(file) for name, file in manifest["binaries"].items()},
        functions=int(manifest["functions"]),
        profile=profile,
    )


def unpack(profile: Mapping[str, bytes], folder: Path) -> None:
    for name, data in profile.items():
        (folder / name).write_bytes(data)


def files_in(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in sorted(folder.iterdir())}


def folder_key(folder: Path) -> str:
    """A digest of the profile in a folder."""
    return cache.key({path.name: files.file_digest(path) for path in folder.iterdir()})


def _checksums(profile: Mapping[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(data).hexdigest() for name, data in profile.items()}
