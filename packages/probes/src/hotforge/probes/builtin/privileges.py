"""What the kernel lets this process do."""

from hotforge.probes.host import Host
from hotforge.probes.record import Record
from hotforge.probes.result import Result, Unknown, degraded, denied, ok
from hotforge.probes.text import first, integer

_BY_BIT = """chown dac_override dac_read_search fowner fsetid kill setgid setuid setpcap
linux_immutable net_bind_service net_broadcast net_admin net_raw ipc_lock ipc_owner sys_module
sys_rawio sys_chroot sys_ptrace sys_pacct sys_admin sys_boot sys_nice sys_resource sys_time
sys_tty_config mknod lease audit_write audit_control setfcap mac_override mac_admin syslog
wake_alarm block_suspend audit_read perfmon bpf checkpoint_restore"""
_SCOPE = "/proc/sys/kernel/yama/ptrace_scope"


class Capabilities(Record):
    effective: tuple[str, ...]
    user_namespace: bool
    root: bool
    sys_admin: bool
    perfmon: bool
    """`root`, `sys_admin` and `perfmon` are false in a user namespace, which limits them."""


class Ptrace(Record):
    scope: int
    children: bool
    attach: bool


def read_capabilities(host: Host) -> Capabilities | None:
    status = host.read("/proc/self/status", r"^(Uid|CapEff):.*")
    if not (mask := first(r"^CapEff:\s*([0-9a-fA-F]+)", status)):
        return None
    names = [name for bit, name in enumerate(_BY_BIT.split()) if int(mask, 16) >> bit & 1]
    mapping = host.read("/proc/self/uid_map")
    real = mapping is None or mapping.split() == ["0", "0", "4294967295"]
    return Capabilities(
        effective=tuple(f"CAP_{name.upper()}" for name in names),
        user_namespace=not real,
        root=real and first(r"^Uid:\s*\d+\s+(\d+)", status) == "0",
        sys_admin=real and "sys_admin" in names,
        perfmon=real and "perfmon" in names,
    )


def capabilities(host: Host) -> Result[Capabilities]:
    if not (value := read_capabilities(host)):
        raise Unknown("cannot read CapEff in /proc/self/status", "mount /proc")
    count = f"{len(value.effective)} capabilities"
    if value.user_namespace and value.effective:
        return degraded(
            value,
            f"{count}, but only inside a user namespace: this is not real root",
            "for what needs the machine's own root, run outside the rootless container",
        )
    named = [name for name in value.effective if name in ("CAP_SYS_ADMIN", "CAP_PERFMON")]
    return ok(value, ", ".join(["root" if value.root else "not root", count, *named]))


def yama_scope(host: Host) -> int | None:
    return integer(host.read(_SCOPE))


def ptrace(host: Host) -> Result[Ptrace]:
    if not host.exists(_SCOPE):
        return ok(Ptrace(0, True, True), "allowed: the kernel has no Yama")
    if (scope := yama_scope(host)) is None:
        raise Unknown(f"cannot read {_SCOPE}", "check its permissions")
    held = read_capabilities(host)
    capable = held is not None and "CAP_SYS_PTRACE" in held.effective
    fixes = ("sudo sysctl kernel.yama.ptrace_scope=0", "docker run --cap-add SYS_PTRACE")
    if scope >= 3:
        fix = "set kernel.yama.ptrace_scope lower in /etc/sysctl.d, and reboot"
        return denied(Ptrace(scope, False, False), "ptrace_scope 3 forbids all tracing", fix)
    if scope == 0 or capable:
        return ok(Ptrace(scope, True, True), f"allowed: ptrace_scope is {scope}")
    if scope == 1:
        reason = "ptrace_scope 1 allows tracing children, but not attaching to other processes"
        return degraded(Ptrace(1, True, False), reason, *fixes)
    return denied(Ptrace(scope, False, False), "ptrace_scope 2 needs CAP_SYS_PTRACE", *fixes)
