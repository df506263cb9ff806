"""What a transform is given, and what it must give back."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from hotforge.core.cache import Cache
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.steps import Steps
from hotforge.pgo.toolchains.base import Toolchain
from hotforge.pgo.workloads.shell import Workload


@dataclass(frozen=True, kw_only=True)
class Context:
    workload: Workload
    store: Cache
    steps: Steps
    baseline: Toolchain
    """The plain build's compiler."""
    stripped: Sequence[str]
    """The binaries that the project strips. A build for a transform may have kept their symbols."""
    saved_profile: Path | None
    """The folder of a bundle's profile. A transform that finds its counts there does not train."""
    has_other_code: bool = False
    """Whether that bundle's build had other machine code, so that such counts fit only in part."""


@dataclass(frozen=True)
class Transformed:
    artifact: Artifact
    profile: Path | None = None
    """A folder of files to add to the bundle."""
    notes: Sequence[str] = ()


class Transform(ABC):
    name: ClassVar[str]
    """Its name in recipes and bundles. A switch of this name among the settings asks for it."""
    stage: ClassVar[str]
    description: ClassVar[str]
    """What `--dry-run` says that it does."""
    is_optimisation: ClassVar[bool] = False
    """An optimisation is part of a recipe. Any other transform goes to the plain build too."""

    def require_tools(self) -> None:  # noqa: B027
        """Raise `MissingError` if this machine cannot do it."""

    def require_fitting(self, kind: type[Artifact]) -> None:  # noqa: B027
        """Raise `UsageError` if it is not for this kind of artifact."""

    @abstractmethod
    def apply(self, artifact: Artifact, context: Context) -> Transformed:
        """The result must lie among the context's steps."""
