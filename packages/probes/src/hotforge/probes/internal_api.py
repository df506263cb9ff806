"""What hotforge's other packages use beyond the public API. It may change in any release.

`doctor` imports this module, so it imports nothing that running the probes does not need.
"""

from __future__ import annotations

from hotforge.probes import requirements as requirements
from hotforge.probes.builtin import compilers as compilers
from hotforge.probes.builtin.allocators import Allocator as Allocator
from hotforge.probes.builtin.programs import Bolt as Bolt
from hotforge.probes.builtin.pythons import interpreters as interpreters
from hotforge.probes.host import DEFAULT_TIMEOUT, Host
from hotforge.probes.host import search_path as search_path
from hotforge.probes.result import Result
from hotforge.probes.result import Unknown as Unknown
from hotforge.probes.result import plain as plain
from hotforge.probes.text import numbers as numbers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathlib import Path
    from typing import Any


def record(
    path: Path, host: Host, *, launch: bool = False, timeout: float = DEFAULT_TIMEOUT
) -> dict[str, Result[Any]]:
    """Run every probe on `host`, and save what they read to `path`."""
    from hotforge.probes import recording

    return recording.record(path, host, launch=launch, timeout=timeout)
