"""Identifies the compiler of a command, and decides how many may run at once."""

import os
from typing import NamedTuple

from hotforge import probes
from hotforge.core import MissingError, settings
from hotforge.npu_build.compiling import state
from hotforge.npu_build.switches import switch
from hotforge.probes.internal_api import Unknown, compilers

_BYTES_PER_JOB = 2 << 30
"""gcc's peak for a group or a precompiled header."""
_SEARCH_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH")


class Compiler(NamedTuple):
    family: str | None
    """gcc or clang. Other compilers get no precompiled header."""
    identity: object
    """A value that changes when the compiler or its search path does."""


def identify(program: str) -> Compiler:
    host = probes.Host()
    if not (path := host.which(program)):
        raise MissingError(
            f"there is no compiler {program!r}", "install g++, or correct CC and CXX"
        )
    try:
        found = compilers.examine(host, path).value
    except Unknown:
        found = None
    variables = [os.environ.get(name) for name in _SEARCH_VARIABLES]
    identity = (found and found.version, path, state.identity(path), variables)
    return Compiler(found.family if found else None, identity)


def max_jobs() -> int:
    """Return how many compilers the CPUs, the memory and the user's switches allow at once."""
    if not switch("COMPILE_PARALLEL", default=True):
        return 1
    available = probes.probe_all(["cpus", "memory"])
    limits = [available["cpus"].value or 1, (available["memory"].value or 0) // _BYTES_PER_JOB]
    if cap := os.environ.get("MAX_JOBS", "").strip():
        limits.append(settings.convert(settings.count, cap, "MAX_JOBS"))
    return max(int(min(limits)), 1)
