"""The built-in and plug-in probes, by name."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator

from hotforge.core.errors import UsageError, suggest
from hotforge.probes.host import Host
from hotforge.probes.result import Result

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

GROUP = "hotforge.probes"

_MODULES = {
    "resources": ("cpus", "memory"),
    "cache": ("cache",),
    "processor": ("cpu_arch",),
    "containers": ("container",),
    "privileges": ("capabilities", "ptrace"),
    "counters": ("perf", "papi"),
    "network": ("nic",),
    "mpi": ("mpi",),
    "transports": ("ucx", "shmem"),
    "rocm": ("rocm",),
    "cuda": ("cuda",),
    "ascend": ("ascend",),
    "compilers": ("gcc", "clang"),
    "rust": ("rust",),
    "allocators": ("allocators",),
    "programs": ("bolt", "linkers", "ccache", "scorep", "julia"),
    "slurm": ("slurm",),
    "pythons": ("pythons",),
}
BUILT_IN = {
    name: f"hotforge.probes.builtin.{module}:{name}"
    for module, names in _MODULES.items()
    for name in names
}


def select(names: Iterable[str] | None) -> dict[str, str]:
    """Map the names of probes to their entry points. None selects all."""
    wanted = None if names is None else list(names)
    known = dict(BUILT_IN)
    if wanted is None or not known.keys() >= set(wanted):
        for name, target in _entry_points():
            known.setdefault(name, target)
    for name in wanted or ():
        if name not in known:
            raise UsageError(f"there is no probe {name!r}", suggest(name, known))
    return known if wanted is None else {name: known[name] for name in wanted}


def load(target: str) -> Callable[[Host], Result[Any]]:
    module, _, attributes = target.partition("[")[0].partition(":")
    __import__(module.strip())
    found: Any = sys.modules[module.strip()]
    for name in attributes.strip().split("."):
        found = getattr(found, name)
    function: Callable[[Host], Result[Any]] = found
    return function


def _entry_points() -> Iterator[tuple[str, str]]:
    """List plug-ins without importlib.metadata, whose import takes longer than all probes."""
    for folder in sys.path:
        try:
            entries = sorted(e for e in os.listdir(folder or ".") if e.endswith("-info"))
        except OSError:
            continue
        for entry in entries:
            try:
                with open(os.path.join(folder, entry, "entry_points.txt"), "rb", 0) as stream:
                    section = stream.read().partition(f"[{GROUP}]".encode())[2]
            except OSError:
                continue
            for line in map(str.strip, section.decode(errors="replace").splitlines()):
                if line.startswith("["):
                    break
                if "=" in line and not line.startswith(("#", ";")):
                    name, _, target = line.partition("=")
                    yield name.strip(), target.strip()
