"""The CPUs and the memory that this process may really use."""

import re
from collections.abc import Iterator

from hotforge.probes.host import Host
from hotforge.probes.result import Result, Unknown, ok
from hotforge.probes.text import first, integer

_DEFAULT_MOUNT = "/sys/fs/cgroup"


def cpus(host: Host) -> Result[int]:
    count = _affinity(host)
    limits = [(count, "the CPU affinity")]
    for version, folder in groups(host, "cpu"):
        if version == 2:
            quota, _, period = (host.read(f"{folder}/cpu.max") or "").strip().partition(" ")
            allowed = quota_in_cpus(quota, period or "100000")
        else:
            names = ("cpu.cfs_quota_us", "cpu.cfs_period_us")
            allowed = quota_in_cpus(*(host.read(f"{folder}/{name}") for name in names))
        if allowed:
            limits.append((allowed, f"the quota of {folder} (the affinity has {count})"))
    value, source = min(limits, key=lambda limit: limit[0])
    return ok(value, f"{value}, by {source}")


def memory(host: Host) -> Result[int]:
    limits = []
    if total := first(r"(\d+)", host.read("/proc/meminfo", r"^MemTotal:.*")):
        limits.append((int(total) * 1024, "all of the machine's"))
    for version, folder in groups(host, "memory"):
        if version == 2:
            found = [host.read(f"{folder}/memory.max")]
        else:  # memory.stat also knows the parents that a container cannot see.
            stat = host.read(f"{folder}/memory.stat", r"^hierarchical_memory_limit .*")
            found = [host.read(f"{folder}/memory.limit_in_bytes"), first(r"(\d+)", stat)]
        sizes = [size for size in map(integer, found) if size and 0 < size < 1 << 62]
        limits += [(size, f"the limit of {folder}") for size in sizes]
    if not limits:
        raise Unknown("cannot read /proc/meminfo", "mount /proc")
    value, source = min(limits, key=lambda limit: limit[0])
    return ok(value, f"{value / 2**30:.1f} GiB, {source}")


def quota_in_cpus(quota: str | None, period: str | None) -> int | None:
    """Convert a cgroup quota to CPUs, rounded up. Return None if there is no limit."""
    time, length = integer(quota) or 0, integer(period) or 0
    return -(-time // length) if time > 0 and length > 0 else None


def count_list(text: str | None) -> int:
    """Count the CPUs in a list such as 0-3,8."""
    spans = re.findall(r"(\d{1,9})(?:-(\d{1,9}))?", text or "")
    return sum(max(int(last or start) - int(start) + 1, 0) for start, last in spans)


def _affinity(host: Host) -> int:
    described = host._fact("rooted") and (
        count_list(host.read("/proc/self/status", r"^Cpus_allowed_list:.*"))
        or count_list(host.read("/sys/devices/system/cpu/online"))
        or len((host.read("/proc/cpuinfo", r"^processor\s*:.*") or "").splitlines())
    )
    return int(described or host._fact("affinity"))


def groups(host: Host, controller: str) -> Iterator[tuple[int, str]]:
    """Yield the cgroup version and folder of this process's group, and of each parent."""
    membership = host.read("/proc/self/cgroup")
    mounts = host.read("/proc/self/mountinfo", r"^.* - cgroup2? .*") or ""
    for line in (membership or f"0::/\n1:{controller}:/").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if controllers and controller not in controllers.split(","):
            continue
        version = 1 if controllers else 2
        usual = dict.fromkeys((controllers, controller) if controllers else ("",))
        found = _mounts(mounts, version, controller)
        for top, point in found or [
            ("/", f"{_DEFAULT_MOUNT}/{name}".rstrip("/")) for name in usual
        ]:
            inside = (path + "/").startswith(top.rstrip("/") + "/") and ".." not in path.split("/")
            parts = list(filter(None, path[len(top) :].split("/"))) if inside else []
            for depth in range(len(parts), -1, -1):
                yield version, "/".join([point, *parts[:depth]])


def _mounts(mountinfo: str, version: int, controller: str) -> list[tuple[str, str]]:
    """List each cgroup mount's root group and mount point."""
    found = []
    for line in mountinfo.splitlines():
        fields, kind = (half.split() for half in line.partition(" - ")[::2])
        if len(fields) < 5 or kind[:1] != ["cgroup2" if version == 2 else "cgroup"]:
            continue
        if version == 2 or controller in kind[-1].split(","):
            found.append((_unescape(fields[3]), _unescape(fields[4])))
    return found


def _unescape(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda m: chr(int(m[1], 8)), path) if "\\" in path else path
