import math
import multiprocessing
import os
import random
import signal
import subprocess
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import pytest

import clusters
import helpers
import sample_jobs as jobs
from clusters import on_slurm
from hotforge import jobtree
from hotforge.jobtree import Function, JobsFailed, Pool, Slurm, killing, reports
from hotforge.jobtree.batches import Batch
from hotforge.jobtree.drivers import slurm

MIB = 1 << 20


@pytest.fixture(scope="module")
def dask():
    with clusters.dask() as client:
        yield client


@pytest.fixture(params=["threads", "processes", "dask", pytest.param("slurm", marks=on_slurm)])
def engine(request):
    if request.param in ("dask", "slurm"):
        yield Slurm() if request.param == "slurm" else Pool(request.getfixturevalue("dask"))
        return
    spawn = multiprocessing.get_context("spawn")
    with (
        ThreadPoolExecutor(2)
        if request.param == "threads"
        else ProcessPoolExecutor(2, spawn) as pool
    ):
        yield Pool(pool)


def test_a_tree_with_a_failure_and_its_resumption(engine):
    store = 'it\'s a "store" 100%j'
    root = Function(jobs.fan, Function(jobs.count_leaves, 1), Function(jobs.needs_file, "input"))
    with pytest.raises(JobsFailed) as caught:
        jobtree.run(root, store, engine=engine)
    assert caught.value.failures[0].log.read_text() == "looking for input\n"
    assert reports.status(store)["messages"][0]["text"] == "attempt 1"
    Path("input").write_text("here")
    assert jobtree.run(root, store, engine=engine) == [2, "here"]
    assert not os.listdir(f"{store}/batches")


def test_a_request_too_large_for_the_cluster_fails_at_once(engine):
    with pytest.raises(JobsFailed, match=r"asks for 64 CPUs, and .* has [24] CPUs"):
        jobtree.run(Function(jobs.value, 1).needing(cpus=64), "store", engine=engine)


def test_no_result_file_means_failure(engine):
    def kill_the_batch(job):
        os.kill(os.getppid(), signal.SIGKILL)
        jobs.hang(job)

    with pytest.raises(JobsFailed, match="no result") as caught:
        jobtree.run(Function(kill_the_batch), "store", engine=engine)
    assert caught.value.failures[0].reason == "lost"


def test_short_jobs_share_a_batch(engine):
    child = Function(lambda job: os.getppid()).needing(time=20)
    if isinstance(engine, Slurm):
        engine = Slurm(max_jobs=2)
    batches = jobtree.run(Function(jobs.fan, *[child] * 60), "store", engine=engine)
    assert len(batches) == 60
    assert len(set(batches)) < 20


def test_a_batch_that_was_given_up_runs_nothing():
    Path("batch").mkdir()
    assert Batch("batch").revoke()
    assert not Batch("batch").claim()


def in_slurms_queue():
    return subprocess.check_output(["squeue", "-h", "-o", "%j"], text=True).split()


def hanging_on_slurm():
    leader = jobs.lead("store", "Function(hang)", "Slurm()", stderr=subprocess.DEVNULL)
    pid = helpers.pid_in("pid")
    (token,) = os.listdir("store/batches")
    return leader, pid, token


@pytest.mark.one_python
@on_slurm
def test_a_new_leader_adopts_a_live_slurm_job():
    leader, pid, _ = hanging_on_slurm()
    leader.kill()
    leader.wait()
    with jobs.lead("store", "Function(hang)", "Slurm()", stdout=subprocess.PIPE) as second:
        helpers.eventually(lambda: reports.status("store")["counts"]["running"])
        assert helpers.alive(pid)
        Path("go").touch()
        assert second.communicate()[0] == "released\n"
    assert Path("pid.starts").read_text() == "\n"


@pytest.mark.one_python
@on_slurm
@pytest.mark.parametrize("how", ["Ctrl-C", "jobs.kill", "jobs.kill of a dead leader", "local run"])
def test_stopping_ends_slurm_jobs(how):
    leader, pid, token = hanging_on_slurm()
    if how != "jobs.kill":
        leader.send_signal(signal.SIGINT if how == "Ctrl-C" else signal.SIGKILL)
        leader.wait()
    if how == "local run":
        assert jobtree.run(Function(jobs.value, 7), "store") == 7
    elif how != "Ctrl-C":
        killing.kill("store")
    leader.wait()
    assert (token in in_slurms_queue(), helpers.alive(pid)) == (False, False)


@pytest.mark.one_python
@on_slurm
def test_limits_on_slurm():
    hog = Function(jobs.hog, 300).needing(memory=200 * MIB, retries=1)
    slow, endless = (Function(jobs.hang).needing(time=seconds) for seconds in (1, 10**6))
    with pytest.raises(JobsFailed) as caught:
        jobtree.run(Function(jobs.fan, hog, slow, endless), "store", engine=Slurm())
    assert [failure.reason for failure in caught.value.failures] == ["time", "unmeetable"]
    assert "Slurm allows 7200 s" in caught.value.failures[1].message
    assert {row["name"]: row["failures"] for row in reports.stats("store")}["hog"] == 1


@pytest.mark.one_python
@on_slurm
def test_sbatchs_refusal_is_passed_on():
    with pytest.raises(JobsFailed, match=r"sbatch failed.*nonsense"):
        jobtree.run(Function(jobs.value, 1), "store", engine=Slurm(options=["--nonsense"]))


def test_a_new_leader_adopts_a_job_that_dask_still_runs(dask):
    engine = f"Pool(__import__('distributed').Client({dask.scheduler.address!r}))"
    with jobs.lead("store", "Function(hang)", engine) as leader:
        helpers.pid_in("pid")
        leader.kill()
    with jobs.lead("store", "Function(hang)", engine, stdout=subprocess.PIPE) as second:
        helpers.eventually(lambda: reports.status("store")["counts"]["running"])
        Path("go").touch()
        assert second.communicate()[0] == "released\n"
    assert Path("pid.starts").read_text() == "\n"


def test_jobs_kill_ends_an_executors_jobs():
    engine = "Pool(__import__('concurrent.futures').futures.ThreadPoolExecutor(1))"
    with jobs.lead("store", "Function(hang)", engine, stderr=subprocess.DEVNULL):
        pid = helpers.pid_in("pid")
        killing.kill("store")
        assert not helpers.alive(pid)


def test_slurms_tables_parse_whatever_the_reason_says():
    rng = random.Random(2)
    words = ["Nodes", "required", "|", "(", "DOWN,", "é", "12"]
    for _ in range(200):
        rows = {f"job{n}": (str(n), "PENDING", " ".join(rng.choices(words, k=4))) for n in range(3)}
        text = "".join(f"{n}|{state}|{name}|{why}\n" for name, (n, state, why) in rows.items())
        assert slurm.parse_queue(f"CLUSTER: x\n{text}") == rows
    nodes = slurm.parse_nodes("64+|256000|2-00:00:00\n4|1|infinite\n8|16|30:00\n")
    assert nodes == [((64, 256000 * MIB), 172800), ((4, math.inf), math.inf), ((8, 16 * MIB), 1800)]
