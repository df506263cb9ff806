import dataclasses
import itertools
import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

import helpers
from hotforge import jobtree
from hotforge.core import CommandError
from hotforge.pgo import toolchains
from hotforge.pgo.pipeline import compilers, run
from hotforge.pgo.pipeline.space import Space
from hotforge.pgo.pipeline.tuning import search

slow = pytest.mark.slow
pytestmark = pytest.mark.requires("gcc")


@pytest.fixture
def rigged(monkeypatch):
    """A gcc under which flags decide the "time", and one breaks the build and one the result."""
    body = """
echo "$@" >> "$(dirname "$0")/calls"
cost=8
case "$*" in *-fno-unroll-loops*) cost="$cost/2";; esac
case "$*" in *-O3*) cost="$cost/2";; esac
case "$*" in *max-inline-insns-auto*) cost=0.125;; *-falign-loops*) echo error: no room >&2; exit 1;; esac
set -- "$@" "-DCOST=$cost"
"""
    helpers.rig_gcc(monkeypatch, body)
    return {"compiler": "gcc", "tune": True, "budget": "20m"}


@pytest.fixture
def fix_knobs(monkeypatch):
    """Sets knobs that no flag sets."""

    def call(fixed):
        def space(*args, real=compilers.search_space):
            return dataclasses.replace(real(*args), fixed=fixed, transforms=())

        monkeypatch.setattr(compilers, "search_space", space)

    return call


@slow
def test_the_search_combines_gains_skips_failures_and_its_bundle_repeats_it(
    build_program, rigged, fix_knobs
):
    knobs, rigged_knobs = (
        toolchains.find("gcc").knobs,
        ("level", "unrolling", "inlining", "alignment"),
    )
    fix_knobs({name: next(iter(knobs[name])) for name in knobs if name not in rigged_knobs})
    source = helpers.program("make")
    result = build_program(source, check='test "$(counter)" != 0.125', **rigged)
    assert (result.verdict, result.speedup) == ("faster", 4)
    assert {"-O3", "-fno-unroll-loops"} <= {*result.flags}
    assert [each.recipe for each in result.candidates if each.status == "chosen"] == [result.recipe]
    problems = " ".join(each.problem for each in result.candidates if each.status == "failed")
    assert "no room" in problems
    assert "check of the optimised build failed" in problems
    assert len({each.recipe for each in result.candidates}) == len(result.candidates)
    assert all(each.name in result.report.read_text() for each in result.candidates)
    assert len(result.comparison.candidate_samples) >= 8

    again = build_program(source, profile=result.profile, train=())
    assert (again.recipe, again.speedup, again.candidates) == (result.recipe, 4, ())


@slow
@pytest.mark.requires("clang")
def test_a_search_on_an_executor_tries_both_compilers_and_never_times_beside_a_build(
    build_program, monkeypatch
):
    source = helpers.program("make")
    helpers.edit(
        source / "steps.c",
        "#define COST 1",
        "#ifdef __clang__\n#define COST 1\n#else\n#define COST 3\n#endif",
    )
    events = Path("events").resolve()
    real = helpers.output("gcc", "-print-prog-name=cc1")
    helpers.rig_gcc(
        monkeypatch, f"""echo + >> {events}; trap 'echo - >> {events}' EXIT; {real} "$@"; exit"""
    )
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        options = {
            "eval": f"{helpers.IF_TIMED} echo t >> events; counter",
            "engine": jobtree.Pool(pool),
        }
        result = build_program(source, tune=True, budget=8, **options)
    assert (result.compiler.split()[0], result.speedup) == ("clang", pytest.approx(3))
    marks = events.read_text().split()
    building = itertools.accumulate({"+": 1, "-": -1, "t": 0}[mark] for mark in marks)
    assert {count for count, mark in zip(building, marks, strict=True) if mark == "t"} == {0}


