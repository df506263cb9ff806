import collections
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import helpers
from hotforge.scorep import children, report
from traces import OUT, calls, regions, timeline

ONLY_OURS = ("--builtin", "--include=__main__")


def work_by_process():
    counts = collections.Counter()
    for process, _, slices in timeline():
        counts[process] += sum(name == "work" for name, _ in slices)
    return counts


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_are_in_the_same_trace(measure, method):
    code = f"""
        import concurrent.futures, multiprocessing
        def work(number): return number
        if __name__ == "__main__":
            context = multiprocessing.get_context({method!r})
            process = context.Process(target=work, args=(1,), name="lone"); process.start(); process.join()
            with context.Pool(1) as pool:  # Its end sends SIGTERM.
                pool.map(work, range(10))
            with concurrent.futures.ProcessPoolExecutor(1, context) as executor:
                list(executor.map(work, range(100)))
    """
    assert "warning" not in measure(code, *ONLY_OURS).stderr
    found = work_by_process()
    assert list(found.values()) == [0, 1, 10, 100]
    assert re.fullmatch(r"Rank 0,lone \(rank 0, pid \d+\),\w+PoolWorker-2 .*", ",".join(found))
    assert (calls()["work"], report.read(OUT).cut_short) == (111, [])


def test_pythons_are_followed_however_they_are_started(measure, monkeypatch):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("mark = 'own'")
    monkeypatch.setenv("PYTHONPATH", str(Path("site").resolve()), prepend=":")
    Path("child.py").write_text(
        "import sys\ndef work(): pass\nwork()\n"
        "print(getattr(sys.modules['sitecustomize'], 'mark', None), any('startup' in p for p in sys.path))"
    )
    code = """
        import os, shlex, subprocess, sys
        child = [sys.executable, "child.py"]
        subprocess.run(child, preexec_fn=os.getpid)
        subprocess.run(shlex.join(child), shell=True)
        os.system(shlex.join(child))
        subprocess.run([sys.executable, "-c", f"import subprocess; subprocess.run({child})"])
        subprocess.run(child, env={})
        os.waitpid(os.posix_spawn(child[0], child, {}), 0)
        if not os.fork(): os.execv(child[0], child)
        os.wait()
    """
    finished = measure(code, *ONLY_OURS)
    assert finished.stdout.splitlines() == [*["own False"] * 4, *["None False"] * 2, "own False"]
    assert (calls()["work"], "warning" in finished.stderr) == (7, False)


@pytest.mark.slow
def test_a_python_that_cannot_be_followed_is_named(measure):
    code = """
        import os, subprocess, sys
        subprocess.run([sys.executable, "-I", "-c", ""], check=True)
        subprocess.run([sys.executable, "-c", ""], env={"PYTHONPATH": "site", "HOTFORGE_CACHE_DIR": "/dev/null/x"}, check=True)
    """
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("import sys; sys.version += ' of another build'")
    said = measure(code, *ONLY_OURS).stderr
    assert "started with -E, -I or -S is not measured" in said
    assert re.search("could not be measured: .*cannot use the cache", said)


@pytest.mark.parametrize(
    ("line", "skips"),
    [("-I", True), ("-uEc x", True), ("-X utf8 -S x.py", True), ("-Wignore::ImportWarning x.py", False),
     ("-W E x.py", False), ("-m x -I", False), ("x.py -S", False), ("-cI", False), ("--version", False)],
)  # fmt: skip
def test_pythons_own_flags_are_told_from_the_programs(line, skips):
    assert children._skips_startup(["python", *line.split()]) == skips


@pytest.mark.slow
def test_no_children_leaves_them_and_the_environment_alone(measure):
    code = """
        import os
        def work(): pass
        print(os.environ.get("PYTHONPATH"), flush=True)
        if not os.fork(): work(); os._exit(0)
        os.wait()
    """
    finished = measure(code, *ONLY_OURS, "--no-children")
    assert (finished.stdout, calls()) == (f"{os.getenv('PYTHONPATH')}\n", {"<module>": 1})


