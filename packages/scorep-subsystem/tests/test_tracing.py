import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hotforge import scorep
from hotforge.core import HotforgeError
from hotforge.scorep import report
from traces import OUT, calls, printed, regions, timeline


def test_exact_counts_through_threads_generators_coroutines_and_exceptions(measure, sink, hook):
    finished = measure(
        """
        import asyncio, threading
        def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
        def numbers():
            try: yield from range(3)
            except KeyError: yield
        def fails(): raise ValueError
        async def waits(): await asyncio.sleep(0)
        async def both(): await asyncio.gather(waits(), waits())
        threads = [threading.Thread(target=fib, args=(10,)) for _ in range(3)]
        for thread in threads: thread.start()
        for thread in threads: thread.join()
        list(numbers())
        thrown = numbers(); next(thrown); thrown.throw(KeyError); list(thrown)
        try: fails()
        except ValueError: pass
        asyncio.run(both())
        """,
        sink,
        hook,
    )
    found = calls()
    assert [found[name] for name in ("fib", "numbers", "fails", "waits")] == [3 * 177, 7, 1, 4]
    assert ("built-in" if sink == "--builtin" else "with Score-P") in finished.stderr


def test_a_module_that_renames_itself_stays_paired(measure, sink):
    measure("import _pydecimal", sink)
    assert calls()["_pydecimal:<module>"] == 1


@pytest.mark.parametrize(
    ("ending", "status"), [("raise KeyError('oh')", 1), ("raise SystemExit(7)", 7)]
)
def test_the_status_is_kept_and_the_trace_is_whole(measure, sink, ending, status):
    finished = measure(f"def ends(): {ending}\nends()", sink, status=status)
    assert calls()["ends"] == 1
    assert ("KeyError: 'oh'" in finished.stderr) == (status == 1)
    assert "launcher" not in finished.stderr


USER = """
    import asyncio
    from hotforge import scorep
    def work(): pass
    @scorep.region("decorated")
    def plain(): work()
    @scorep.region("waiting")
    async def waits(): await asyncio.sleep(0); work()
    async def both(): await asyncio.gather(waits(), waits())
    with scorep.region("</script>"):
        scorep.parameter("size", -5)
        scorep.parameter("mode", "fast")
        plain()
        scorep.disable()
        work()
    scorep.enable()
    asyncio.run(both())
"""


def test_the_user_api(measure, sink, hook):
    measure(USER, sink, hook)
    found = calls()
    assert [found[name] for name in ("</script>", "decorated", "work", "waiting")] == [1, 1, 3, 4]
    assert re.search(r'(?s)"size".*Value: -5.*"mode".*"fast"', printed())
    report.write_html(report.read(OUT), Path("flame.html"))
    assert Path("flame.html").read_text().count("</script>") == 2


def test_the_user_api_is_harmless_without_a_measurement():
    with scorep.region("x"):
        scorep.parameter("a", 1)
        scorep.disable()
        scorep.enable()
    assert (scorep.region("y")(len)("ab"), scorep.is_measuring()) == (2, False)


def test_filters(measure, sink):
    code = "import json\ndef a(): json.dumps(1)\ndef b(): a()\nb()"
    measure(code, sink, "--include", "__main__", "--include=json", "--exclude", "*:a")
    assert {"b", "json:dumps", "json.encoder:JSONEncoder.encode"} <= calls().keys()
    assert not [name for name in calls() if name == "a" or name.startswith("importlib")]


def test_tiny_hot_functions_are_dropped_and_listed(measure, sink, hook):
    code = """
        import time
        def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
        def slow(): time.sleep(0.0001)
        fib(24)
        for _ in range(1100): slow()
    """
    measure(code, sink, hook, "--auto-filter")
    found = calls()
    assert (found["fib"] < 75000, found["slow"]) == (True, 1100)
    assert report.read(OUT).dropped == ["__main__:fib"]


def test_the_program_sees_itself_as_under_python(measure):
    code = (
        "import sys, __main__; print(sys.argv, sys.path[0], __name__, __file__, __main__.__file__)"
    )
    args = ["a b", "--out", "--"]
    seen = measure(code, "--builtin", args=args).stdout
    assert seen == subprocess.check_output([sys.executable, "my app/main.py", *args], text=True)
    shutil.copy("my app/main.py", "module.py")
    launcher = [sys.executable, "-m", "hotforge.scorep", "--builtin", "--"]
    outputs = {
        subprocess.check_output([*each, "-m", "module", *args]) for each in (launcher, launcher[:1])
    }
    assert len(outputs) == 1


def test_daemon_threads_and_forks_leave_a_whole_trace(measure):
    code = """
        import os, sys, threading, time
        def forever(): time.sleep(600)
        def work(): pass
        threading.Thread(target=forever, daemon=True).start()
        time.sleep(0.2)
        if not os.fork():
            for _ in range(20000): work()
            sys.exit()
        os.wait()
        for _ in range(30000): work()
    """
    measure(code, "--builtin")
    assert (calls()["forever"], calls()["work"]) == (1, 50000)


