import os
import signal
import stat
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import helpers
import sample_jobs as jobs
from hotforge import jobtree
from hotforge.core import UsageError
from hotforge.jobtree import Command, Function, Job, JobsFailed, Local, reports

MIB = 1 << 20


@pytest.fixture(params=[False, True], ids=["forked", "reused"])
def engine(request):
    return Local(reuse_workers=request.param)


class TwoPartError(Exception):
    """It can be pickled, and not unpickled."""

    def __init__(self, one, other):
        super().__init__(f"{one} and {other}")


def failure_of(job, **options):
    with pytest.raises(JobsFailed) as caught:
        jobtree.run(job, "store", **options)
    (failure,) = caught.value.failures
    return failure


class Square(Job):
    def __init__(self, number):
        self.number = number

    def run(self, context):
        return self.number**2


def test_functions_classes_and_commands_give_their_results_to_the_follow_on(engine):
    children = (
        Function(jobs.count_leaves, 4),
        Square(3),
        Command(["echo", "$a b"]),
        Command("echo $((1+1))"),
    )
    result = jobtree.run(Function(jobs.fan, *children), 'it\'s a "store" 100% 東京?', engine=engine)
    assert result == [16, 9, "$a b\n", "2\n"]


def test_a_follow_on_waits_for_all_descendants():
    def deep(job, depth):
        if depth:
            job.add_child(Function(deep, depth - 1))
            job.set_follow_on(Function(lambda job: jobs.note("order", depth)))

    jobtree.run(Function(deep, 5), "store")
    assert Path("order").read_text().split() == list("12345")


def test_a_long_chain_needs_no_recursion():
    length = 100_000 if os.environ.get("HOTFORGE_TEST_FULL") else 5 * sys.getrecursionlimit()
    engine = Local(reuse_workers=True)
    assert jobtree.run(Function(jobs.chain, length), "store", engine=engine) == "end"


@pytest.mark.requires("cpus>=2")
def test_children_run_in_parallel():
    def release(job):
        helpers.pid_in("pid")
        Path("go").touch()

    job = Function(jobs.fan, Function(jobs.hang), Function(release))
    assert jobtree.run(job, "store") == ["released", None]


@pytest.mark.parametrize(
    ("needs", "engine"),
    [
        ({"cpus": 0.6}, Local(cpus=1)),
        ({"cpus": 0.1, "memory": 300 * MIB}, Local(memory=500 * MIB)),
        ({"cpus": 0.1}, Local(workers=1)),
    ],
)
def test_jobs_that_do_not_fit_together_take_turns(needs, engine):
    children = [Function(jobs.alone, "lock").needing(**needs)] * 4
    assert jobtree.run(Function(jobs.fan, *children), "store", engine=engine) == [None] * 4


def test_what_a_job_changes_stays_with_it_unless_workers_are_reused(engine):
    def first(job):
        os.chdir("/")
        os.environ["LEFT_BEHIND"] = "yes"
        return job.set_follow_on(Function(lambda job: (Path.cwd(), os.getenv("LEFT_BEHIND"))))

    result = jobtree.run(Function(first), "store", engine=engine)
    assert result == (Path.cwd(), "yes" if engine.reuse_workers else None)


def test_temporary_folders(engine):
    def parent(job):
        (job.local_dir / "scratch").write_text("x")
        (job.shared_dir / "input").write_text("shared")
        job.add_child(Function(child))
        return job.set_follow_on(Function(last, job.local_dir))

    def child(job):
        assert not [*job.local_dir.iterdir()]
        (job.parent_dir / "output").write_text((job.parent_dir / "input").read_text())

    def last(job, local):
        assert not local.exists()
        return Path("go").read_text() + (job.shared_dir / "output").read_text()

    failure_of(Function(parent), engine=engine)
    assert Path("store/shared/1/output").read_text() == "shared"
    Path("go").write_text("still ")
    assert jobtree.resume("store") == "still shared"
    assert not [*Path("store/shared").iterdir()]


