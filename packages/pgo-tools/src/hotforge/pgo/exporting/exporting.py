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
from hotforge.pgo.exporting import confirming, profile_files, writing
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
    bundle, folder = planning.read_bundle(settings.profile), planning.output_folder(settings.to)
    # Nothing is linked here, so the bundle's allocator need not be installed.
    if bundle.is_outdated and gcno.PRIORS not in bundle.profile and bundle.compiler.family == "gcc":
        raise UsageError(
            "this bundle is of an earlier version, and lacks what a safe export needs",
            "run pgo.build --profile with it once, and export the bundle which that writes",
        )
    recipe = compilers.saved_recipe(bundle, Path.cwd())
    inside = (
        str(folder.relative_to(Path.cwd())) if folder.is_relative_to(Path.cwd()) else folder.name
    )
    contents, applied_share = writing.contents(bundle, recipe, inside), None
    earlier = _earlier_files(folder, contents)
    digests = {file: hashlib.sha256(data).hexdigest() for file, data in contents.items()}
    manifest = {"version": MANIFEST_VERSION, "package": bundle.package, "files": digests}
    with tempfile.TemporaryDirectory() as name:
        Path(name, MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")
        for file, data in contents.items():
            (path := Path(name, file)).parent.mkdir(exist_ok=True)
            path.write_bytes(data)
            path.chmod(0o755 if data.startswith(b"#!") else 0o644)
        if settings.source:
            missed = confirming.build_once(settings, bundle, recipe, Path(name))
            if missed.share > settings.max_stale:
                raise HotforgeError(
                    f"the exported profile did not apply to the build: {missed}",
                    "give the source and the options that pgo.build had, or raise --max-stale",
                )
            applied_share = 1 - missed.share
        for file in earlier:
            (folder / file).unlink(missing_ok=True)
        shutil.copytree(name, folder, dirs_exist_ok=True, copy_function=shutil.copy)
        folder.chmod(0o755)
    return Result(
        folder=folder,
        files=(*contents, MANIFEST),
        compiler=str(bundle.compiler),
        commands=_commands(bundle, inside),
        not_carried=_not_carried(bundle, recipe),
        applied_share=applied_share,
    )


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


def _commands(bundle: Bundle, folder: str) -> tuple[str, ...]:
    place, names = shlex.quote(folder), writing.compiler_names(bundle)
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
