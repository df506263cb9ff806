import os
import subprocess
import sys
from pathlib import Path

import pytest

import helpers
from hotforge import probes
from hotforge.probes import tools

pytestmark = pytest.mark.usefixtures("own_cache")


def version(machine, name="julia"):
    return getattr(machine.probe(name).value, "version", None)


def counting(machine, says="echo 1.0"):
    return machine.tool("julia", body=f"echo >> {Path.cwd()}/calls; {says}")


def calls():
    return len(Path("calls").read_text())


def in_place(machine, tool):
    before = tool.stat()
    helpers.edit(tool, "1.0", "2.0")
    os.utime(tool, ns=(before.st_atime_ns, before.st_mtime_ns))


def replaced(machine, tool):
    helpers.script("new", "echo 2.0").replace(tool)


def path_changed(machine, tool):
    machine.environ["PATH"] = str(helpers.script("other/julia", "echo 2.0").parent)


def shadowed(machine, tool):
    helpers.script("early/julia", "echo 2.0")


def relinked(machine, tool):
    tool.unlink()
    tool.symlink_to(helpers.script("target", "echo 2.0"))


@pytest.mark.parametrize("change", [in_place, replaced, path_changed, shadowed, relinked])
def test_another_tool_gives_another_answer(machine, change):
    machine.environ["PATH"] = f"{Path.cwd()}/early:{machine.bin}"
    tool = counting(machine)
    assert (version(machine), version(machine), calls()) == ("1.0", "1.0", 1)
    change(machine, tool)
    assert version(machine) == "2.0"


@pytest.mark.parametrize("change", [Path.unlink, lambda tool: tool.chmod(0o644)])
def test_a_tool_that_is_gone_is_missing_and_one_that_comes_is_found(machine, change):
    assert version(machine) is None
    tool = counting(machine)
    assert version(machine) == "1.0"
    change(tool)
    assert version(machine) is None


@pytest.mark.parametrize("name", ["JULIAUP_CHANNEL", "LD_LIBRARY_PATH"])
def test_a_variable_that_the_tool_reads(machine, name):
    counting(machine, f"echo ${name}")
    for value in ("1.0", "2.0"):
        machine.environ[name] = value
        assert version(machine) == value


def test_the_program_behind_a_wrapper_script(machine):
    counting(machine, "exec real-julia")
    for value in ("1.0", "2.0"):
        machine.tool("real-julia", value)
        assert version(machine) == value


def test_a_file_that_chooses_the_toolchain(machine):
    machine.tool("rustc", body="read -r v < rust-toolchain || v=1.0; echo rustc $v")
    assert version(machine, "rust") == "1.0"
    Path("rust-toolchain").write_text("2.0\n")
    assert version(machine, "rust") == "2.0"


def test_a_shim_is_asked_each_time(machine):
    machine.environ["PATH"] = str(helpers.script("shims/julia", "read -r v < v; echo $v").parent)
    for value in ("1.0", "2.0"):
        Path("v").write_text(f"{value}\n")
        assert version(machine) == value


def test_a_failure_is_not_kept(machine):
    counting(machine, "test -e go && echo 1.0")
    assert version(machine) is None
    Path("go").touch()
    assert version(machine) == "1.0"


def test_another_boot_or_user_runs_the_tool_again(machine, monkeypatch):
    counting(machine)
    version(machine)
    monkeypatch.setattr(tools, "_boot_id", lambda: b"later")
    version(machine)
    monkeypatch.setattr(os, "geteuid", lambda: 4242)
    assert (version(machine), calls()) == ("1.0", 3)


def test_another_version_of_the_probe_runs_the_tool_again(machine, plugin, monkeypatch):
    body = "def mine(host): return Result(Status.OK, host.run([host.which('julia')]).text, '')"
    plugin(body, "mine")
    counting(machine)
    machine.probe("mine")
    function = probes.registry.load(probes.registry.select(["mine"])["mine"])
    monkeypatch.setattr(function, "version", 2, raising=False)
    assert (machine.probe("mine").value, calls()) == ("1.0\n", 2)


@pytest.mark.requires("cpus>=2")
def test_taskset_shows_at_once():
    before = os.sched_getaffinity(0)
    assert probes.probe("cpus").value >= 2
    os.sched_setaffinity(0, {min(before)})
    try:
        assert probes.probe("cpus").value == 1
    finally:
        os.sched_setaffinity(0, before)


def test_kernel_files_are_read_each_time(machine):
    host = machine.host()
    for size in (1, 2):
        machine.write({"/proc/meminfo": f"MemTotal: {size} kB"})
        assert probes.probe("memory", host=host).value == size * 1024


def test_sixteen_processes_at_once(machine):
    code = "from hotforge import probes; print(probes.probe('julia').value.version)"
    for value in ("1.0", "2.0"):
        counting(machine, f"echo {value}")
        env = os.environ | machine.environ
        children = [
            subprocess.Popen([sys.executable, "-c", code], env=env, stdout=subprocess.PIPE)
            for _ in range(16)
        ]
        assert {child.communicate()[0].decode().strip() for child in children} == {value}


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-2], lambda b: b[:-4] + b"7.0\n", lambda b: b"\xff" * 99]
)
def test_a_corrupt_entry_is_a_miss(machine, own_cache, damage):
    counting(machine)
    version(machine)
    (entry,) = own_cache.glob("*/entries/probe/*")
    entry.write_bytes(damage(entry.read_bytes()))
    assert (version(machine), version(machine), calls()) == ("1.0", "1.0", 2)


@pytest.mark.parametrize("place", ["/proc/no/cache", "/dev/null"])
def test_a_cache_that_cannot_be_written(machine, monkeypatch, place):
    monkeypatch.setenv("HOTFORGE_CACHE_DIR", place)
    counting(machine)
    assert (version(machine), version(machine), calls()) == ("1.0", "1.0", 2)


def test_a_warm_run_starts_no_process_and_imports_nothing_heavy(machine):
    counting(machine)
    code = (
        "import sys; before = {*sys.modules}; from hotforge import probes; probes.probe_all();"
        "print({'subprocess', 'typing', 'pathlib', 'archspec'} & {*sys.modules} - before)"
    )
    command, env = [sys.executable, "-c", code], os.environ | machine.environ
    cold, warm = (subprocess.check_output(command, env=env, text=True) for _ in range(2))
    assert ("subprocess" in cold, warm) == (True, "set()\n")
