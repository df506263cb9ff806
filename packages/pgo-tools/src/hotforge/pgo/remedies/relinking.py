"""Applies a recipe's remedies to a finished build, by linking its programs again."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hotforge.core import HotforgeError, progress
from hotforge.core.cache import Cache
from hotforge.core.cache import key as cache_key
from hotforge.pgo.artifacts import elf
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.builders import links, target
from hotforge.pgo.builders.links import Edit, Link
from hotforge.pgo.builders.target import Built
from hotforge.pgo.monitor import inputs
from hotforge.pgo.monitor.inputs import Inputs
from hotforge.pgo.monitor.launcher import Monitor
from hotforge.pgo.monitor.reuse import RunCache
from hotforge.pgo.remedies import allocators, dispatch, own_libraries
from hotforge.pgo.remedies.allocators import Allocator
from hotforge.pgo.remedies.base import Programs
from hotforge.pgo.toolchains.recipe import Remedies

STAGE = "new links"


@dataclass(frozen=True)
class Original:
    """A build whose binaries are to be linked again."""

    built: Built
    again: Callable[[], Built]
    """Repeats the build. One from the cache has no workspace any more."""

    def links(self) -> dict[str, Link]:
        """The link of each binary that has one."""
        return _links_of(self.built) or _links_of(self.again())


def _links_of(built: Built) -> dict[str, Link]:
    by_code = links.by_code(Path(built.workspace))
    codes = {name: elf.code_digest(data) for name, data in built.artifact.binaries().items()}
    return _Links({name: by_code[code] for name, code in codes.items() if code in by_code})


class _Links(dict[str, Link]):
    def __missing__(self, name: str) -> Link:
        raise HotforgeError(
            f"hotforge did not see the command that linked {name}",
            "let the build link through $CC or $CXX, or turn that remedy off",
        )


@dataclass(frozen=True)
class Relinked:
    artifact: Artifact
    inputs: Inputs
    added: Mapping[str, str | None]
    """Each new file, with the binary that it is a twin of, if it is one."""


def apply(
    remedies: Remedies,
    base: Original,
    newer: Original | None,
    source_folders: Sequence[Path],
    cache: RunCache,
) -> Relinked:
    """`newer` is the same build for the instruction set of the dispatch."""
    store, programs = cache.store, Programs(base.built.artifact, source_folders)
    allocator = None
    if remedies.change_memory:
        allocator = allocators.find(remedies.allocator, remedies.huge_pages)

    @progress.stage(STAGE)
    def fill(folder: Path) -> Inputs:
        linker = _Linker(remedies, programs, allocator, Monitor(store))
        changed, twins = linker.link_all(base, newer)
        changed |= allocator.files() if allocator else {}
        (folder / "artifact").mkdir()
        tree = programs.artifact.with_files(changed, folder / "artifact")
        for name in linker.with_allocator if allocator else ():
            assert allocator
            allocator.confirm(tree.path, name)
        added = {name: twins.get(name) for name in changed if name not in programs.artifact.files}
        (folder / "added.json").write_text(json.dumps(added))
        return _inputs_of(linker.monitor, store)

    contents = [_content_key(each.built.artifact) for each in (base, newer) if each]
    with store.heavy_work():
        entry = cache.entry("relinked", cache_key(contents, repr(remedies), repr(allocator)), fill)
    return Relinked(
        programs.artifact.at(target.artifact_path(entry.folder)),
        entry.inputs,
        json.loads((entry.folder / "added.json").read_text()),
    )


def prices(remedies: Remedies) -> dict[str, str]:
    """What each remedy costs the one who ships the build."""
    found = {}
    if remedies.change_memory:
        name = " with ".join(remedies.memory_names())
        found[name] = allocators.find(remedies.allocator, remedies.huge_pages).price()
    if remedies.own_libraries:
        found["own libraries linked in"] = own_libraries.PRICE
    if remedies.dispatch:
        found[f"{remedies.dispatch} behind a dispatch"] = dispatch.PRICE
    if remedies.cpu:
        found[f"--cpu {remedies.cpu}"] = (
            f"it refuses to start on a processor without {remedies.cpu}"
        )
    return found


class _Linker:
    def __init__(
        self, remedies: Remedies, programs: Programs, allocator: Allocator | None, monitor: Monitor
    ) -> None:
        self.remedies, self.programs = remedies, programs
        self.allocator, self.monitor, self.store = allocator, monitor, monitor.store
        self.names = programs.among(remedies.binaries)
        self.with_allocator, self.with_libraries = [], []
        if allocator:
            what = "huge pages" if allocator.name == "system" else "another allocator"
            self.with_allocator = self._fit(
                what, lambda n: allocators.obstacle(programs, n, remedies.allocator)
            )
        if remedies.own_libraries:
            self.with_libraries = self._fit(
                "its libraries linked in", lambda name: own_libraries.obstacle(programs, name)
            )

    def _fit(self, what: str, obstacle: Callable[[str], str | None]) -> list[str]:
        obstacles = {name: obstacle(name) for name in self.names}
        if all(obstacles.values()):
            why = "; ".join(f"{name}: {reason}" for name, reason in obstacles.items())
            cause = f"no program can have {what}: {why or 'training ran none that is installed'}"
            raise HotforgeError(cause, "leave out the flag that asks for it")
        return [name for name, reason in obstacles.items() if not reason]

    def link_all(
        self, base: Original, newer: Original | None
    ) -> tuple[dict[str, bytes], dict[str, str]]:
        """The new binaries, and of each twin among them the binary that it belongs to."""
        changed, twins, cpu = {}, {}, self.remedies.dispatch
        base_links, newer_links = base.links(), newer.links() if newer else {}
        for name in self.names:
            edit = self._edit(name, base_links)
            if newer and not self.programs.is_privileged(name):
                for_twin = self._edit(name, newer_links)
                dispatch.edit_twin(for_twin, self.store)
                content = self._link(name, newer_links, for_twin)
                twin = dispatch.program_twin(name, content, cpu)
                changed[twin], twins[twin] = content, name
                dispatch.edit_program(edit, twin, cpu, self.store)
            if edit != Edit():
                changed[name] = self._link(name, base_links, edit)
        for name in self.remedies.binaries if newer else ():
            if name in self.programs.interfaces and os.path.dirname(name) in ("lib", "lib64"):
                twin, edit = dispatch.library_twin(name, self.programs.interfaces[name], cpu)
                changed[twin], twins[twin] = self._link(name, newer_links, edit), name
        return changed, twins

    def _edit(self, name: str, commands: Mapping[str, Link]) -> Edit:
        edit = Edit()
        if name in self.with_libraries:
            own_libraries.edit(edit, self.programs, name, commands)
        if self.allocator and name in self.with_allocator:
            self.allocator.edit(edit, self.programs, name, self.store)
        return edit

    def _link(self, name: str, commands: Mapping[str, Link], edit: Edit) -> bytes:
        return links.again(commands[name], self.programs.artifact.content(name), edit, self.monitor)


def _content_key(artifact: Artifact) -> object:
    """Not its path, so that a repeated build leads to the same entry."""
    return artifact.stem, {
        name: [kind, "link" in kind or hashlib.sha256(artifact.content(name)).hexdigest()]
        for name, kind in artifact.files.items()
    }


def _inputs_of(monitor: Monitor, store: Cache) -> Inputs:
    usage = monitor.usage
    for paths in (usage.read, usage.listed):  # Workspaces need not be inside the cache.
        paths -= {path for path in paths if store.scratch_prefix in path}
    return inputs.collect(usage, [store.root])
