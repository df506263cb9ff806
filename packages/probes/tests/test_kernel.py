import errno
import fcntl
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from hotforge import probes
from hotforge.core import filesystems
from hotforge.probes import syscalls
from hotforge.probes.builtin import network, resources

BIG = {
    "/proc/self/status": "Cpus_allowed_list:\t0-63\n",
    "/proc/meminfo": "MemTotal: 67108864 kB\n",
}
V2 = {"/proc/self/cgroup": "0::/pods/one/app\n"}
V1 = {"/proc/self/cgroup": "5:memory:/job/step\n3:cpu,cpuacct:/job/step\n0::/\n"}
CG = "/sys/fs/cgroup"


def v1_quota(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": f"{quota}\n", f"{folder}/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("files", "count"),
    [
        (V2 | {f"{CG}/pods/one/app/cpu.max": "200000 100000\n"}, 2),
        (V2 | {f"{CG}/pods/cpu.max": "200000 100000", f"{CG}/pods/one/cpu.max": "max 100000"}, 2),
        (V2 | {f"{CG}/cpu.max": "300000 100000", f"{CG}/pods/one/app/cpu.max": "800000 100000"}, 3),
        (V2 | {f"{CG}/pods/cpu.max": "150000 100000\r\n"}, 2),
        (V2 | {f"{CG}/pods/cpu.max": "1000 100000"}, 1),
        (V2 | {f"{CG}/pods/cpu.max": ""}, 64),
        (V2 | {f"{CG}/pods/cpu.max": "max 100000"}, 64),
        (V2 | {f"{CG}/pods/two/cpu.max": "100000 100000"}, 64),
        (
            V2
            | {f"{CG}/cpu.max": "800000 100000", "/proc/self/status": "Cpus_allowed_list: 0-1,7"},
            3,
        ),
        (V1 | v1_quota(f"{CG}/cpu,cpuacct/job", 200000), 2),
        (V1 | v1_quota(f"{CG}/cpu/job/step", -1), 64),
        ({"/proc/self/cgroup": "0::/../../elsewhere\n", f"{CG}/cpu.max": "400000 100000"}, 4),
        (
            {
                "/proc/self/cgroup": "3:cpu:/docker/abc/inner\n",
                "/proc/self/mountinfo": "9 8 0:1 /docker/abc /sys/my\\040cpu rw - cgroup x rw,cpu\n",
            }
            | v1_quota("/sys/my cpu/inner", 500000),
            5,
        ),
    ],
)
def test_cpus_is_the_least_of_the_affinity_and_all_quotas(machine, files, count):
    machine.write(BIG | files)
    assert machine.probe("cpus").value == count


@pytest.mark.parametrize(
    ("files", "size"),
    [
        (
            V2 | {f"{CG}/pods/memory.max": "4194304000\n", f"{CG}/pods/one/memory.max": "max"},
            4194304000,
        ),
        (V1 | {f"{CG}/memory/job/memory.limit_in_bytes": "4194304000\n"}, 4194304000),
        (V1 | {f"{CG}/memory/memory.stat": "cache 1\nhierarchical_memory_limit 4096\n"}, 4096),
        (V1 | {f"{CG}/memory/job/memory.limit_in_bytes": "9223372036854771712"}, 64 << 30),
        (V2 | {f"{CG}/pods/memory.max": str(100 << 30)}, 64 << 30),
    ],
)
def test_memory_is_the_least_of_the_machines_and_all_limits(machine, files, size):
    machine.write(BIG | files)
    assert machine.probe("memory").value == size


def test_cpu_arch_agrees_with_archspec_here():
    import archspec.cpu

    value = probes.probe("cpu_arch").value
    assert (value.name, value.level) == (archspec.cpu.host().name, archspec.cpu.host().generic.name)


def test_cpu_arch_of_other_machines_follows_their_cpuinfo(machine):
    from archspec.cpu import TARGETS

    def lines(name):
        return " ".join(TARGETS[name].features)

    for name, text in {
        "zen3": f"vendor_id : AuthenticAMD\nflags : {lines('zen3')} {lines('x86_64_v3')}\n",
        "neoverse_n1": f"Features : {lines('neoverse_n1')}\nCPU implementer : 0x41\nCPU part : 0xd0c",
        "power9le": "processor : 0\ncpu : POWER9 (raw), altivec supported\n",
    }.items():
        machine.write({"/proc/cpuinfo": text})
        assert machine.probe("cpu_arch").value.name == name


