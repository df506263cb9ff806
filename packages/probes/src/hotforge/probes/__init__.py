"""What this machine can do, why not, and how to fix it.

Start-up time counts here: these modules import none of dataclasses, pathlib and typing, and
load what starts commands only when the cache has no answer.
"""

from hotforge.probes.elf import uses_mpi
from hotforge.probes.host import Host, Output
from hotforge.probes.requirements import require_in, unmet
from hotforge.probes.result import Result, Status
from hotforge.probes.runner import probe, probe_all

__all__ = [
    "Host",
    "Output",
    "Result",
    "Status",
    "probe",
    "probe_all",
    "require_in",
    "unmet",
    "uses_mpi",
]