def test_a_failure_blocks_only_what_depends_on_it_and_keeps_its_evidence(engine, caplog):
    caplog.set_level("INFO")
    good = Function(jobs.fan, Function(jobs.once, "ran", "fine"))
    root = Function(jobs.fan, Function(jobs.needs_file, "input"), good)
    failure = failure_of(root, engine=engine, retries=1)
    assert (failure.name, failure.reason, failure.attempts) == ("needs_file", "error", 2)
    assert "in needs_file" in failure.traceback
    assert failure.log.read_text() == "looking for input\n"
    assert "attempt 2" in caplog.text
    assert [m["text"] for m in reports.status("store")["messages"]] == ["attempt 1", "attempt 2"]
    assert reports.status("store")["counts"] == dict(
        zip(reports.STATES, (4, 0, 0, 1, 1), strict=True)
    )
    Path("input").write_text("here")
    assert jobtree.run(root, "store") == jobtree.run(root, "store") == ["here", ["fine"]]
    assert len(Path("ran").read_text().split()) == 1
    (row,) = (each for each in reports.stats("store") if each["name"] == "needs_file")
    assert (row["jobs"], row["attempts"], row["failures"]) == (1, 3, 2)


def test_the_children_of_a_job_that_fails_never_run():
    def half(job):
        job.add_child(Function(jobs.once, "ran"))
        raise ValueError("bad \udcff name")

    assert "bad" in failure_of(Function(half)).message
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (lambda job: os._exit(0), "exited with status 0"),
        (lambda job: sys.exit(3), "SystemExit: 3"),
        (lambda job: os.kill(os.getpid(), signal.SIGSEGV), "signal 11"),
        (lambda job: os.kill(os.getppid(), signal.SIGKILL) or jobs.hang(job), "its worker ended"),
        (lambda job: threading.Lock(), "cannot be saved"),
        (lambda job: TwoPartError("a", "b"), "cannot be read back"),
        (
            lambda job: job.add_child(Function(jobs.value, TwoPartError("a", "b"))),
            "cannot be read back",
        ),
        (lambda job: job.add_child(print), "is not a job"),
        (lambda job: job.add_child(Function(jobs.value, job.add_child(Square(1)))), "cannot wait"),
        (lambda job: [job.set_follow_on(Square(n)) for n in (1, 2)], "follow-on already"),
        (lambda job: Command("echo oh dear >&2; exit 4").run(job), "oh dear"),
    ],
)
def test_each_way_to_fail_is_explained(engine, body, words):
    assert words in failure_of(Function(body), engine=engine).message


def test_a_job_past_its_time_is_killed_with_all_its_processes(engine):
    failure = failure_of(Function(jobs.hang).needing(time=1), engine=engine)
    assert (failure.reason, "limit of 1 s" in failure.message) == ("time", True)
    assert not helpers.alive(helpers.pid_in("pid"))


def test_a_process_left_in_the_background_is_ended():
    jobtree.run(Function(lambda job: os.system("sleep 600 & echo $! > pid")), "store")
    assert not helpers.alive(helpers.pid_in("pid"))


def test_a_job_past_its_memory_is_killed_and_a_retry_gets_more():
    job = Function(jobs.hog, 150).needing(memory=100 * MIB, memory_growth=3)
    failure = failure_of(job)
    assert (failure.reason, "asked for 100 MiB" in failure.message) == ("memory", True)
    assert jobtree.run(job, "store", retries=1) == (150 * MIB, 300 * MIB)
    assert reports.stats("store")[0]["peak_memory"] > 150 * MIB


def test_a_reused_worker_reports_each_jobs_own_peak():
    def big(job):
        jobs.hog(job, 150)
        job.set_follow_on(Square(2))

    jobtree.run(Function(big), "store", engine=Local(reuse_workers=True))
    peaks = sorted(row["peak_memory"] for row in reports.stats("store"))
    assert peaks[0] < 150 * MIB < peaks[1]


