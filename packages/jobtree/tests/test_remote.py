import math
import multiprocessing
import os
import random
import shutil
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
from hotforge.core import HotforgeError, filesystems, record_locks
from hotforge.jobtree import Function, JobsFailed, Pool, Slurm, jobqueue, killing, reports
from hotforge.jobtree.batches import Batch
from hotforge.jobtree.drivers import slurm, slurm_options, slurm_reasons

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


def test_where_locks_stop_at_a_node_a_batch_lives_while_its_heart_beats(monkeypatch):
    monkeypatch.setattr(record_locks, "take", lambda *_, **__: True)
    monkeypatch.setattr(filesystems, "holding", lambda _: filesystems.FileSystem("beegfs", set()))
    Path("batch").mkdir()
    job, leader = Batch("batch"), Batch("batch")
    assert (job.claim(), Batch("batch").claim(), leader.is_held()) == (True, False, True)
    os.utime("batch/alive", (0, 0))
    assert not leader.is_held()
    job.heartbeat()
    assert leader.is_held()
    job.leave()
    assert not leader.is_held()


def in_slurms_queue():
    return subprocess.check_output(["squeue", "-h", "-o", "%j"], text=True).split()


def hanging_on_slurm():
    leader = jobs.lead("store", "Function(hang)", "Slurm()", stderr=subprocess.DEVNULL)
    pid = helpers.pid_in("pid")
    (token,) = os.listdir("store/batches")
    return leader, pid, token


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
@on_slurm
def test_limits_on_slurm():
    hog = Function(jobs.hog, 300).needing(memory=200 * MIB, retries=1)
    slow, endless = (Function(jobs.hang).needing(time=seconds) for seconds in (1, 10**6))
    with pytest.raises(JobsFailed) as caught:
        jobtree.run(Function(jobs.fan, hog, slow, endless), "store", engine=Slurm())
    assert [failure.reason for failure in caught.value.failures] == ["time", "unmeetable"]
    assert "Slurm allows 7200 s" in caught.value.failures[1].message
    assert {row["name"]: row["failures"] for row in reports.stats("store")}["hog"] == 1


@pytest.mark.slow
@on_slurm
def test_sbatchs_refusal_is_passed_on():
    with pytest.raises(JobsFailed, match=r"sbatch failed.*nonsense"):
        jobtree.run(Function(jobs.value, 1), "store", engine=Slurm(options=["--nonsense"]))


@pytest.mark.slow
@on_slurm
def test_the_users_variables_hide_no_job(monkeypatch):
    with monkeypatch.context() as patch:
        for name in ("SQUEUE_NAMES", "SQUEUE_PARTITION", "SCANCEL_PARTITION", "SINFO_PARTITION"):
            patch.setenv(name, "other")
        patch.setenv("SBATCH_WAIT", "1")
        patch.setenv("SBATCH_ARRAY_INX", "1-3")
        engine = "Slurm(options=['--hold'])"
        with jobs.lead("store", "Function(hang)", engine, stderr=subprocess.PIPE) as leader:
            assert "until somebody acts: JobHeld" in leader.stderr.readline()
            (token,) = os.listdir("store/batches")
            killing.kill("store")
    assert token not in in_slurms_queue()


@pytest.mark.slow
@on_slurm
@pytest.mark.parametrize(
    ("settings", "variable"),
    [({"partition": "long"}, "main"), ({"options": ["-p", "long"]}, "main"), ({}, "long")],
)
def test_limits_are_those_of_the_partition_that_sbatch_uses(monkeypatch, settings, variable):
    monkeypatch.setenv("SBATCH_PARTITION", variable)
    job = Function(lambda job: os.environ["SLURM_JOB_PARTITION"]).needing(time=10**6)
    assert jobtree.run(job, "store", engine=Slurm(**settings)) == "long"


@pytest.mark.slow
@on_slurm
@pytest.mark.parametrize("options", [["--mem-per-cpu=10M"], ["--mem-per-cpu", "10M"], []])
def test_a_jobs_memory_replaces_the_users_memory_per_cpu(monkeypatch, options):
    if not options:
        monkeypatch.setenv("SBATCH_MEM_PER_CPU", "10M")
    job = Function(lambda job: os.environ["SLURM_MEM_PER_CPU"]).needing(cpus=2, memory=400 * MIB)
    assert jobtree.run(job, "store", engine=Slurm(options=options)) == "232"


@pytest.mark.slow
@on_slurm
def test_a_job_that_slurm_would_never_start_fails():
    submit = ["sbatch", "--parsable", "--output=/dev/null", "--wrap=false"]
    doomed = subprocess.check_output(submit, text=True).strip()
    engine = Slurm(options=[f"--dependency=afterok:{doomed}"])
    with pytest.raises(JobsFailed, match="never start it: DependencyNeverSatisfied"):
        jobtree.run(Function(jobs.value, 1), "store", engine=engine)


