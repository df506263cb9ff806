"""What the pipeline needs from the thing that it optimises."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Protocol

from hotforge.core import cache
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.monitor.inputs import Inputs
from hotforge.pgo.monitor.reuse import Entry, RunCache
from hotforge.pgo.profiles import bundle
from hotforge.pgo.toolchains.base import Compilation, Injection, Toolchain

_FACTS = "build.json"


@dataclass(frozen=True)
class Built:
    """One finished build, in the cache."""

    artifact: Artifact
    folder: Path
    """The cache entry. It also has the names of an instrumented build's functions."""
    inputs: Inputs
    compilations: Sequence[Compilation]
    seconds: float
    workspace: str
    """The folder in which it was built, which may be gone."""
    strip_deferred: bool
    """Whether the project would have stripped its binaries, had it not been stopped."""
    suite: Sequence[str]
    """The command that runs the project's own tests. It is empty if there are none."""
    notes: Sequence[str]


class Target(Protocol):
    @property
    def source_folders(self) -> Sequence[Path]: ...

    @property
    def digest(self) -> str:
        """Covers all the source that a profile depends on."""

    @property
    def keeps_build_folder(self) -> bool:
        """Whether the user's commands need the folder in which a build was made."""

    def key(self) -> str:
        """A digest of all that hotforge gives to each of its builds."""

    def build(
        self,
        toolchain: Toolchain,
        injection: Injection,
        cache: RunCache,
        *,
        in_workspace: bool = False,
    ) -> Built:
        """With `in_workspace`, a cached build serves only if its workspace is still there."""


def build_key(target: Target, toolchain: Toolchain, injection: Injection) -> str:
    """A digest of all that hotforge gives to one build."""
    profile = injection.profile and bundle.folder_key(injection.profile)
    return cache.key(target.key(), toolchain.identity(), asdict(injection) | {"profile": profile})


def save_facts(
    folder: Path,
    compilations: Sequence[Compilation],
    seconds: float,
    workspace: Path,
    strip_deferred: bool = False,
    suite: Sequence[str] = (),
    notes: Sequence[str] = (),
) -> None:
    """Complete a cache entry whose folder `artifact` holds the artifact."""
    facts = [
        [asdict(each) for each in compilations],
        seconds,
        str(workspace),
        strip_deferred,
        suite,
        notes,
    ]
    (folder / _FACTS).write_text(json.dumps(facts))


def artifact_path(folder: Path) -> Path:
    """The one artifact in a cache entry."""
    (path,) = (folder / "artifact").iterdir()
    return path


def load(entry: Entry, artifact: Artifact) -> Built:
    records, *facts = json.loads((entry.folder / _FACTS).read_text())
    compilations = [Compilation(**each) for each in records]
    return Built(artifact, entry.folder, entry.inputs, compilations, *facts)


def workspace_of(folder: Path) -> Path:
    """Where the build in that cache entry was made."""
    return Path(json.loads((folder / _FACTS).read_text())[2])


def fix_for_failure(toolchain: Toolchain, injection: Injection) -> str:
    """What to do about a failed build. Other builds are made only if the plain one works."""
    if injection.stage == "plain":
        return "read the log, and check that the project builds without hotforge"
    added = shlex.join([*injection.flags, *injection.codegen_flags])
    return (
        f"the plain build works, so the cause is what hotforge adds to {toolchain.compiler}'s "
        f"flags ({added or 'the profile alone'}): leave out --lto and --cflags, "
        "or name another --compiler"
    )
