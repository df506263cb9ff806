"""Turns the LTO code in installed static libraries into machine code, which any linker takes."""

import os
from pathlib import Path

from hotforge.core import cache, process, progress
from hotforge.pgo.artifacts import ar
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.builders import target
from hotforge.pgo.monitor.reuse import code_version
from hotforge.pgo.toolchains.recipe import Recipe
from hotforge.pgo.transforms.base import Context, Transform, Transformed

_FIX = "leave out --lto"


class StaticLibraries(Transform):
    name = "static-libraries"
    stage = "static libraries"
    description = "machine code in place of LTO code, if the project installs any"

    def is_implied_by(self, recipe: Recipe) -> bool:
        return any(flag.startswith("-flto") for flag in recipe.flags)

    def apply(self, artifact: Artifact, context: Context) -> Transformed:
        store = context.cache.store
        libraries = {
            name: content
            for name, content in artifact.static_libraries().items()
            if any(ar.holds_lto_code(data) for _, data in ar.members(content))
        }
        if not libraries:
            return Transformed(artifact)

        @progress.stage(self.stage)
        def fill(folder: Path) -> None:
            changed = {}
            for name, content in libraries.items():
                with store.scratch() as scratch:
                    changed[name] = _native_library(content, context, scratch)
            (folder / "artifact").mkdir()
            artifact.with_files(changed, folder / "artifact")

        with store.heavy_work():
            entry = store.entry("static", cache.key(artifact.path, code_version()), fill)
        return Transformed(artifact.at(target.artifact_path(entry)))


def _native_library(content: bytes, context: Context, scratch: Path) -> bytes:
    paths = []
    for number, (name, data) in enumerate(ar.members(content)):
        (folder := scratch / str(number)).mkdir()  # Members may share a name.
        path = folder / os.fsdecode(os.path.basename(name))
        paths.append(path.relative_to(scratch))
        command = context.toolchain.lto_to_native_command(
            folder / ".lto.o", path, context.built.workspace
        )
        if command and ar.holds_lto_code(data):
            (folder / ".lto.o").write_bytes(data)
            process.run(command, cwd=Path("/")).check(
                f"compiling {path.name} to machine code", _FIX
            )
        else:
            path.write_bytes(data)
    process.run(["ar", "qcsD", "library.a", *paths], cwd=scratch).check("archiving", _FIX)
    return (scratch / "library.a").read_bytes()
