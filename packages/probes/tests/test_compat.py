import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import helpers
from hotforge import probes
from hotforge.probes import compat

RUNNING = "{}.{}".format(*sys.version_info)


def capabilities(**changes):
    here = Path.cwd()
    folders = {f"rocprofsys_{name}_dir": here for name in ("build", "tests", "examples")}
    config = SimpleNamespace(
        **folders,
        rocprofsys_avail=here / "avail",
        is_installed=False,
        rocm_path=here / "rocm",
        rocprofsys_site_packages=here / "site",
        **changes,
    )
    return compat.SystemCapabilities.from_config(config)


def test_sentinels_where_nothing_is_installed(monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    monkeypatch.setattr(compat.rocm, "_DEFAULT_HOME", "/nowhere")
    found = capabilities()
    nones = """mpiexec_exec oshrun_exec julia_exec oshrun_version papi_nic_events amdsmi_version
    amdgpu_version supported_python_versions supported_python_executables"""
    assert {getattr(found, name) for name in nones.split()} == {None}
    falses = found.ucx_availability, found.oshrun_strips_double_dash, found.papi_availability
    assert falses == (False, False, False)
    assert (found.mpi_implementation, found.ai_nic_devices) == ("unknown", [])
    assert found.target_support_mpi(Path("nowhere")) is False


def test_the_kernels_answers(machine, monkeypatch):
    monkeypatch.setattr(compat, "Host", machine.host)
    monkeypatch.setattr(compat, "probe", machine.probe)
    monkeypatch.setattr(probes.syscalls, "open_perf_events", lambda: ["", ""])
    found = capabilities()
    assert (found.ptrace_scope, found.perf_event_paranoid, found.default_nic) == (3, 4, None)
    assert (found.cap_sys_admin, found.is_inside_docker) == (False, False)
    machine.write(
        {
            "/proc/self/status": f"CapEff: {1 << 38:x}\nCpus_allowed_list: 0-5\n",
            "/proc/sys/kernel/perf_event_paranoid": "3",
            "/proc/sys/kernel/yama/ptrace_scope": "",
            "/.dockerenv": "",
        }
    )
    assert (found.num_procs, found.ptrace_scope, found.is_inside_docker) == (6, 3, True)
    assert (found.cap_perfmon, found.perf_events_usable) == (True, False)
    machine.write({"/proc/sys/kernel/yama/ptrace_scope": "0"})
    assert found.ptrace_scope == 0
    machine.write({"/proc/sys/kernel/perf_event_paranoid": "2"})
    assert found.perf_events_usable is True


@pytest.mark.parametrize(
    ("driver", "expected"), [("6.19.14.31400000", (6, 19, 14)), ("6.8", (6, 8, 0)), ("N/A", None)]
)
def test_rocm(driver, expected):
    line = f"AMDSMI Library version: 26.1.0 | amdgpu version: {driver} | hsmp version: 2.2"
    helpers.script("rocm/bin/amd-smi", f"echo '{line}'; echo ' NETDEV: ens1'")
    header = Path("rocm/include/rocprofiler-sdk/version.h")
    header.parent.mkdir(parents=True)
    header.write_text('#define ROCPROFILER_SDK_VERSION_STRING "1.2.3"\n')
    found = capabilities()
    assert found.amdgpu_version == compat.get_amdgpu_version(Path("rocm")) == expected
    assert (found.amdsmi_version, found.rocprofiler_sdk_version) == ((26, 1), (1, 2, 3))
    assert found.ai_nic_devices == ["ens1"]


def test_another_installs_sdk_does_not_count_for_an_explicit_rocm_path(monkeypatch):
    helpers.script(
        "other/include/rocprofiler-sdk/version.h", '#define ROCPROFILER_VERSION_STRING "7.0.1"'
    )
    monkeypatch.setenv("ROCM_PATH", str(Path("other").resolve()))
    Path("rocm").mkdir()
    found = capabilities()
    assert found.rocprofiler_sdk_version is None
    found.rocm_path = None
    assert found.rocprofiler_sdk_version == (7, 0, 1)


@pytest.mark.parametrize("vector", [True, False])
def test_the_projects_own_programs(vector):
    helpers.script("generate_papi_nic_events.sh", "echo 'net:::lo:rx:byte'; echo noise >&2")
    helpers.script("avail", f"echo '| papi_array<8ul> | true |'; echo '| papi_vector | {vector} |'")
    found = capabilities()
    assert (found.papi_nic_events, found.papi_availability) == ("net:::lo:rx:byte", vector)


def built_for(*tags):
    Path("site/rocprofsys").mkdir(parents=True)
    for tag in tags:
        Path(f"site/rocprofsys/libpyrocprofsys.cpython-{tag}-x86_64-linux-gnu.so").touch()


def test_without_hints_the_running_python_counts():
    built_for(RUNNING.replace(".", ""))
    assert capabilities().get_python_executable(RUNNING) == Path(sys.executable)
    with pytest.raises(FileNotFoundError, match=f"Available: {RUNNING}"):
        capabilities().get_python_executable("2.7")


def test_hinted_versions_are_sought_in_every_root(monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    built_for("37m", "313t")
    old = helpers.script("b/bin/python3.7", 'echo "3|7|16|m|$0"')
    free = helpers.script("a/bin/python3", 'echo "3|13|0|t|$0"')
    helpers.script("a/bin/python3.9", 'echo "3|9|0||$0"')
    roots = [Path(os.path.abspath(name)) for name in "ab"]
    found = capabilities(_python_versions_hint=["3.7", "3.9", "3.13"], _python_root_dirs_hint=roots)
    assert found.supported_python_versions == ["3.7", "3.13"]
    assert found.supported_python_executables == [old, free]
