"""On a Slurm of several nodes, one node dies and the leader is killed and started again."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import helpers
import sample_jobs as jobs
from hotforge.jobtree import reports

pytestmark = pytest.mark.skipif(
    not os.environ.get("SLURM_TEST_NODES") and not os.environ.get("CI"),
    reason="needs `SLURM_TEST_NODES=5 ci/with-slurm`, which needs root",
)

# The first time that it runs on a node, it names that node and waits for it to die.
STALL = (
    "if test $SLURMD_NODENAME && mkdir stalled; then echo $SLURMD_NODENAME > node; sleep 600; fi"
)


def kill_the_stalled_node():
    path = Path("node")
    node = helpers.eventually(lambda: path.exists() and path.read_text().strip(), seconds=200)
    os.kill(int(Path(os.environ["SLURM_TEST_STATE"], f"{node}.power").read_text()), signal.SIGKILL)
    return node


def test_a_tree_finishes():
    stalling = f"Command({STALL + '; echo $SLURMD_NODENAME'!r})"
    root = f"Function(fan, {stalling}, Function(hang), Function(count_leaves, 1))"
    with jobs.lead("store", root, "Slurm()") as leader:
        helpers.pid_in("pid")
        dead = kill_the_stalled_node()
        leader.kill()
    Path("go").touch()
    with jobs.lead("store", root, "Slurm()", stdout=subprocess.PIPE) as leader:
        node, *others = eval(leader.communicate()[0])
    assert (node.strip() != dead, others) == (True, ["released", 2])
    assert Path("pid.starts").read_text() == "\n"
    assert sum(row["failures"] for row in reports.stats("store")) == 1


def search():
    return [
        *(sys.executable, "-m", "hotforge.cli", "pgo.build", "--engine", "slurm", "--json"),
        *("--source", helpers.program("make"), "--eval", "counter", "--metric", "stdout"),
        *("--train", f"{STALL}; counter left 999", "--cflags=-DCOST=0.5"),
        *("--tune", "--budget", "0.01"),
    ]


def test_a_search_finishes_although_a_node_dies():
    with subprocess.Popen(
        search(), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as leader:
        kill_the_stalled_node()
        result, said = leader.communicate()
    assert leader.returncode == 0, said
    assert "is submitted again" in said
    assert json.loads(result)["speedup"] == 2


def test_a_search_ends_the_jobs_of_a_killed_leader_and_finishes():
    command = search()
    with subprocess.Popen(command) as leader:
        helpers.eventually(Path("node").exists, seconds=200)
        leader.kill()
    finished = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert finished.returncode == 0, finished.stderr
    assert json.loads(finished.stdout)["speedup"] == 2
    helpers.eventually(lambda: not helpers.processes_in(Path.cwd()))
