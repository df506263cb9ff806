"""The errors that a run raises."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from hotforge.core.errors import HotforgeError

if TYPE_CHECKING:
    from pathlib import Path

_SHOWN = 5


@dataclass(frozen=True, kw_only=True)
class Failure:
    job: int
    name: str
    reason: str
    """error, time, memory, lost (no result came back) or unmeetable (no machine is that big)."""
    message: str
    traceback: str
    log: "Path | None"
    attempts: int

    def __str__(self) -> str:
        return f"{self.name} (job {self.job}): {self.message}" + (
            f"\nLog: {self.log}" if self.log else ""
        )


class JobsFailed(HotforgeError):
    """Some jobs failed. All that did not depend on them is done."""

    def __init__(self, store: str, failures: Sequence[Failure]) -> None:
        lines = [f"{len(failures)} of the jobs failed:", *map(str, failures[:_SHOWN])]
        fix = f"see `hotforge jobs.status --store {shlex.quote(store)}`, fix the cause, run again"
        super().__init__("\n".join(lines), fix)
        self.args = (store, failures)
        self.failures = tuple(failures)


class Killed(HotforgeError):
    exit_status = 130
