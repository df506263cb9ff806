"""What a check is given, and what it must give back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from hotforge.core import HotforgeError, cache
from hotforge.pgo.artifacts import elf
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.benchmark.meter import Method
from hotforge.pgo.workloads.observation import Observation, observe
from hotforge.pgo.workloads.shell import Workload

TRY_ANOTHER = "name the plain build's compiler with --compiler, and leave out --lto and --cflags"

_MIN_RUNS, _MAX_RUNS = 4, 12
_SPARE_SECONDS = 3


class ProjectError(HotforgeError):
    """A check failed for a reason that no other recipe would cure."""


class RejectedError(HotforgeError):
    """A leader failed when it was to be confirmed. The next best may pass."""


@dataclass(frozen=True)
class Tolerances:
    ignored_lines: Sequence[str]
    """Regular expressions for lines of output that may differ."""
    max_memory_ratio: float
    max_stack_ratio: float


@dataclass(frozen=True)
class Finding:
    """What a check that did not fail has shown."""

    detail: str
    is_verified: bool = True
    warning: str = ""
    is_exact: bool = True
    """False if it left something out that may rightly differ."""
    is_evidence: bool = False
    """Whether it ran the build in a way that a wrong result would have failed."""


@dataclass
class Reference:
    """The plain build, and its runs so far. More are made only to explain a difference."""

    artifact: Artifact
    workload: Workload
    method: Method
    store: cache.Cache
    runs: list[Observation] = field(default_factory=list)
    has_slowed_run: bool = False

    def run_again(self) -> None:
        """Add a run. The third is slowed, so that every time that it prints is another."""
        slowed = len(self.runs) == 2 and not self.has_slowed_run
        self.has_slowed_run |= slowed
        try:
            self.runs.append(self.observe(self.artifact, "plain", slowed=slowed))
        except HotforgeError as error:
            if not slowed:  # A slowed run may rightly fail, at a time limit of its own.
                raise ProjectError(error.cause, error.fix) from None

    def has_enough_runs(self, *, is_noisy: bool) -> bool:
        """Rare variation needs more runs to show. Quick ones get them, and output that varies."""
        is_slow = sum(each.seconds for each in self.runs) > _SPARE_SECONDS
        return len(self.runs) >= (_MIN_RUNS if is_slow and not is_noisy else _MAX_RUNS)

    def observe(self, artifact: Artifact, name: str, *, slowed: bool = False) -> Observation:
        return observe(self.workload, artifact, name, self.store, self.method, slowed=slowed)


@dataclass
class Subject:
    """A candidate beside the plain build."""

    plain: Reference
    artifact: Artifact
    tolerances: Tolerances
    added: Sequence[str] = ()
    """The files that remedies added."""
    linked: tuple[Artifact, Artifact] | None = None
    """Both builds as they were before any transform."""
    outside: Mapping[str, str] = field(default_factory=dict)
    """The digest that each header outside the source had for the plain build."""
    has_other_compiler: bool = False

    @cached_property
    def with_symbols(self) -> dict[str, tuple[bytes, bytes]]:
        """Each binary that is not the plain build's own, unstripped, in both builds."""
        assert self.linked
        before, after = self.linked
        return {
            name: (before.unstripped(name), after.unstripped(name))
            for name in before.native
            if name in after.native and after.content(name) != before.content(name)
            if elf.image_digest(before.content(name))
        }

    @cached_property
    def interfaces(self) -> dict[str, tuple[elf.Interface, elf.Interface]]:
        """Each binary's interface in the plain build and in the candidate."""
        before, after = self.plain.artifact, self.artifact
        return {
            name: (elf.interface(before.content(name)), elf.interface(after.content(name)))
            for name in before.native
        }

    @cached_property
    def run(self) -> Observation | None:
        """The candidate's run of the workload, if there is a workload."""
        return self.plain.observe(self.artifact, "optimised") if self.plain.runs else None
