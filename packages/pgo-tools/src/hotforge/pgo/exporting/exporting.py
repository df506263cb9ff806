"""`pgo.export` from top to bottom: write the files, confirm them, and put them in place."""

import hashlib
import json
import os
import shlex
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from hotforge.core import HotforgeError, UsageError, files
from hotforge.core.errors import require_linux
from hotforge.pgo.exporting import confirming, profile_files, wheels, writing
from hotforge.pgo.pipeline import compilers, planning
from hotforge.pgo.profiles import gcno
from hotforge.pgo.profiles.bundle import Bundle
from hotforge.pgo.remedies import REMEDIES
from hotforge.pgo.settings import ExportSettings
from hotforge.pgo.toolchains import exported_shell
from hotforge.pgo.toolchains.exported_shell import MANIFEST
from hotforge.pgo.toolchains.recipe import Recipe

MANIFEST_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Result:
    folder: Path
    files: tuple[str, ...]
    compiler: str
    commands: tuple[str, ...]
    not_carried: tuple[str, ...]
    applied_share: float | None
    """Of the profile's counts, those that the build with --source used."""


@exported_shell.undone()
def export(settings: ExportSettings) -> Result:
    require_linux()
    if not settings.profile:
        raise UsageError("no profile is named", "give --profile the bundle that pgo.build wrote")
    bundles, folder = [*map(_read, settings.profile)], planning.output_folder(settings.to)
    inside = (
        str(folder.relative_to(Path.cwd())) if folder.is_relative_to(Path.cwd()) else folder.name
    )
    # Nothing is linked here, so a bundle's allocator need not be installed.
    recipes = [compilers.saved_recipe(each, Path.cwd()) for each in bundles]
    contents, shares, first = dict[str, bytes](), [], bundles[0]
    for place, bundle, recipe in zip(wheels.folders(bundles), bundles, recipes, strict=True):
        own = writing.contents(bundle, recipe, f"{inside}/{place}".rstrip("/"))
        own |= {MANIFEST: _manifest(bundle, own)} if place else {}
        contents |= {place + name: data for name, data in own.items()}
    if first.python_abi:
        contents[wheels.SELECT] = wheels.script(bundles, inside)
    earlier = _earlier_files(folder, contents)
    with tempfile.TemporaryDirectory() as name:
        for file, data in (contents | {MANIFEST: _manifest(first, contents)}).items():
            (path := Path(name, file)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
            path.chmod(0o755 if data.startswith(b"#!") else 0o644)
        for bundle, recipe in zip(bundles, recipes, strict=True) if settings.source else ():
            missed = confirming.build_once(settings, bundle, recipe, Path(name))
            if missed.share > settings.max_stale:
                raise HotforgeError(
                    f"the exported profile did not apply to the build: {missed}",
                    "give the source and the options that pgo.build had, or raise --max-stale",
                )
            shares.append(1 - missed.share)
        for file in earlier:
            (folder / file).unlink(missing_ok=True)
        shutil.copytree(name, folder, dirs_exist_ok=True, copy_function=shutil.copy)
        folder.chmod(0o755)
    parts = (part for each in zip(bundles, recipes, strict=True) for part in _not_carried(*each))
    return Result(
        folder=folder,
        files=(*contents, MANIFEST),
        compiler=str(first.compiler),
        commands=_commands(bundles, inside),
        not_carried=tuple(dict.fromkeys(parts)),
        applied_share=min(shares, default=None),
    )


def _read(name: str) -> Bundle:
    bundle = planning.read_bundle(name)
    if bundle.is_outdated and gcno.PRIORS not in bundle.profile and bundle.compiler.family == "gcc":
        raise UsageError(
            "this bundle is of an earlier version, and lacks what a safe export needs",
            "run pgo.build --profile with it once, and export the bundle which that writes",
        )
    return bundle


def _manifest(bundle: Bundle, contents: dict[str, bytes]) -> bytes:
    digests = {file: hashlib.sha256(data).hexdigest() for file, data in contents.items()}
    manifest = {"version": MANIFEST_VERSION, "package": bundle.package, "files": digests}
    return (json.dumps(manifest, indent=2) + "\n").encode()


def _earlier_files(folder: Path, contents: dict[str, bytes]) -> list[str]:
    """Those of an earlier export, which may go. Raises if any other file would be overwritten."""
    try:
        own = dict(json.loads((folder / MANIFEST).read_bytes())["files"])
    except (OSError, ValueError, LookupError, TypeError):
        own = {}
    own = {
        name: digest
        for name, digest in own.items()
        if (folder / name).resolve().is_relative_to(folder)
    }
    for name in {*own, *contents}:
        path = folder / name
        is_own = path.is_file() and (
            files.file_digest(path) == own.get(name) or path.read_bytes() == contents.get(name)
        )
        if os.path.lexists(path) and not is_own:
            cause = f"{path} is not as pgo.export wrote it, so nothing was written"
            raise UsageError(cause, "move it away, or choose another --to")
    return list(own)


def _commands(bundles: list[Bundle], folder: str) -> tuple[str, ...]:
    bundle = bundles[0]
    place, names = shlex.quote(folder), writing.compiler_names(bundle)
    if bundle.python_abi:
        values = wheels.variables(bundles, folder)
        assignments = " ".join(f'{name}="{value}"' for name, value in values.items())
        return (
            f"cibuildwheel, with {wheels.line(values)}",
            f"{assignments} python -m build --wheel",
        )
    if bundle.compiler.family == "rustc":
        return (f". {place}/env.sh && cargo build --release",)
    return (
        f"CC={names['cc']} CXX={names['cxx']} cmake -B build -DCMAKE_BUILD_TYPE=Release "
        f'-DCMAKE_PROJECT_INCLUDE="$PWD"/{place}/hotforge.cmake',
        f"meson setup build --buildtype=release --native-file {place}/hotforge.ini",
        f". {place}/env.sh && make",
    )


def _not_carried(bundle: Bundle, recipe: Recipe) -> tuple[str, ...]:
    is_rust, parts = bundle.compiler.family == "rustc", dict[str, bool]()
    for name, option in recipe.remedies.items():
        if not (exported := REMEDIES[name].exported(option)):
            parts[option] = True
        elif exported.library:
            parts[f"{exported.library}, which must be installed where the project is built"] = True
    parts |= {f"{flag}, which held a secret": True for flag in bundle.withheld_flags}
    if bundle.compiler.family == "gcc" and (others := profile_files.of_other_sources(bundle)):
        shown = ", ".join(others[:5]) + (f" and {len(others) - 5} more" if others[5:] else "")
        parts[f"the profile of sources outside the project: {shown}"] = True
    parts |= {
        f"the message on a processor without {recipe.cpu}": bool(recipe.cpu),
        "machine code in installed static libraries, which hold LTO code": (
            recipe.has_c_lto and bundle.compiler.family == "clang"
        ),
        "the profile of the C code": is_rust and any(n.endswith(".gcda") for n in bundle.profile),
    }
    return (
        *(name.upper() for name in recipe.transforms),
        *(n for n, is_in in parts.items() if is_in),
    )
