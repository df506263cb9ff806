import os
import subprocess
import sys
from pathlib import Path

import pytest

import helpers
from hotforge import probes
from hotforge.probes.builtin import pythons


@pytest.mark.requires("gcc", "clang")
def test_real_compilers():
    gcc, clang = (probes.probe(name).value for name in ("gcc", "clang"))
    assert gcc.version == subprocess.check_output(["gcc", "-dumpfullversion"], text=True).strip()
    assert clang.version in subprocess.check_output([clang.path, "--version"], text=True)
    assert Path(clang.profile_runtime).is_file()


@pytest.mark.requires("clang")
def test_clang_with_the_wrong_profdata_is_degraded(monkeypatch):
    monkeypatch.setenv("LLVM_PROFDATA", str(helpers.script("profdata", "echo LLVM version 3.9")))
    result = probes.probe("clang")
    assert (result.status, result.value.profdata) == ("degraded", None)
    assert "is version 3" in result.reason


@pytest.mark.requires("bolt", "ccache", "rust", "linkers.lld")
@pytest.mark.parametrize("name", ["bolt", "ccache", "rust"])
def test_real_programs(name):
    value = probes.probe(name).value
    assert value.version in subprocess.check_output([value.path, "--version"], text=True)


def test_what_is_missing_has_a_fix(machine):
    results = probes.probe_all(host=machine.host())
    assert len(results) == 27
    assert all(result.fixes for result in results.values() if not result)
    assert results["julia"].status == results["mpi"].status == "missing"


def test_sbatch_never_runs_without_a_configuration(machine):
    machine.tool("sbatch", body='test -s "$SLURM_CONF" && echo slurm 24.05.1')
    result = machine.probe("slurm")
    assert (result.status, result.value.version) == ("degraded", "24.05.1")
    machine.tool("scontrol", "Slurmctld(primary) at head is UP")  # Configless, found by DNS.
    assert machine.probe("slurm").status == "ok"
    assert machine.probe("slurm", launch=False).status == "degraded"
    machine.write({"/etc/slurm/slurm.conf": ""})
    for state, status in (("UP", "ok"), ("DOWN", "degraded")):
        machine.tool("scontrol", f"Slurmctld(primary) at head is {state}")
        assert machine.probe("slurm").status == status


def test_output_that_is_not_utf8(machine):
    machine.tool("julia", body=r"printf '\377\376 julia version 1.11.2\n'")
    assert machine.probe("julia").value.version == machine.probe("julia").value.version == "1.11.2"


def test_a_tool_that_hangs_times_out_leaves_nothing_and_is_not_cached(machine):
    hang = "trap '' TERM; /bin/sleep 600 & echo $! > pid; wait"
    machine.tool("julia", body=f"test -e go || {{ {hang}; }}; echo 1.10.0")
    machine.tool("ccache", "ccache version 4.9")
    results = probes.probe_all(["julia", "ccache"], host=machine.host(), timeout=2)
    assert (results["julia"].status, results["ccache"].status) == ("unknown", "ok")
    assert "timed out" in results["julia"].reason
    assert not helpers.alive(helpers.pid_in("pid"))
    Path("go").touch()
    assert machine.probe("julia").value.version == "1.10.0"


@pytest.mark.parametrize("installed", [False, True])
def test_a_pyenv_shim_gives_the_real_interpreter(machine, installed):
    real = os.path.realpath(sys.executable)
    shim = helpers.script("pyenv/shims/python3", f'exec {real} "$@"')
    if installed:
        Path("pyenv/versions/mine/bin").mkdir(parents=True)
        Path("pyenv/versions/mine/bin/python").symlink_to(real)
    machine.environ["PATH"] = str(shim.parent)
    (python,) = probes.probe("pythons", host=probes.Host(environ=machine.environ)).value
    assert (python.path, python.version) == (real, "{}.{}.{}".format(*sys.version_info))


@pytest.mark.parametrize(
    ("tag", "expected"),
    [("37m", ("3.7", False)), ("313t", ("3.13", True)), ("310", ("3.10", False)), ("abi3", None)],
)
def test_abi_tags(tag, expected):
    assert pythons.from_abi(tag) == expected


def compiler_shim(name, real, *flags):
    """A real compiler under another name, whose macros can claim another version."""
    return helpers.script(f"bin/{name}", f'exec {real} {" ".join(flags)} "$@"')


@pytest.mark.requires("clang")
def test_the_newest_usable_clang_is_reported(monkeypatch):
    real = probes.probe("clang").value
    major = int(real.version.partition(".")[0])
    monkeypatch.setenv("LLVM_PROFDATA", real.profdata)
    compiler_shim("clang", real.path, "-w", "-D__clang_major__=3")
    compiler_shim(f"clang-{major}", real.path)
    compiler_shim("clang-99", real.path, "-w", "-D__clang_major__=99")  # Has no llvm-profdata.
    monkeypatch.setenv("PATH", str(Path("bin").resolve()))
    result = probes.probe("clang")
    assert result
    assert Path(result.value.path).name == f"clang-{major}"


@pytest.mark.requires("gcc.cxx")
def test_a_cxx_compiler_of_another_version_is_named_and_not_used(monkeypatch):
    real = probes.probe("gcc").value
    compiler_shim("gcc", real.path)
    compiler_shim("g++", real.cxx, "-w", "-D__GNUC__=3")
    monkeypatch.setenv("PATH", str(Path("bin").resolve()))
    result = probes.probe("gcc")
    assert result.value.cxx is None
    assert "g++ is gcc 3." in result.reason
    matching = f"g++-{real.version.partition('.')[0]}"
    compiler_shim(matching, real.cxx)
    assert Path(probes.probe("gcc").value.cxx).name == matching
