import os
import random
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

import helpers
import nodes
import sample_jobs as jobs
from hotforge import jobtree
from hotforge.core import UsageError
from hotforge.jobtree import Function, killing, reports

FULL = bool(os.environ.get("HOTFORGE_TEST_FULL"))


def committed():
    try:
        with closing(sqlite3.connect("file:store/jobs.sqlite?mode=ro", uri=True)) as db:
            return {job for (job,) in db.execute("SELECT id FROM jobs WHERE state = 'done'")}
    except sqlite3.OperationalError:
        return set()


def processes_here():
    def is_here(pid):
        try:
            return Path(f"/proc/{pid}/cwd").readlink() == Path.cwd()
        except OSError:
            return False

    return [
        pid
        for pid in os.listdir("/proc")
        if pid.isdigit() and int(pid) != os.getpid() and is_here(pid)
    ]


@pytest.mark.parametrize("reuse", [False, True])
def test_a_leader_killed_at_random_moments_loses_and_repeats_nothing(reuse):
    kills, depth, rng = (200, 11, random.Random(1)) if FULL else (15, 7, random.Random(1))
    Path("audit").mkdir()
    starts, engine = Path("starts"), f"Local(reuse_workers={reuse})"
    starts.touch()
    history = []
    for number in range(kills + 1):
        history.append((committed(), len(starts.read_text().split())))
        before = starts.stat().st_size
        job = f"Function(audited, '1', {depth})"
        with jobs.lead("store", job, engine, stdout=subprocess.PIPE) as leader:
            if number == kills:
                assert int(leader.communicate()[0]) == sum(range(2**depth, 2 ** (depth + 1)))
                break
            if number % 4:  # The others are killed as they start up.
                helpers.eventually(lambda: starts.stat().st_size > before)  # noqa: B023
            time.sleep(rng.uniform(0, 0.06 if number % 4 else 0.2))
            leader.kill()
        assert leader.returncode == -9
    started = [*map(int, starts.read_text().split())]
    assert not any(done.intersection(started[count:]) for done, count in history)
    assert len(set(started)) == 2 ** (depth + 1) - 1
    assert not Path("overlaps").exists()
    helpers.eventually(lambda: not processes_here())


@pytest.mark.parametrize("how", ["Ctrl-C", "SIGKILL", "jobs.kill"])
def test_stopping_ends_every_job_and_the_next_run_goes_on(how):
    with jobs.lead("store", "Function(fan, Function(hang))", stderr=subprocess.DEVNULL) as leader:
        pid = helpers.pid_in("pid")
        helpers.eventually(lambda: reports.status("store")["counts"]["running"])
        with pytest.raises(UsageError, match=f"held by process {leader.pid} on"):
            jobtree.resume("store")
        if how == "jobs.kill":
            assert killing.kill("store")["leader"]["pid"] == leader.pid
            assert not helpers.alive(pid)
        else:
            leader.send_signal(signal.SIGINT if how == "Ctrl-C" else signal.SIGKILL)
    assert reports.status("store")["state"] == "stopped"
    helpers.eventually(lambda: not helpers.alive(pid))
    Path("go").touch()
    assert jobtree.resume("store") == ["released"]


ON_A_SMALL_DISK = """
mount -t tmpfs -o size=$1 tmpfs disk
lead() { "$2" "$3" "jobtree.run(Function(bulky, 30), 'disk/store')"; }
lead "$@" 2>errors && exit 1
mount --options-mode ignore -o remount,size=100m disk
lead "$@"
"""


@pytest.mark.requires("capabilities.sys_admin")
@pytest.mark.parametrize("size", ["4k", "40k", "1m", "2m"])
def test_a_full_disk_stops_the_run_cleanly_and_it_resumes(size):
    Path("disk").mkdir()
    script = ["sh", "-ec", ON_A_SMALL_DISK, "sh", size, sys.executable, jobs.__file__]
    assert subprocess.check_output(["unshare", "--mount", *script], text=True) == "end\n"
    assert "make room on its disk" in Path("errors").read_text().splitlines()[-1]


def test_a_finished_tree_starts_no_worker(monkeypatch):
    job = Function(jobs.count_leaves, 2)
    jobtree.run(job, "store")
    monkeypatch.delattr(subprocess, "Popen")
    assert jobtree.run(job, "store") == jobtree.resume("store") == 4


DIES_WHILE_WRITING = """
import os, sqlite3
db = sqlite3.connect("store/jobs.sqlite", isolation_level=None)
db.executescript("PRAGMA journal_mode = TRUNCATE; PRAGMA cache_size = 1; BEGIN; DELETE FROM jobs")
"""


def test_a_store_with_a_hot_journal_is_read_as_last_committed_and_left_alone():
    jobtree.run(Function(jobs.count_leaves, 2), "store")
    before = reports.status("store"), reports.stats("store")
    spill = (
        "db.execute('INSERT INTO messages VALUES (1, zeroblob(9000000))'); os.kill(os.getpid(), 9)"
    )
    assert subprocess.call([sys.executable, "-c", DIES_WHILE_WRITING + spill]) == -9
    files = helpers.contents("store")
    assert files[Path("store/jobs.sqlite-journal")]
    assert (reports.status("store"), reports.stats("store")) == before
    assert helpers.contents("store") == files


def on_a_node(code, **options):
    names = "from sample_jobs import *; from hotforge.jobtree import Pool, killing, reports\n"
    env = os.environ | {"PYTHONPATH": os.path.dirname(jobs.__file__)}
    command = [sys.executable, "-c", nodes.OWN_NODE + names + code]
    return subprocess.Popen(command, env=env, text=True, **options)


LEAD = "print(jobtree.run(Function(hang), 'store'))"


@pytest.mark.slow
def test_where_locks_stop_at_a_node_there_is_still_one_leader():
    with on_a_node(LEAD) as first:
        helpers.pid_in("pid")
        second = on_a_node(LEAD, stderr=subprocess.PIPE)
        assert f"held by process {first.pid} on node" in second.communicate()[1]
        status = on_a_node("print(reports.status('store')['state'])", stdout=subprocess.PIPE)
        assert status.communicate()[0] == "running\n"
        first.kill()
    Path("go").touch()
    assert on_a_node(LEAD, stdout=subprocess.PIPE).communicate()[0] == "released\n"


@pytest.mark.slow
def test_a_stopped_leader_whose_lease_was_taken_gives_up():
    with on_a_node(LEAD, stderr=subprocess.PIPE) as first:
        helpers.pid_in("pid")
        first.send_signal(signal.SIGSTOP)
        assert on_a_node("jobtree.run(Function(value, 1), 'store')").wait() == 0
        first.send_signal(signal.SIGCONT)
        assert "another leader has taken over" in first.communicate()[1]
