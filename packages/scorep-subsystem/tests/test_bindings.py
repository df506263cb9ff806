"""Programs and command lines that were written for Score-P's Python bindings."""

import random
import re
from pathlib import Path

import pytest

from hotforge.core import UsageError
from hotforge.scorep import compat, filters, report
from traces import OUT, calls, printed, regions

REGIONS = """
    import scorep
    from scorep import instrumenter
    from scorep.user import region, region_begin, region_end
    @region()
    def unnamed(): plain()
    @region("named")
    def named(): pass
    def plain(): pass
    class Solver:
        def step(self): (lambda: self)()
        @region()
        def marked(self): pass
    region_begin("outer")
    with region("inner"): unnamed(); named()
    region_end("outer")
    with instrumenter.enable("on"):
        Solver().step(); Solver().marked(); unnamed()
        with scorep.instrumenter.disable("off"):
            with instrumenter.disable("unchanged"): Solver().marked(); plain()
"""
EITHER_WAY = {
    "user:outer": 1,
    "user:inner": 1,
    "user:named": 1,
    "unnamed": 2,
    "user_instrumenter:off": 1,
    "__main__.Solver:step": 1,
    "__main__.Solver:<lambda>": 1,
    "__main__.Solver:marked": 2,
}


def test_user_regions_alone(measure, sink, hook):
    measure(REGIONS, sink, hook, "--noinstrumenter")
    assert calls() == EITHER_WAY | {"user_instrumenter:on": 1, "plain": 1}


def test_user_regions_among_the_calls(measure, sink, hook):
    measure(REGIONS, sink, hook, "--instrumenter-type=cTrace", "--include=__main__")
    assert calls() == EITHER_WAY | {"<module>": 1, "Solver": 1, "plain": 2, "named": 1}


def test_register_and_the_decorators_that_switch(measure, sink, hook):
    code = """
        import scorep.instrumenter as instrumenter, threading
        def work(): pass
        def hidden(): pass
        @instrumenter.disable("quiet")
        def quiet(n): hidden(); n and quiet(n - 1)
        @instrumenter.enable()
        def loud(): work(); quiet(2)
        def stops(): instrumenter.unregister(); hidden()
        def in_thread(target):
            thread = threading.Thread(target=target); thread.start(); thread.join()
        hidden(); loud(); in_thread(hidden); in_thread(loud)
        instrumenter.register()
        in_thread(work); stops(); hidden()
        instrumenter.register()
        work()
    """
    measure(code, sink, hook, "--nopython", "--include=__main__")
    assert calls() == {
        "loud": 2,
        "work": 4,
        "user_instrumenter:quiet": 2,
        "in_thread": 1,
        "stops": 1,
    }
    assert not report.read(OUT / "traces.otf2").tree.child("__main__:stops").children


@pytest.mark.slow
def test_parameters_rewind_and_recording(measure, sink):
    code = """
        from scorep import user
        def kept(): pass
        def discarded(): pass
        def turns_off(): user.disable_recording()
        user.parameter_int("signed", -2**63)
        user.parameter_uint("unsigned", 2**64 - 1)
        user.parameter_string("text", "ü")
        for discards, count in ((True, 3), (False, 5), (True, 20000)):
            user.rewind_begin("step")
            for _ in range(count): discarded() if discards else kept()
            user.rewind_end("step", discards)
        turns_off(); discarded(); user.enable_recording(); kept()
    """
    measure(code, sink, "--include=__main__")
    trace = printed()
    found = regions(OUT / "traces.otf2")
    assert (found["kept"].calls, found["turns_off"].calls, "discarded" in found) == (6, 1, False)
    assert re.findall(r'Parameter: "(\w+)".*Value: "?([^" \n]+)', trace) == [
        ("signed", str(-(2**63))),
        ("unsigned", str(2**64 - 1)),
        ("text", "ü"),
    ]
    modes = re.findall(r"MEASUREMENT_ON_OFF.*Mode: (\w+)", trace)
    assert modes[:6] == ["OFF", "ON"] * 3


@pytest.mark.slow
def test_an_end_without_a_begin_is_an_error_region(measure, sink):
    code = "import scorep\nscorep.user.region_end('a')\nscorep.user.rewind_end('b', True)"
    assert measure(code, sink, "--noinstrumenter").stderr.count("error_region") == 1
    assert calls() == {"error_region": 2}
    assert re.findall(r'"leave-region".*Value: "(.*)"', printed()) == ["user:a", "b"]


@pytest.mark.slow
def test_force_finalize_writes_the_result_at_once(measure, sink):
    code = """
        import os, scorep
        def before(): pass
        def after(): pass
        before(); scorep.user.reregister_exit_handler(); scorep.user.force_finalize()
        with scorep.user.region("late"), scorep.instrumenter.enable(): after()
        print(os.path.exists("out 東京/traces.otf2"))
    """
    assert measure(code, sink, "--include=__main__").stdout == "True\n"
    assert calls() == {"<module>": 1, "before": 1}