def test_an_existing_folder_is_not_overwritten(measure, sink):
    measure("", sink)
    before = sorted(OUT.rglob("*"))
    assert "exists already" in measure("open('ran', 'w')", sink, status=2).stderr
    assert (sorted(OUT.rglob("*")), Path("ran").exists()) == (before, False)


def test_ctrl_c_leaves_a_whole_trace(measure, sink):
    measure("def stopped(): raise KeyboardInterrupt\nstopped()", sink, status=130)
    assert calls()["stopped"] == 1


def test_a_live_run_keeps_its_folder_and_a_killed_one_gives_it_up(measure):
    Path("first.py").write_text("for _ in range(50000): (lambda: 0)()\nprint(flush=True)\ninput()")
    command = [sys.executable, "-m", "hotforge.scorep", "--builtin", "--out", OUT, "first.py"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        assert "going on" in measure("", "--builtin", status=2).stderr
        assert [*OUT.rglob("*.events")]
        first.kill()
    measure("def second(): pass\nsecond()", "--builtin")
    assert (calls()["second"], "<lambda>" in calls()) == (1, False)
    assert regions(OUT / "interrupted-1")["<lambda>"].calls == 50000


@pytest.mark.requires("mpi")
def test_two_ranks_give_one_trace(measure, sink):
    from hotforge import probes
    from hotforge.probes.builtin.mpi import ONE_MACHINE

    mpi = probes.probe("mpi").value
    code = f"""
        import ctypes, os
        library = ctypes.CDLL({mpi.library!r}, ctypes.RTLD_GLOBAL)
        mpi = ctypes.CDLL(None)
        mpi.MPI_Init(None, None)
        def work(): pass
        for _ in range(10 + int(os.getenv("OMPI_COMM_WORLD_RANK") or os.environ["PMI_RANK"])): work()
        mpi.MPI_Finalize()
    """
    settings = [f"{name}={value}" for name, value in ONE_MACHINE.items() if value]
    measure(code, sink, "--mpp=mpi", launcher=["env", *settings, mpi.launcher, "-n", "2"])
    assert calls()["work"] == 21
    assert len(set(re.findall(r"^ENTER +(\d+)", printed(), re.M))) == 2


def test_times_and_the_export_for_perfetto(measure, sink):
    measure(
        "import time\ndef inner(): time.sleep(0.05)\ndef outer(n): outer(n - 1) if n else inner()\nouter(3)",
        sink,
        "--no-c-calls",
    )
    found = report.read(OUT)
    inner, outer = (
        next(r for r in found.regions if r.name.endswith(n)) for n in ("inner", "outer")
    )
    assert (
        0.05
        <= inner.exclusive
        <= outer.inclusive
        == pytest.approx(inner.inclusive + outer.exclusive)
    )
    report.write_perfetto(found, Path("trace.json"))
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    begin, end = (event for event in events if event["name"] == "__main__:inner")
    assert (begin["ph"], end["ts"] - begin["ts"]) == (
        "B",
        pytest.approx(inner.inclusive * 1e6, rel=0.01),
    )


@pytest.mark.parametrize("name", ["traces.otf2", "profile.cubex", "notes.txt"])
def test_a_damaged_result_is_explained(name):
    Path(name).write_text("junk")
    with pytest.raises(HotforgeError, match=r"cannot read|holds no trace"):
        report.read(Path())


def test_calls_into_c_are_regions_of_their_own(measure, sink):
    code = """
        import time, zlib
        class Sub(list): pass
        def key(value): return abs(value)
        def work():
            zlib.compress(b"x")
            time.sleep(0.05)
            Sub([1, 2]).sort(key=key)
            bound = [3].sort; bound(key=key)
            dict.fromkeys("a")
            try: zlib.decompress(b"x")
            except zlib.error: time.sleep(0.05)
        work()
    """
    measure(code, sink, "--c-calls", "--exclude", "*importlib*")
    work = report.read(OUT / "traces.otf2").tree.child("__main__:<module>").child("__main__:work")
    assert {name: node.calls for name, node in work.children.items()} == {
        "zlib:compress": 1,
        "zlib:decompress": 1,
        "time:sleep": 2,
        "builtins:list.sort": 2,
        "builtins:dict.fromkeys": 1,
    }
    assert work.child("time:sleep").inclusive >= 0.1
    assert work.child("builtins:list.sort").child("__main__:key").child("builtins:abs").calls == 3


def test_the_switch_and_the_filters_leave_c_calls_out(measure):
    code = "def hidden(): len('')\nhidden(); abs(1); chr(1)"
    measure(code, "--builtin", "--exclude", "__main__:hidden", "--exclude", "builtins:chr")
    assert [*report.read(OUT).tree.child("__main__:<module>").children] == ["builtins:abs"]
    shutil.rmtree(OUT)
    measure(code, "--builtin", "--no-c-calls")
    assert not [name for name in calls() if name.startswith("builtins")]


def test_specialised_calls_are_all_counted(measure, hook):
    code = """
        class Thing:
            def __getitem__(self, key): pass
            @property
            def size(self): pass
            def method(self): pass
        def numbers(): yield from range(500)
        def main(thing):
            for number in numbers(): thing[number]; thing.size; thing.method(); len("")
        main(Thing())
    """
    measure(code, "--builtin", hook)
    found = calls()
    assert [found[f"Thing.{name}"] for name in ("__getitem__", "size", "method")] == [500] * 3
    assert found["numbers"] == 501


def test_a_program_may_recurse_deeply_or_meet_the_limit(measure, hook):
    code = """
        import sys, threading
        def endless(): endless()
        try: endless()
        except RecursionError: print("caught")
        sys.setrecursionlimit(10**6)
        def down(n): return n and down(n - 1) + 1
        print(down(100_000))
        threading.stack_size(256 * 1024)
        threading.Thread(target=lambda: print(down(5000))).start()
    """
    assert measure(code, "--builtin", hook).stdout.split() == ["caught", "100000", "5000"]
    assert regions()["down"].calls == 105_002


def test_the_programs_own_profilers_work_and_the_trace_goes_on(measure, sink, hook):
    code = """
        import cProfile, profile, pstats, sys, threading
        def work(): pass
        def later(): abs(1)
        with cProfile.Profile() as profiler:
            work(); work()
        print([stats[0] for place, stats in pstats.Stats(profiler).stats.items() if place[2] == "work"])
        profile.Profile().runcall(work)
        seen = []
        def own(frame, event, value): seen.append((event, frame.f_code.co_name))
        sys.setprofile(own); work()
        print(sys.getprofile() is own)
        sys.setprofile(None)
        print([event for event, name in seen if name == "work"], sys.getprofile())
        threading.setprofile(None)
        thread = threading.Thread(target=work); thread.start(); thread.join()
        later()
    """
    finished = measure(code, sink, hook, "--include=__main__", "--include=builtins:abs")
    assert finished.stdout.splitlines() == ["[2]", "True", "['call', 'return'] None"]
    module = report.read(OUT / "traces.otf2").tree.child("__main__:<module>")
    later = module.child("__main__:later")
    assert (calls()["work"], later.calls) == (5, 1)
    assert later.child("builtins:abs").calls == (hook == "--c-calls")


def test_threads_carry_their_names(measure, sink):
    code = """
        import threading
        def work(): pass
        def renames(): threading.current_thread().name = 'new "name"'
        for name, target in (("loader", work), ("loader", work), ("old", renames)):
            thread = threading.Thread(target=target, name=name); thread.start(); thread.join()
    """
    measure(code, sink, "--include=__main__")
    lanes = [(name, [each for each, _ in slices]) for _, name, slices in timeline()[1:]]
    assert lanes == [("loader", ["work"]), ("loader", ["work"]), ('new "name"', ["renames"])]


def test_asyncio_tasks_have_lanes_with_the_time_that_they_waited(measure, hook):
    code = """
        import asyncio
        def work(): pass
        async def inner(seconds): await asyncio.sleep(seconds); work()
        async def fetch(seconds): await inner(seconds)
        async def main():
            asyncio.current_task().set_name("top")
            await asyncio.gather(*(asyncio.create_task(fetch(s), name="fetch") for s in (0.1, 0.2)))
        asyncio.run(main())
        work()
    """
    measure(code, "--builtin", hook, "--include=__main__")
    thread, top, *fetches = ((name, slices) for _, name, slices in timeline())
    assert [name for name, _ in (thread, top, *fetches)] == [
        "MainThread",
        "top (asyncio)",
        *["fetch (asyncio)"] * 2,
    ]
    assert [name for name, _ in thread[1]] == ["work", "<module>"]
    for (_, slices), seconds in zip(fetches, (0.1, 0.2), strict=True):
        assert [name for name, _ in slices] == [
            "inner",
            "fetch",
            "waiting",
            "work",
            "inner",
            "fetch",
        ]
        assert dict(slices)["waiting"] > seconds * 0.9


def test_many_threads_at_once_and_the_gil_is_left_as_it_was(measure, hook):
    code = """
        import sys, threading
        def work(): abs(1)
        def many():
            for _ in range(10000): work()
        threads = [threading.Thread(target=many) for _ in range(8)]
        for thread in threads: thread.start()
        for thread in threads: thread.join()
        print(getattr(sys, "_is_gil_enabled", lambda: True)())
    """
    seen = measure(code, "--builtin", hook).stdout
    assert seen == subprocess.check_output([sys.executable, "my app/main.py"], text=True)
    assert regions()["work"].calls == 80000