def test_a_request_that_the_machine_cannot_meet_names_the_numbers():
    job = Function(
        jobs.fan, Square(1).needing(cpus=4096, memory=2 << 40), Function(jobs.once, "ran")
    )
    failure = failure_of(job, engine=Local(cpus=1, memory=1 << 30), retries=3)
    assert (
        failure.message
        == "it asks for 4096 CPUs and 2048 GiB, and this machine's share has 1 CPUs and 1 GiB"
    )
    assert (failure.attempts, Path("ran").exists()) == (1, True)


@pytest.mark.parametrize("needs", [{"cpus": 0}, {"memory": "2G"}, {"time": float("nan")}])
def test_needs_that_make_no_sense_are_refused(needs):
    with pytest.raises(UsageError, match="cannot be"):
        Square(1).needing(**needs)


def test_a_folder_that_is_no_store_is_left_alone():
    Path("mine").mkdir(0o755)
    Path("mine/notes").write_text("keep")
    for call in (lambda: jobtree.run(Square(1), "mine"), lambda: reports.status("mine")):
        with pytest.raises(UsageError, match="not a job store"):
            call()
    assert (os.listdir("mine"), stat.S_IMODE(os.stat("mine").st_mode)) == (["notes"], 0o755)


def test_a_store_of_another_tree_or_a_later_version_is_refused():
    import sqlite3

    jobtree.run(Square(1), "store")
    with pytest.raises(UsageError, match="holds a tree of Square"):
        jobtree.run(Command("true"), "store")
    db = sqlite3.connect("store/jobs.sqlite")
    db.execute("PRAGMA user_version = 99")
    db.close()
    with pytest.raises(UsageError, match="upgrade hotforge"):
        jobtree.resume("store")


def test_the_store_is_private_and_holds_no_environment(monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "s3cr3t")
    assert jobtree.run(Function(lambda job: len(os.environ["MY_TOKEN"])), "store") == 6
    assert stat.S_IMODE(os.stat("store").st_mode) == 0o700
    assert not any(b"s3cr3t" in p.read_bytes() for p in Path("store").rglob("*") if p.is_file())


SCRIPT = """
from dataclasses import dataclass
from hotforge import jobtree
@dataclass
class Answer:
    value: float
def root(job):
    open("roots", "a").write("x")
    return job.add_child(jobtree.Function(divide))
def divide(job):
    return Answer(84 / 0)
result = jobtree.run(jobtree.Function(root), "store")
print(result == Answer(42))
"""


def test_a_script_that_is_corrected_resumes_with_its_new_code():
    def python(code):
        return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)

    assert "ZeroDivisionError" in python(SCRIPT).stderr
    assert python(SCRIPT.replace("/ 0", "/ 2")).stdout == "True\n"
    assert Path("roots").read_text() == "x"
    assert jobtree.resume("store").value == 42


@pytest.mark.parametrize("text", ["", "b\na", "".join(f"{n * 7919 % 1000}\n" for n in range(1000))])
def test_the_merge_sort_example(text):
    Path("in").write_text(text)
    example = Path(__file__).parents[3] / "examples/merge_sort.py"
    subprocess.run([sys.executable, example, "in", "out", "--chunk", "300"], check=True)
    assert Path("out").read_text().splitlines() == sorted(text.splitlines())


def test_a_failures_summary_is_the_exception_and_not_its_note():
    def fail(job):
        error = ValueError("the cause")
        error.add_note("a note")
        raise error

    with pytest.raises(JobsFailed) as caught:
        jobtree.run(Function(fail), "store")
    (failure,) = caught.value.failures
    assert (failure.message, "a note" in failure.traceback) == ("ValueError: the cause", True)


WITH_A_POOL = """
import dataclasses, multiprocessing, sys
from hotforge import jobtree

@dataclasses.dataclass
class Square:
    area: int

def worker(side):
    return Square(side * side)

def job(context, method):
    with multiprocessing.get_context(method).Pool(2) as pool:
        return pool.map(worker, range(4))

assert jobtree.run(jobtree.Function(job, sys.argv[1]), "store") == [*map(Square, (0, 1, 4, 9))]
"""


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_job_may_give_functions_of_its_script_to_multiprocessing(method):
    subprocess.run([sys.executable, "-c", WITH_A_POOL, method], check=True, timeout=100)
