"""Performance counters."""

import re

from hotforge.probes.builtin import privileges
from hotforge.probes.host import Host, check_output
from hotforge.probes.record import Record
from hotforge.probes.result import Result, Status, Unknown, degraded, denied, missing, ok
from hotforge.probes.text import integer, version_in

_REFUSED = ("EACCES", "EPERM")


class Perf(Record):
    software: bool
    hardware: bool
    paranoid: int | None


class Papi(Record):
    version: str | None
    components: tuple[str, ...]


def paranoid(host: Host) -> int | None:
    return integer(host.read("/proc/sys/kernel/perf_event_paranoid"))


def perf(host: Host) -> Result[Perf]:
    level, errors = paranoid(host), host._fact("perf")
    if errors is None:
        raise Unknown("perf_event_open is not known on this architecture", "try `perf stat true`")
    held = privileges.read_capabilities(host)
    too_paranoid = (level or 0) > 2 and not (held and (held.sys_admin or held.perfmon))
    # Under another root the call is answered by this kernel, which has its own settings.
    software, hardware = ("EACCES",) * 2 if too_paranoid and host._fact("rooted") else errors
    value = Perf(not software, not hardware, level)
    if software and too_paranoid:
        fixes = ("sudo sysctl kernel.perf_event_paranoid=2", "or grant CAP_PERFMON")
        return denied(value, f"perf_event_paranoid is {level}", *fixes)
    if software and (level is not None or software in _REFUSED):
        return denied(
            value,
            f"perf_event_open fails with {software} though perf_event_paranoid is {level}: "
            "a seccomp filter or a security module denies it",
            "allow the call (docker run --cap-add PERFMON, or a seccomp profile that lists it)",
        )
    if software:
        reason = f"the kernel has no perf events ({software})"
        return Result(Status.MISSING, value, reason, ("boot a kernel with CONFIG_PERF_EVENTS",))
    if hardware:
        why = "are denied" if hardware in _REFUSED else "have no PMU"
        return degraded(
            value,
            f"software events work; hardware events {why} ({hardware})",
            "use a machine with hardware counters, or give the virtual machine a PMU",
        )
    return ok(value, "software and hardware events work")


def papi(host: Host) -> Result[Papi]:
    tool = host.which("papi_component_avail")
    if not tool:
        return missing(
            "PAPI's tools are not on PATH", "install them (Debian: apt install papi-tools)"
        )
    events = perf(host)
    text = check_output(
        host,
        [tool],
        keep=r"^(PAPI [Vv]ersion|Active components|Name:).*",
        # The answer follows what the kernel allows, so that is made part of the key.
        env={"HOTFORGE_PERF_STATE": repr(events.value)},
        variables=("PAPI_*", "LIBPFM_*"),
    )
    active = tuple(re.findall(r"^Name:\s*(\S+)", text.partition("Active components")[2], re.M))
    value = Papi(version_in(text.partition("\n")[0]), active)
    if not events:
        return degraded(value, f"PAPI {value.version}, but {events.reason}", *events.fixes)
    if "perf_event" not in active:
        reason = f"PAPI {value.version} cannot use this CPU's counters"
        return degraded(value, reason, "papi_component_avail says why; a newer PAPI may know it")
    return ok(value, f"PAPI {value.version}: {', '.join(active)}")
