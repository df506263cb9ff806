"""What the pipeline needs from the thing that it optimises."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.replacing.assembly import Assembly
from hotforge.pgo.replacing.hot import Hot
from hotforge.pgo.steps import Steps
from hotforge.pgo.toolchains.base import Listing, Profiling
from hotforge.pgo.toolchains.recipe import Placement, Recipe


@dataclass(frozen=True, kw_only=True)
class Built:
    """One finished build."""

    artifact: Artifact
    assembly: Assembly
    """It can link the binaries again."""
    seconds: float
    listing: Listing = field(default_factory=Listing)
    placements: Mapping[str, Placement] = field(default_factory=dict)
    """What became of each hot source."""
    further_flags: Sequence[str] = ()
    """Those that some sources got beside the recipe's, to keep their meaning."""

    def with_build_folder(self) -> "Built":
        """For commands that use $HOTFORGE_BUILD."""
        recorded = self.assembly.recorded.with_build_folder()
        artifact = self.artifact.with_build_folder(recorded.folder)
        return replace(self, artifact=artifact, assembly=Assembly(recorded=recorded, base=artifact))


@dataclass(frozen=True)
class Baseline:
    """What a candidate takes from the plain build."""

    built: Built
    trained: tuple[str, ...]
    """The programs and libraries that training runs."""
    has_threads: bool
    hot: Hot
    is_brief: bool = False
    """Whether the training takes a few seconds at most."""


class Target(Protocol):
    @property
    def source_folders(self) -> Sequence[Path]: ...

    @property
    def digest(self) -> str:
        """Covers all the source that a profile depends on."""

    @property
    def replaces_objects(self) -> bool:
        """Whether it needs to be told the hot sources."""

    def build_plain(self) -> Built: ...

    def build(
        self, plain: Baseline, recipe: Recipe, profiling: Profiling, steps: Steps
    ) -> Built: ...

    def fit(self, plain: Baseline, recipe: Recipe, profile: Path, steps: Steps) -> None:
        """Rewrite a profile from another build, so that this build finds its counts."""
