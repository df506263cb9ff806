"""Applies remedies to a finished build, by linking its programs again."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from hotforge.core import HotforgeError, progress
from hotforge.core.cache import Cache
from hotforge.core.cache import key as cache_key
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.builders import links, target
from hotforge.pgo.builders.links import Edit, Link
from hotforge.pgo.builders.target import Built
from hotforge.pgo.monitor import inputs
from hotforge.pgo.monitor.inputs import Inputs
from hotforge.pgo.monitor.launcher import Monitor
from hotforge.pgo.monitor.reuse import RunCache
from hotforge.pgo.remedies import REMEDIES
from hotforge.pgo.remedies.base import Site
from hotforge.pgo.remedies.programs import Programs
from hotforge.pgo.toolchains.wrappers import SYMBOLS

STAGE = "new links"


def apply(
    remedies: Mapping[str, Mapping[str, str]],
    programs: Programs,
    in_workspace: Callable[[], Built],
    cache: RunCache,
) -> tuple[Artifact, Inputs]:
    """The changed artifact, and what the links read.

    `remedies` has each program's options by remedy. `in_workspace` gives the build's objects.
    """
    store, artifact = cache.store, programs.artifact
    strip = artifact.cross.tool("strip") if artifact.cross else "strip"

    @progress.stage(STAGE)
    def fill(folder: Path) -> Inputs:
        built, monitor = in_workspace(), Monitor(store)
        commands = _Links(links.of(built.artifact, Path(built.workspace)))
        changed: dict[str, bytes] = {}
        (folder / SYMBOLS).mkdir()
        for name, options in remedies.items():
            site, edit = Site(name=name, programs=programs, links=commands, store=store), Edit()
            for remedy, option in options.items():
                edit += REMEDIES[remedy].edit(site, option)
                changed |= REMEDIES[remedy].files(option)
            changed[name] = links.again(
                commands[name], artifact.content(name), edit, monitor, folder / SYMBOLS, strip
            )
        (folder / "artifact").mkdir()
        linked = Programs(artifact.with_files(changed, folder / "artifact"), ())
        for name, options in remedies.items():
            for remedy, option in options.items():
                REMEDIES[remedy].confirm(linked, name, option)
        return _inputs_of(monitor, store)

    with store.heavy_work():
        entry = cache.entry("relinked", cache_key(artifact.content_key(), remedies), fill)
    relinked = artifact.at(target.artifact_path(entry.folder))
    return replace(relinked, symbols=(*artifact.symbols, entry.folder / SYMBOLS)), entry.inputs


class _Links(dict[str, Link]):
    def __missing__(self, name: str) -> Link:
        raise HotforgeError(
            f"hotforge did not see the command that linked {name}",
            "let the build link through $CC or $CXX, or give --allocator system",
        )


def _inputs_of(monitor: Monitor, store: Cache) -> Inputs:
    usage = monitor.usage  # Workspaces need not be inside the cache.
    usage.read = {
        path: each for path, each in usage.read.items() if store.scratch_prefix not in path
    }
    usage.listed = {path for path in usage.listed if store.scratch_prefix not in path}
    return inputs.collect(usage, [store.root])
