"""Turns the LTO code in installed static libraries into machine code, which any linker takes."""

import hashlib
import itertools
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hotforge import probes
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
        return recipe.has_c_lto

    def apply(self, artifact: Artifact, context: Context) -> Transformed:
        store = context.cache.store
        libraries = {
            name: content
            for name, content in artifact.static_libraries().items()
            if any(ar.holds_lto_code(data) for _, data in ar.members(content))
        }
        if not libraries:
            return Transformed(artifact)

        def fill(folder: Path) -> None:
            changed = {name: self._native(data, context) for name, data in libraries.items()}
            (folder / "artifact").mkdir()
            artifact.with_files(changed, folder / "artifact")

        with store.heavy_work():
            entry = store.entry("static", cache.key(artifact.path, code_version()), fill)
        return Transformed(artifact.at(target.artifact_path(entry)))

    def _native(self, content: bytes, context: Context) -> bytes:
        """Cached apart, since the candidates that differ by a remedy have the same libraries."""
        store = context.cache.store

        @progress.stage(self.stage)
        def fill(folder: Path) -> None:
            with store.scratch() as scratch:
                (folder / "library.a").write_bytes(_native_library(content, context, scratch))

        digest = hashlib.sha256(content).hexdigest()
        key = cache.key(context.toolchain.identity(), digest, code_version())
        return (store.entry("native-library", key, fill) / "library.a").read_bytes()


def _native_library(content: bytes, context: Context, scratch: Path) -> bytes:
    def write(number: int, member: tuple[bytes, bytes]) -> Path:
        name, data = member
        (folder := scratch / str(number)).mkdir()  # Members may share a name.
        path = folder / os.fsdecode(os.path.basename(name))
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
        return path.relative_to(scratch)

    with ThreadPoolExecutor(probes.probe("cpus").value or 1) as threads:
        paths = list(threads.map(write, itertools.count(), ar.members(content)))
    process.run(["ar", "qcsD", "library.a", *paths], cwd=scratch).check("archiving", _FIX)
    return (scratch / "library.a").read_bytes()