@pytest.mark.parametrize(
    ("files", "name"),
    [
        ({}, None),
        ({"/.dockerenv": "", "/proc/1/cgroup": "0::/\n"}, "docker"),
        (
            {
                "/proc/self/mountinfo": "1 2 0:3 /var/lib/docker/containers/ab12/hostname /etc/hostname"
            },
            "docker",
        ),
        ({"/proc/self/mountinfo": "1 2 0:3 / /var/lib/docker/containers/ab12/mounts/shm rw"}, None),
        ({"/proc/self/cgroup": "0::/system.slice/docker.service\n"}, None),
        ({"/run/.containerenv": ""}, "podman"),
        (
            {"/.dockerenv": "", "/var/run/secrets/kubernetes.io/serviceaccount/token": ""},
            "kubernetes",
        ),
        ({"/proc/self/cgroup": "3:cpu:/kubepods/burstable/pod1\n"}, "kubernetes"),
        ({"/.dockerenv": "", "/.singularity.d/runscript": ""}, "apptainer"),
    ],
)
def test_containers_are_named(machine, files, name):
    machine.write(files)
    assert machine.probe("container").value == name


def status(mask, uid=0):
    return {"/proc/self/status": f"Uid:\t{uid}\t{uid}\t{uid}\t{uid}\nCapEff:\t{mask:016x}\n"}


def test_capabilities_come_from_capeff_and_not_from_the_user_id(machine):
    machine.write(status(0xA80425FB))
    value = machine.probe("capabilities").value
    assert (value.root, value.sys_admin, value.perfmon) == (True, False, False)
    machine.write(status(1 << 38 | 1 << 21, uid=1000))
    value = machine.probe("capabilities").value
    assert (value.root, value.effective) == (False, ("CAP_SYS_ADMIN", "CAP_PERFMON"))


def test_root_in_a_user_namespace_is_not_real_root(machine):
    machine.write(status(2**41 - 1) | {"/proc/self/uid_map": "   0   1000   1\n"})
    result = machine.probe("capabilities")
    assert (result.status, result.value.root, result.value.sys_admin) == ("degraded", False, False)


@pytest.mark.parametrize(
    ("scope", "mask", "expected"),
    [
        (None, 0, "ok"),
        ("0", 0, "ok"),
        ("1", 0, "degraded"),
        ("2", 0, "denied"),
        ("2", 1 << 19, "ok"),
        ("3", 1 << 19, "denied"),
        ("junk", 0, "unknown"),
    ],
)
def test_ptrace(machine, scope, mask, expected):
    machine.write(status(mask) | ({"/proc/sys/kernel/yama/ptrace_scope": scope} if scope else {}))
    assert machine.probe("ptrace").status == expected


@pytest.mark.parametrize(
    ("paranoid", "errors", "expected", "words"),
    [
        (2, ["", ""], ("ok", True, True), "work"),
        (2, ["", "ENOENT"], ("degraded", True, False), "no PMU"),
        (2, ["EPERM", "EPERM"], ("denied", False, False), "seccomp"),
        (4, ["EACCES", "EACCES"], ("denied", False, False), "paranoid is 4"),
        (None, ["ENOSYS", "ENOSYS"], ("missing", False, False), "no perf events"),
    ],
)
def test_perf_goes_by_the_call(machine, monkeypatch, paranoid, errors, expected, words):
    monkeypatch.setattr(syscalls, "open_perf_events", lambda: errors)
    machine.write({"/proc/sys/kernel/perf_event_paranoid": f"{paranoid}\n"} if paranoid else {})
    result = machine.probe("perf")
    assert (result.status, result.value.software, result.value.hardware) == expected
    assert words in result.reason


UNDER_SECCOMP = """
import ctypes, os, struct
from hotforge import probes
from hotforge.probes.syscalls import _PERF_EVENT_OPEN
rules = [(0x20, 0, 0, 0), (0x15, 0, 1, _PERF_EVENT_OPEN[os.uname().machine]),
         (6, 0, 0, 0x50001), (6, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
libc = ctypes.CDLL(None)
assert libc.prctl(38, 1, 0, 0, 0) == 0
assert libc.prctl(22, 2, struct.pack("HP", len(rules), ctypes.addressof(code))) == 0
print(probes.probe("perf").status)
"""


def test_perf_sees_a_real_seccomp_filter():
    assert subprocess.check_output([sys.executable, "-c", UNDER_SECCOMP], text=True) == "denied\n"


