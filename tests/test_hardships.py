"""Each long task, in a path with spaces and other scripts, under what goes wrong in real use."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import helpers
import histories
import npu_samples
import sample_jobs
from hotforge import jobtree

HOTFORGE = [sys.executable, "-m", "hotforge.cli"]
HOLD = "test ! -e '{0}/hold' || {{ echo $$ > '{0}/pid'; sleep 600; }}"
"""While the file `hold` is there, a task stops at this line, in the middle of its work."""


def wheel(here, monkeypatch):
    commands = ["--train", f"{HOLD.format(here)}; {helpers.TRAIN}", "--eval", helpers.EVAL]
    return [
        "pgo.build",
        "--source",
        helpers.project(),
        *commands,
        "--metric=stdout",
        "--budget=0.01",
    ]


def search(here, monkeypatch):
    commands = ["--train", "counter left 999", "--eval", f"{HOLD.format(here)}; counter"]
    return [
        "pgo.build",
        "--source",
        helpers.program("make"),
        *commands,
        "--metric=stdout",
        "--tune",
        "--budget=1e-6",
    ]


def llvm(here, monkeypatch):
    if not shutil.which("ninja") or not shutil.which("cmake"):
        helpers.lacking("cmake and ninja")
    shutil.copytree(helpers.PROJECTS / "llvm", "tree")
    train = f"{HOLD.format(here)}; clang -c tree/clang/driver.cpp"
    options = [
        "--eval",
        "clang -c tree/llvm/CMakeLists.txt; echo 1",
        "--metric=stdout",
        "--compiler=gcc",
    ]
    return ["pgo.llvm", "--source", "tree", "--revision", "r7", "--train", train, *options]


def npu(here, monkeypatch):
    npu_samples.install_torch(here.parent / "site", monkeypatch)
    body = f'case "$*" in *-shared*) {HOLD.format(here)};; esac; exec g++ "$@"'
    monkeypatch.setenv("CXX", str(helpers.script(here.parent / "bin/g++-held", body)))
    monkeypatch.setenv("CCACHE_DISABLE", "1")
    return ["npu.wheel", "--project", npu_samples.Sample(here / "device").root]


def checkout(here, monkeypatch):
    histories.upstream()
    hook = helpers.script(here.parent / "hook", f'{HOLD.format(here)}; exec "$@"')
    (here.parent / "gitconfig").write_text(f"[uploadpack]\npackObjectsHook = {hook}")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(here.parent / "gitconfig"))
    return ["llvm.checkout", "--remote", (here / "upstream").as_uri(), "--dest", "dist"]


def jobs(here, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(sample_jobs.__file__).parent))
    with pytest.raises(jobtree.JobsFailed):
        jobtree.run(
            jobtree.Command(
                f"test -e ready || exit 1; {HOLD.format(here)}; mkdir -p dist; echo > dist/done"
            ),
            "store",
        )
    Path("ready").touch()
    return ["jobs.run", "--store", "store"]


@pytest.fixture(params=[wheel, search, llvm, npu, checkout, jobs], ids=lambda each: each.__name__)
def task(request, tmp_path, monkeypatch):
    (here := tmp_path / "my größe 東京").mkdir()
    monkeypatch.chdir(here)
    monkeypatch.setenv("HOTFORGE_CACHE_DIR", str(here / "the cache"))
    Path("the cache").mkdir()
    return [*HOTFORGE, *map(str, request.param(here, monkeypatch))]


def start(command):
    def default_interrupt():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, preexec_fn=default_interrupt, process_group=0, **options)


def outcome(process):
    said = process.communicate()[1]
    assert "Traceback" not in said
    assert process.returncode in (0, -9) or "\nFix: " in said, said
    return process.returncode, said


def test_ctrl_c_then_a_kill_then_two_at_once(task):
    Path("hold").touch()
    for stop, status in (
        (lambda pid: os.killpg(pid, signal.SIGINT), 130),
        (lambda pid: os.kill(pid, 9), -9),
    ):
        run = start(task)
        helpers.pid_in("pid")
        stop(run.pid)
        assert outcome(run)[0] == status
        helpers.eventually(lambda: not helpers.processes_in(Path.cwd()))
        Path("pid").unlink()
    Path("hold").unlink()
    results = [*map(outcome, [start(task), start(task)])]
    # A job store refuses a second leader; all else waits its turn.
    assert all(
        status == 0 or ("jobs.run" in task and "is held by" in said) for status, said in results
    ), results
    assert any(status == 0 for status, _ in results)
    assert os.listdir("dist")
    assert not [*Path("dist").rglob("*.partial")]


def with_mounts(task, script):
    """In a mount namespace of its own, where "$@" is the task."""
    if subprocess.run(
        ["unshare", "--map-root-user", "--mount", "true"], capture_output=True
    ).returncode:
        helpers.lacking("mount namespaces")
    return outcome(
        start(["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", *task])
    )


def test_a_read_only_cache_and_a_full_disk(task):
    status, said = with_mounts(task, 'mount -t tmpfs -o ro none "the cache" && exec "$@"')
    if "jobs.run" in task:  # It needs no cache. test_survival.py fills its store's disk.
        assert status == 0
        return
    assert (status, "HOTFORGE_CACHE_DIR" in said) == (3, True)
    for folder in ["'the cache'"] * ("pgo.llvm" not in task) + ["dist"] * (
        "llvm.checkout" not in task
    ):
        script = f"""
        mkdir -p {folder} && mount -t tmpfs -o size=8k none {folder} && head -c 5000 /dev/zero > {folder}/x
        "$@" && exit 9
        mount --options-mode ignore -o remount,size=500m {folder} && "$@"
        """
        status, said = with_mounts(task, script)
        assert (status, "make room" in said) == (0, True), said
        for blamed in re.findall("error: (/.*): No space left", said):
            assert folder.strip("'") in blamed


def test_tracing_with_a_read_only_cache_and_a_full_disk(monkeypatch):
    monkeypatch.setenv("HOTFORGE_CACHE_DIR", str(Path("cache").resolve()))
    Path("app.py").write_text("for _ in range(50000): (lambda: 0)()")
    task = [*HOTFORGE, "scorep.run", "--builtin", "--out", "disk/trace", "--", "app.py"]
    status, said = with_mounts(task, 'mkdir cache && mount -t tmpfs -o ro none cache && "$@"')
    assert (status, "HOTFORGE_CACHE_DIR" in said) == (3, True)
    script = """
    mkdir disk && mount -t tmpfs -o size=64k none disk && "$@" && exit 9
    mount --options-mode ignore -o remount,size=500m disk && "$@" && test -e disk/trace/traces.otf2
    """
    status, said = with_mounts(task, script)
    assert (status, "make room" in said) == (0, True), said