@pytest.mark.slow
@on_slurm
def test_slurm_needs_no_configuration_that_hotforge_can_find(monkeypatch):
    for name in ("sbatch", "squeue", "scancel", "sinfo"):
        line = f'SLURM_CONF={os.environ["SLURM_CONF"]} exec {shutil.which(name)} "$@"'
        folder = helpers.script(f"bin/{name}", line).parent
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    monkeypatch.delenv("SLURM_CONF")
    assert jobtree.run(Function(jobs.value, 1), "store", engine=Slurm()) == 1


@pytest.mark.parametrize(
    ("reason", "never_starts", "needs_a_person"),
    [
        ("QOSMaxMemoryPerJob", True, False),
        ("AssocMaxCpuPerNode", True, False),
        ("QOSMaxWallDurationPerJobLimit", True, False),
        ("QOSMinGRES", True, False),
        ("AccountNotAllowed", True, False),
        ("Job's QOS not permitted to use this partition (gpu allows a not b)", True, False),
        ("AssocGrpCPUMinutesLimit", False, True),
        ("ReqNodeNotAvail, UnavailableNodes:n1", False, True),
        ("AssocGrpCPURunMinutesLimit", False, False),
        ("QOSMaxNodePerUserLimit", False, False),
        ("QOSMaxSubmitJobPerUserLimit", False, False),
        ("Resources", False, False),
    ],
)
def test_reasons_for_waiting(reason, never_starts, needs_a_person):
    assert slurm_reasons.never_starts(reason) == never_starts
    assert slurm_reasons.needs_a_person(reason) == needs_a_person


def test_the_last_spelling_of_an_option_counts_and_the_rest_is_kept():
    rng = random.Random(3)
    spellings = [["-p", "{}"], ["-p{}"], ["--partition", "{}"], ["--partition={}"]]
    for _ in range(200):
        words, others, last = [], [], None
        for number in range(rng.randrange(6)):
            if rng.random() < 0.5:
                last = f"name{number}"
                words += [word.format(last) for word in rng.choice(spellings)]
            else:
                others.append(rng.choice(["--prefer=x", "--parsable", "-A", "account"]))
                words.append(others[-1])
        assert slurm_options.split(words, "partition") == (last, others)


@pytest.fixture
def dask_jobqueue_on_slurm(monkeypatch):
    """The code for Grid Engine, LSF and PBS, on the one batch system that runs here."""
    pytest.importorskip("dask_jobqueue")
    monkeypatch.setitem(jobqueue.SYSTEMS, "slurm", jobqueue._System("SLURMCluster", "sbatch"))
    settings = {"jobqueue.slurm.interface": "lo", "jobqueue.slurm.memory": "900MiB"}
    with pytest.importorskip("dask").config.set(settings):
        yield


@pytest.mark.slow
@on_slurm
@pytest.mark.usefixtures("dask_jobqueue_on_slurm")
def test_dask_jobqueue_grows_with_the_work_and_leaves_no_job():
    def meet(job, name, other):
        Path(name).touch()
        helpers.eventually(Path(other).exists)
        return os.environ["SLURM_JOB_ID"]

    with jobqueue.pool("slurm", max_jobs=2) as engine:
        both = Function(jobs.fan, Function(meet, "a", "b"), Function(meet, "b", "a"))
        assert len(set(jobtree.run(both, "store", engine=engine))) == 2
        with pytest.raises(JobsFailed, match="each worker has 1 CPUs and 900 MiB"):
            jobtree.run(Function(jobs.value, 1).needing(cpus=2), "large", engine=engine)
    helpers.eventually(lambda: "dask-worker" not in in_slurms_queue())


@pytest.mark.slow
@on_slurm
@pytest.mark.usefixtures("dask_jobqueue_on_slurm")
def test_a_queues_refusal_of_a_worker_is_passed_on():
    refusal = pytest.raises(HotforgeError, match=r"(?s)refused a worker.*invalid partition")
    with refusal, jobqueue.pool("slurm", queue="nowhere"):
        pass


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


@pytest.mark.slow
def test_a_job_whose_dask_worker_is_killed_runs_again():
    def kill_the_worker(job):
        if job.attempt == 1:
            batch = Path(f"/proc/{os.getppid()}/stat").read_text()
            os.kill(int(batch.rpartition(")")[2].split()[1]), signal.SIGKILL)
            jobs.hang(job)
        return job.attempt

    with clusters.dask() as client:
        assert jobtree.run(Function(kill_the_worker), "store", engine=Pool(client)) == 2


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