@pytest.mark.requires("papi.version")
def test_real_papi():
    result = probes.probe("papi")
    check_output = subprocess.check_output(["papi_version"], text=True)
    assert result.value.version == check_output.split()[-1]
    assert not result or probes.probe("perf").value.hardware


def route(device, metric=0, gateway="0102A8C0", flags="0003", to="00000000", mask="00000000"):
    return f"{device}\t{to}\t{gateway}\t{flags}\t0\t0\t{metric}\t{mask}\t0\t0\t0\n"


def route6(device, flags):
    return f"{'0' * 32} 00 {'0' * 32} 00 {'0' * 32} 00000400 00000001 00000000 {flags} {device}\n"


@pytest.mark.parametrize(
    ("four", "six", "device"),
    [
        (route("wg0", gateway="00000000", flags="0001"), "", "wg0"),
        (route("wlan0", 600) + route("eth1", 100) + route("eth2", 1000), "", "eth1"),
        (route("tun0", mask="00000080") + route("eth0", 5), "", "eth0"),
        (route("eth0", to="0002A8C0", mask="00FFFFFF"), route6("lo", "00200200"), None),
        ("", route6("lo", "00200200") + route6("ens3", "00000003"), "ens3"),
    ],
)
def test_the_default_route(machine, four, six, device):
    machine.write({"/proc/net/route": "Iface\tDestination\n" + four, "/proc/net/ipv6_route": six})
    result = machine.probe("nic")
    assert (result.status, result.value) == ("ok" if device else "missing", device)


def test_parsers_against_random_tables():
    rng = random.Random(3)
    for _ in range(300):
        metrics = rng.sample(range(5000), rng.randint(1, 5))
        rows = [route(f"d{m}", m) for m in metrics] + [rng.randbytes(9).hex(" ") + "\n"]
        rng.shuffle(rows)
        assert network.default_device("".join(rows), "") == f"d{min(metrics)}"
        edges = sorted(rng.sample(range(512), 6))
        spans = list(zip(edges[::2], edges[1::2], strict=True))
        text = ",".join(f"{a}-{b}" for a, b in spans)
        assert resources.count_list(text) == sum(len(range(a, b + 1)) for a, b in spans)
        quota, period = rng.randint(1, 10**7), rng.randint(1000, 10**6)
        count = resources.quota_in_cpus(str(quota), str(period))
        assert (count - 1) * period < quota <= count * period


def test_no_probe_crashes_on_damaged_files(machine):
    rng = random.Random(5)
    whole = BIG | V2 | status(255) | {"/proc/net/route": route("eth0"), f"{CG}/cpu.max": "1 2"}
    whole["/proc/self/mountinfo"] = "9 8 0:1 / /sys/fs/cgroup rw - cgroup2 x rw\n"
    for _ in range(60):
        machine.write(
            {
                name: "".join(rng.choice(" \n:-9x²") if rng.random() < 0.1 else c for c in text)
                for name, text in whole.items()
            }
        )
        results = probes.probe_all(host=machine.host())
        assert not [each for each in results.values() if "crashed" in each.reason]


def test_links_under_a_root_stay_under_it(machine):
    machine.write({"/elsewhere/meminfo": "MemTotal: 4 kB\n", "/proc/7/x": ""})
    os.symlink("/../elsewhere/meminfo", machine.root / "proc/meminfo")
    assert machine.probe("memory").value == 4096


@pytest.mark.parametrize(
    ("mount", "error", "status", "locks"),
    [
        ("ext4 /dev/a rw", 0, "ok", "posix"),
        ("gpfs a rw", 0, "ok", "posix"),
        ("lustre a:/b rw,localflock", 0, "ok", "leases"),
        ("lustre a:/b rw,noflock", errno.ENOSYS, "missing", None),
    ],
)
def test_the_caches_file_system(monkeypatch, mount, error, status, locks):
    def lock(*_):
        if error:
            raise OSError(error, os.strerror(error))

    Path("mounts").write_text(f"1 0 0:1 / / rw - {mount}\n")
    monkeypatch.setattr(filesystems, "MOUNTS", "mounts")
    monkeypatch.setattr(fcntl, "fcntl", lock)
    result = probes.probe("cache")
    assert (result.status, result.value and result.value.locks) == (status, locks)
    assert f"is on {mount.split()[0]}" in result.reason
