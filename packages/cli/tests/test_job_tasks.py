import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

import helpers
import sample_jobs as jobs
from hotforge import jobtree
from hotforge.jobtree import Function


@pytest.fixture
def failed():
    root = Function(jobs.fan, Function(jobs.count_leaves, 1), Function(jobs.needs_file, "input"))
    with pytest.raises(jobtree.JobsFailed):
        jobtree.run(root, "store")


@pytest.mark.usefixtures("failed")
def test_status_stats_and_run(hotforge):
    def report(task, status=0):
        return json.loads(hotforge(task, "--store", "store", "--json", status=status).stdout)

    text = hotforge("jobs.status", "--store", "store").stdout
    assert text.splitlines()[:4] == [
        "failed: 5 done, 1 waiting, 1 failed",
        "fan (job 1): done",
        "  count_leaves (job 2): done",
        "    count_leaves (job 5): done",
    ]
    assert all(words in text for words in ("then value", "Traceback", "| looking for input"))
    assert report("jobs.run", status=1)["failures"][0]["attempts"] == 2
    assert {row["name"]: row["failures"] for row in report("jobs.stats")["classes"]}[
        "needs_file"
    ] == 2
    assert "needs_file" in hotforge("jobs.stats", "--store", "store").stdout
    Path("input").write_text("here")
    assert report("jobs.run")["result"] == [2, "here"]
    assert (report("jobs.status")["state"], report("jobs.kill")["leader"]) == ("finished", None)


@pytest.mark.parametrize("task", ["run", "status", "kill", "stats"])
def test_a_missing_store_is_named_and_not_made(hotforge, task):
    assert "no job store" in hotforge(f"jobs.{task}", "--store", "typo", status=2).stderr
    assert not Path("typo").exists()


def test_a_terminal_gets_a_live_line_and_kill_gives_130(hotforge, monkeypatch):
    with jobs.lead("store", "Function(hang)", stderr=subprocess.DEVNULL):
        helpers.pid_in("pid")
        hotforge("jobs.kill", "--store", "store")
    monkeypatch.setenv("TERM", "xterm")
    terminal, theirs = pty.openpty()
    command = [sys.executable, "-m", "hotforge.cli", "jobs.run", "--store", "store"]
    with subprocess.Popen(command, stderr=theirs) as leader:
        os.close(theirs)
        shown = b""
        while b"jobs: 0 done, 1 running" not in shown:
            shown += os.read(terminal, 1000)
        hotforge("jobs.kill", "--store", "store")
    os.close(terminal)
    assert (leader.returncode, b"\r\x1b[K" in shown) == (130, True)


@pytest.mark.usefixtures("failed")
def test_status_can_fail_until_the_tree_is_complete(hotforge):
    arguments = "jobs.status", "--store", "store", "--fail-if-not-complete", "--json"
    assert json.loads(hotforge(*arguments, status=1).stdout)["state"] == "failed"
    Path("input").touch()
    hotforge("jobs.run", "--store", "store")
    hotforge(*arguments)


def test_the_commands_of_jobtree_drive_a_restart_loop():
    def call(name, *arguments, status=0):
        command = [Path(sys.executable).with_name(name), *arguments]
        finished = subprocess.run(command, capture_output=True, text=True)
        assert finished.returncode == status, finished.stderr
        return finished.stdout + finished.stderr

    assert "no job store" in call("jobTreeRun", "--jobTree", "my tree", status=2)
    first = "--command", "echo >> tries; cat input", "--retryCount=1"
    assert "No such file" in call("jobTreeRun", "--jobTree", "my tree", *first)
    assert "not complete" in call("jobTreeStatus", "my tree", "--failIfNotComplete", status=1)
    call("jobTreeRun", "my tree", "--logLevel=DEBUG")
    assert Path("tries").read_text() == "\n" * 4
    Path("input").touch()
    call("jobTreeRun", "--jobTree", "my tree")
    call("jobTreeStatus", "--jobTree", "my tree", "--failIfNotComplete", "--verbose")
    call("jobTreeStats", "--jobTree", "my tree", "--outputFile", "stats")
    assert Path("stats").read_text().splitlines()[1].split()[:3] == ["Command", "1", "4"]
