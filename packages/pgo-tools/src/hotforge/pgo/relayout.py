"""The BOLT stage: a training run of its own, and a new layout for each binary that it reached."""

import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from hotforge.core import HotforgeError, cache, progress
from hotforge.core.identity import file_identity
from hotforge.pgo import artifacts, bolt, building, commands, installation, wrappers
from hotforge.pgo.artifacts import Artifact
from hotforge.pgo.building import Built, Project
from hotforge.probes.builtin.programs import Bolt


@dataclass(frozen=True)
class Rearranged:
    artifact: Artifact
    profile: Path
    notes: tuple[str, ...]


def rearrange(project: Project, built: Built, trained: Path) -> Rearranged:
    """`trained` is the compiler's profile. That of a bundle holds BOLT's too."""
    store, tool = project.store, bolt.find()
    key = cache.key(built.key, file_identity(tool.path), trained)
    with store.heavy_work():
        profile = trained
        if not project.plan.bundle:
            profile = store.entry(
                "profile", key, lambda folder: _train(project, tool, built, folder)
            )
        key = cache.key(built.key, file_identity(tool.path), building.digests(profile))
        entry = store.entry(
            "bolt", key, lambda folder: _apply(project, tool, built, profile, folder)
        )
    notes = []
    if (entry / "unstripped").exists():
        notes.append(f"not stripped: that needs the llvm-strip of BOLT's own LLVM {tool.version}")
    return Rearranged(artifacts.read(entry / "artifact"), profile, tuple(notes))


def _profile_name(binary: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_.]", "_", Path(binary).name)[:60]
    return f"bolt-{name}-{cache.key(binary)[:8]}.fdata"


def _unpacked(artifact: Artifact, scratch: Path) -> dict[str, Path]:
    paths = {}
    for number, (name, content) in enumerate(artifact.binaries().items()):
        (scratch / str(number)).mkdir()
        paths[name] = scratch / str(number) / Path(name).name
        paths[name].write_bytes(content)
    return paths


def _contents(paths: Mapping[str, Path]) -> dict[str, bytes]:
    return {name: path.read_bytes() for name, path in paths.items()}


@progress.stage("training for BOLT")
def _train(project: Project, tool: Bolt, built: Built, folder: Path) -> None:
    plan, store, log = project.plan, project.store, project.store.new_log("bolt")
    with store.scratch() as scratch:
        paths = _unpacked(built.artifact, scratch)
        # Those that the project ships ready-made have no relocations.
        paths = {name: path for name, path in paths.items() if b".rela.text" in path.read_bytes()}
        for path in paths.values():
            (counts := path.parent / "bolt-counts").mkdir()
            bolt.instrument(tool, path, path, counts, log)
        counting = built.artifact.with_binaries(_contents(paths), scratch)
        with installation.installed(counting, plan, store) as build:
            commands.run(project, "training for BOLT", plan.train, build.environment(), log)
        for name, path in paths.items():
            bolt.merge(tool, path.parent / "bolt-counts", folder / _profile_name(name))


@progress.stage("BOLT")
def _apply(project: Project, tool: Bolt, built: Built, profile: Path, folder: Path) -> None:
    log = project.store.new_log("bolt")
    with project.store.scratch() as scratch:
        paths = _unpacked(built.artifact, scratch)
        trained = [name for name in paths if (profile / _profile_name(name)).exists()]
        if not trained:
            raise HotforgeError(
                "BOLT has no counts for any binary of this build",
                "let a process that runs it end through exit(), or leave out --bolt",
            )
        for name in trained:
            counts = shutil.copy(profile / _profile_name(name), scratch)
            bolt.optimise(tool, paths[name], paths[name], Path(counts), log)
        strips = (built.folder / wrappers.STRIP_LATER).exists()
        if strips and not all(bolt.strip(tool, path) for path in paths.values()):
            (folder / "unstripped").touch()
        (folder / "artifact").mkdir()
        built.artifact.with_binaries(_contents(paths), folder / "artifact")
