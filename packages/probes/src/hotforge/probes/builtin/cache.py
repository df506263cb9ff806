"""The file system under hotforge's cache."""

from hotforge.probes.host import Host
from hotforge.probes.record import Record
from hotforge.probes.result import Result, denied, missing, ok

_FIX = "set HOTFORGE_CACHE_DIR to another folder"


class Cache(Record):
    path: str
    file_system: str
    network: bool
    locks: str | None
    """posix, or leases where POSIX locks may stop at one machine."""


def cache(host: Host) -> Result[Cache]:
    *facts, refusal = host._fact("cache")
    value = Cache(*facts)
    where = f"{value.path} is on {value.file_system}"
    if refusal:
        return denied(value, f"{where}, and cannot be used: {refusal}", _FIX)
    if not value.locks:
        return missing(f"{where}, which has no file locks", _FIX, "or mount it with locking")
    if value.locks == "leases":
        return ok(value, f"{where}, whose locks may stop at one machine, so leases are used too")
    reach = "every machine that mounts it" if value.network else "this machine"
    return ok(value, f"{where}, with POSIX locks for {reach}")