@pytest.mark.slow
def test_an_instrumenter_file_reaches_spawned_workers_too(measure):
    Path("my app").mkdir()
    Path("my app/library.py").write_text("def one(): pass\ndef two(): pass")
    Path("setup.py").write_text("import library, scorep\nscorep.user.instrument_module(library)")
    code = """
        import library, multiprocessing
        if __name__ == "__main__":
            library.one()
            worker = multiprocessing.get_context("spawn").Process(target=library.two)
            worker.start(); worker.join()
    """
    measure(code, "--builtin", "--noinstrumenter", "--instrumenter-file", "setup.py")
    assert calls() == {"library:one": 1, "library:two": 1}


@pytest.mark.slow
def test_the_dummy_instrumenter_records_nothing(measure):
    finished = measure(
        REGIONS, "--builtin", "--instrumenter-type=dummy", "--keep-files", "-v", "--mpi"
    )
    assert (calls(), "dummy = True" in finished.stderr) == ({}, True)
    assert f"kept in {OUT.resolve()}/spool" in finished.stderr
    assert [*(OUT / "spool").rglob("metadata.events")]


@pytest.mark.parametrize(
    ("option", "said"),
    [("--instrumenter-type=cprofile", "or cProfile?"), ("--instrumenter-file=x", "no file x")],
)
@pytest.mark.slow
def test_wrong_flags_are_explained(measure, option, said):
    assert said in measure("", option, status=2).stderr


@pytest.mark.usefixtures("scorep_stand_in")
@pytest.mark.slow
def test_each_call_reaches_scorep(measure):
    code = """
        from scorep import user
        with user.region("a"):
            user.parameter_uint("count", 1)
            user.rewind_begin("b"); user.rewind_end("b", True)
            user.disable_recording()
        user.enable_recording()
        user.reregister_exit_handler()
        user.force_finalize()
    """
    measure(code, "--noinstrumenter")
    assert (OUT / "events").read_text().splitlines() == [
        *("ENTER user:a", "UINT count", "REWIND_ENTER b", "DISCARD b"),
        *("RECORDING off", "RECORDING on", "LEAVE user:a", "RECORDING off", "RECORDING on"),
        *("EXIT_HANDLER again", "FINALIZE now"),
    ]


def test_the_api_is_harmless_without_a_measurement():
    with compat.user.region("a"), compat.instrumenter.enable("b"), compat.instrumenter.disable():
        compat.user.region_end("never begun")
        compat.user.force_finalize()
    assert compat.user.instrument_function(len, compat.instrumenter.enable)("ab") == 2
    with pytest.raises(RuntimeError, match="needs a name"), compat.user.region():
        pass


@pytest.mark.parametrize(
    ("options", "name"),
    [((), "Solver.step"), (("--region-names=bindings",), "__main__.Solver:step")],
)
def test_names_are_the_bindings_on_request(measure, options, name):
    code = "class Solver:\n  def step(self): pass\nSolver().step()"
    measure(code, "--builtin", "--include=__main__:Solver.step", *options)
    assert calls() == {name: 1}


@pytest.mark.slow
def test_a_filter_file_matches_the_bindings_names(measure, sink, monkeypatch):
    rules = """SCOREP_REGION_NAMES_BEGIN EXCLUDE * # all but
        INCLUDE __main__.Solver:* json:* user:my\\ region EXCLUDE *:tiny SCOREP_REGION_NAMES_END
        SCOREP_FILE_NAMES_BEGIN EXCLUDE */json/* SCOREP_FILE_NAMES_END
    """
    # Score-P 8 cannot read a file as Windows saves it.
    as_on_windows = {"encoding": "utf-8-sig", "newline": "\r\n"} if sink == "--builtin" else {}
    Path("filter").write_text(rules, **as_on_windows)
    monkeypatch.setenv("SCOREP_FILTERING_FILE", "filter")
    code = """
        import json
        from hotforge.scorep import region
        class Solver:
            def step(self): self.tiny(); json.dumps(1)
            def tiny(self): pass
        with region("user:my region"), region("user:other"): Solver().step()
    """
    measure(code, sink)
    assert calls() == {"user:my region": 1, "__main__.Solver:step": 1}


def test_filter_files_agree_with_the_c_librarys_fnmatch():
    fnmatch = pytest.importorskip("ctypes").CDLL(None).fnmatch
    pieces = ["a", "b", ":", "*", "?", "[ab]", "[^a]", "[!b]", "\\*", "\\ ", "\\#"]
    generator = random.Random(1)
    for _ in range(3000):
        pattern = "".join(generator.choices(pieces, k=generator.randint(1, 3)))
        name = "".join(generator.choices("ab:* #", k=generator.randint(1, 3)))
        rules = filters.FilterFile(f"SCOREP_REGION_NAMES_BEGIN EXCLUDE {pattern} # note")
        assert rules.excludes(name, "") == (fnmatch(pattern.encode(), name.encode(), 0) == 0)


@pytest.mark.parametrize(
    "text",
    [
        "EXCLUDE a",
        "SCOREP_FILE_NAMES_BEGIN a",
        "SCOREP_FILE_NAMES_BEGIN EXCLUDE SCOREP_REGION_NAMES_END",
    ],
)
def test_a_wrong_filter_file_is_explained(text):
    with pytest.raises(UsageError, match=r"unexpected .* in line 2"):
        filters.FilterFile(f"\n{text}")