@pytest.mark.slow
def test_a_worker_keeps_its_events_however_it_ends(measure):
    code = """
        import os, signal, time
        def work(): pass
        def waits(): os.write(ready, b"x"); time.sleep(600)
        told, ready = os.pipe()
        for ending in (None, signal.SIGTERM, signal.SIGKILL):
            if not (pid := os.fork()):
                for _ in range(10000): work()
                waits() if ending else os._exit(3)
            if ending: os.read(told, 1); time.sleep(0.1); os.kill(pid, ending)
            print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
        print(pid)
    """
    finished = measure(code, *ONLY_OURS)
    *statuses, killed = finished.stdout.split()
    assert statuses == ["3", "-15", "-9"]
    assert (calls()["work"], calls()["waits"]) == (30000, 2)
    assert regions()["waits"].inclusive >= 0.1
    assert report.read(OUT).cut_short == [f"Child (rank 0, pid {killed})"]
    assert "cut short" in finished.stderr


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("os._exit(4)", 4),
        ("os.execvp('true', ['true'])", 0),
        ("os.kill(os.getpid(), 15); time.sleep(60)", -15),
    ],
)
def test_the_main_process_keeps_its_events_however_it_ends(measure, sink, ending, status):
    measure(f"import os, time\ndef ends(): {ending}\nends()", sink, status=status)
    assert (calls()["ends"], report.read(OUT).cut_short) == (1, [])


@pytest.mark.slow
def test_the_programs_own_sigterm_handler_decides(measure, sink):
    code = """
        import os, signal
        def work(): pass
        before = signal.signal(signal.SIGTERM, lambda *args: callable(before) and before(*args))
        os.kill(os.getpid(), signal.SIGTERM)
        work()
    """
    measure(code, sink)
    assert calls()["work"] == 1


def started(code):
    Path("app.py").write_text(f"def work(): pass\nfor _ in range(10000): work()\n{code}")
    command = [sys.executable, "-m", "hotforge.scorep", "--builtin", "--out", OUT, "app.py"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE)
    process.stdout.readline()
    return process


@pytest.mark.slow
def test_sigterm_does_not_wait_for_c_and_a_requeued_job_keeps_the_first_result(measure):
    with started("print(flush=True); sum(range(10**15))") as process:
        process.terminate()
    assert (process.returncode, calls()["work"]) == (-signal.SIGTERM, 10000)
    assert "interrupted-1" in measure("", "--builtin").stderr
    assert ("work" in calls(), calls(OUT / "interrupted-1")["work"]) == (False, 10000)


@pytest.mark.slow
def test_after_sigkill_the_report_has_every_call_and_says_that_it_is_cut_short():
    with started("import time; print(flush=True); time.sleep(600)") as process:
        process.kill()
    before = sorted(OUT.rglob("*"))
    assert (regions()["work"].calls, report.read(OUT).cut_short) == (10000, ["Rank 0"])
    assert work_by_process() == {"Rank 0": 10000}
    assert sorted(OUT.rglob("*")) == before


@pytest.mark.slow
def test_a_child_that_outlives_the_run_goes_on_unharmed(measure):
    code = """
        import os, time
        def work(): pass
        told, ready = os.pipe()
        if not os.fork():
            work(); os.write(ready, b"x")
            while not os.path.exists("out 東京/traces.otf2"): time.sleep(0.01)
            for _ in range(50000): work()
            open("survived", "w").close()
        else: os.read(told, 1)
    """
    assert "still running" in measure(code, *ONLY_OURS).stderr
    helpers.eventually(Path("survived").exists)
    assert calls()["work"] == 1


@pytest.mark.parametrize(
    "start",
    [
        "os.fork() or (work(), sys.exit()); os.wait()",
        "subprocess.run([sys.executable, '-c', 'import scorep.user'], check=True)",
        "os.system(sys.executable + ' -c 0')",
    ],
)
@pytest.mark.usefixtures("scorep_stand_in")
def test_scorep_says_that_it_cannot_follow_a_child(measure, start):
    finished = measure(
        f"import os, subprocess, sys\ndef work(): pass\n{start}", "--include=__main__"
    )
    assert finished.stderr.count("Score-P cannot follow child processes") == 1
    assert "work" not in (OUT / "events").read_text()