@slow
def test_a_killed_search_repeats_no_candidate_and_no_finished_race(build_program, rigged, caplog):
    source, calls = helpers.program("make"), Path("rigged/calls")
    arguments = rigged | {"budget": 1e-4, "metric": "stdout", "train": "counter left 100000"}
    # The first sleep lets hotforge register the command that it has just started.
    stall = "test -e go || ! grep -q comparison log || { sleep 0.2; echo $$ > pid; sleep 600; }"
    arguments["eval"] = f"{helpers.IF_TIMED} {stall}; counter"
    code = "import logging; logging.basicConfig(filename='log', level='INFO')\n"
    code += f"from hotforge import pgo; pgo.build({str(source)!r}, **{arguments!r})"
    with subprocess.Popen([sys.executable, "-c", code]) as first:
        pid = helpers.pid_in("pid")
        first.kill()
    helpers.eventually(lambda: not helpers.alive(pid))
    before = calls.read_text().count(" -fprofile-")
    Path("go").touch()
    caplog.set_level("INFO")
    result = build_program(source, **arguments)
    assert "race ..." in Path("log").read_text()
    assert "race ..." not in caplog.text
    assert [each.status for each in result.candidates] == ["chosen"]
    assert result.candidates[0].runs >= 5
    assert calls.read_text().count(" -fprofile-") == before > 0


@slow
def test_a_search_in_which_all_fail_gives_the_first_error(build_program):
    with pytest.raises(CommandError, match="check of the optimised build failed"):
        build_program(helpers.program("make"), tune=True, compiler="gcc", check="false")


def test_every_knob_is_tried_and_a_fixed_one_never():
    gcc = toolchains.find("gcc")
    space = Space(
        baseline=gcc,
        toolchains=[gcc],
        fixed={"lto": "off"},
        extra_flags=["-g"],
        transforms=["bolt"],
    )
    start = space.default(gcc)
    proposed = search.proposals(space, start, [(start, 1.0)])
    assert {knob for each in proposed for knob in each.options} == {*gcc.knobs, "bolt"} - {"lto"}
    assert all(each.flags[-1] == "-g" for each in proposed)


@pytest.mark.parametrize(
    ("engine", "size"), [(None, 5), (jobtree.Local(workers=2), 5), (jobtree.Slurm(), 16)]
)
def test_only_a_cluster_gets_large_waves(engine, size):
    assert run.wave_size(engine) == size


@pytest.mark.parametrize(
    ("building", "spent", "seconds"), [(100, 0, 60), (2, 0, 30), (2, 588, 10), (50, 590, 0.001)]
)
def test_a_race_has_time_even_after_quick_builds_but_stays_in_the_budget(building, spent, seconds):
    assert search.race_seconds(600, spent, building) == pytest.approx(seconds)


@slow
def test_identical_binaries_are_never_raced(build_program, fix_knobs):
    knobs = toolchains.find("gcc").knobs
    fix_knobs({name: next(iter(knobs[name])) for name in knobs if name != "level"})
    source = helpers.program("make")
    result = build_program(source, compiler="gcc", tune=True, budget="20m", option="CFLAGS=-O2")
    (same,) = (each for each in result.candidates if "-O2" in each.name.partition("(")[0])
    assert "the same binaries as gcc" in same.name
    assert same.runs == 0


@slow
def test_a_default_build_that_is_slower_gives_way_to_other_code_from_its_profile(
    build_program, monkeypatch
):
    body = """
cost=2
case "$*" in *-fno-unroll-loops*) cost=1;; *-fprofile-use*) cost=3;; esac
set -- "$@" "-DCOST=$cost"
"""
    helpers.rig_gcc(monkeypatch, body)
    result = build_program(helpers.program("make"), budget=None)
    assert (result.verdict, result.speedup) == ("faster", 2)
    assert "-fno-unroll-loops" in result.flags
    assert [each.status for each in result.candidates].count("chosen") == 1
