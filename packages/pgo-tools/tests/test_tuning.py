import itertools
import multiprocessing
import random
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

import helpers
from hotforge import jobtree
from hotforge.core import CommandError
from hotforge.pgo import bundle, toolchains
from hotforge.pgo.tuning import race
from hotforge.pgo.tuning.space import Point, Space

one_python = pytest.mark.one_python
pytestmark = pytest.mark.requires("gcc")


@pytest.fixture
def rigged():
    """A gcc under which flags decide the "time", and one breaks the build and one the result."""
    body = """
echo "$@" >> "$(dirname "$0")/calls"
cost=8
case "$*" in *-fprofile-partial-training*) cost="$cost/2";; esac
case "$*" in *-O3*) cost="$cost/2";; esac
case "$*" in *max-inline-insns-auto*) cost=0.125;; *-fno-gcse*) echo no gcse >&2; exit 1;; esac
exec gcc "-DCOST=$cost" "$@"
"""
    return {"compiler": str(helpers.script("rigged/gcc", body)), "tune": True, "budget": 20}


@one_python
def test_the_search_combines_gains_skips_failures_and_its_bundle_repeats_it(build_program, rigged):
    source = helpers.program("make")
    result = build_program(source, check='test "$(counter)" != 0.125', **rigged)
    assert (result.verdict, result.speedup) == ("faster", 4)
    assert {"-O3", "-fprofile-partial-training"} <= {*result.flags}
    assert [each.recipe for each in result.candidates if each.status == "chosen"] == [result.recipe]
    problems = " ".join(each.problem for each in result.candidates if each.status == "failed")
    assert "no gcse" in problems
    assert "check of the optimised build failed" in problems
    assert len({each.recipe for each in result.candidates}) == len(result.candidates)
    assert all(each.name in result.report.read_text() for each in result.candidates)
    assert len(result.comparison.candidate_samples) >= 8

    again = build_program(source, profile=result.profile, compiler=rigged["compiler"], train=())
    assert (again.recipe, again.speedup, again.candidates) == (result.recipe, 4, ())


@one_python
@pytest.mark.requires("clang")
def test_a_search_on_an_executor_tries_both_compilers_and_never_times_beside_a_build(build_program):
    source = helpers.program("make")
    helpers.edit(
        source / "steps.c",
        "#define COST 1",
        "#ifdef __clang__\n#define COST 1\n#else\n#define COST 3\n#endif",
    )
    events = Path("events").resolve()
    helpers.edit(
        source / "Makefile",
        "\t$(CC)",
        f"\techo + >> {events}; trap 'echo - >> {events}' EXIT; $(CC)",
    )
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        options = {"eval": "echo t >> events; counter", "engine": jobtree.Pool(pool)}
        result = build_program(source, tune=True, budget=0.25, **options)
    assert (result.compiler.split()[0], result.speedup) == ("clang", pytest.approx(3))
    marks = events.read_text().split()
    building = itertools.accumulate({"+": 1, "-": -1, "t": 0}[mark] for mark in marks)
    assert {count for count, mark in zip(building, marks, strict=True) if mark == "t"} == {0}


@one_python
def test_a_killed_search_goes_on_without_building_again(build_program, rigged, caplog):
    source, calls = helpers.program("make"), Path("rigged/calls")
    arguments = rigged | {"budget": 1e-6, "metric": "stdout", "train": "counter left 100000"}
    arguments["eval"] = "test -e go || { echo $$ > pid; sleep 600; }; counter"
    code = f"from hotforge import pgo; pgo.build({str(source)!r}, **{arguments!r})"
    with subprocess.Popen([sys.executable, "-c", code]) as first:
        pid = helpers.pid_in("pid")
        first.kill()
    helpers.eventually(lambda: not helpers.alive(pid))
    before = calls.read_text().count(" steps.c")
    Path("go").touch()
    caplog.set_level("INFO")
    result = build_program(source, **arguments)
    assert "goes on from where it stopped" in caplog.text
    assert len(result.candidates) == 1
    assert calls.read_text().count(" steps.c") == before == 3


@one_python
def test_a_search_in_which_all_fail_gives_the_first_error(build_program):
    with pytest.raises(CommandError, match="check of the optimised build failed"):
        build_program(helpers.program("make"), tune=True, compiler="gcc", check="false")


@one_python
@pytest.mark.requires("clang", "linkers.lld")
@pytest.mark.parametrize("lto", ["on", "full"])
def test_context_sensitive_training_adds_to_the_profile(build_program, monkeypatch, lto):
    knobs = toolchains.find("clang").knobs
    monkeypatch.setitem(toolchains.clang._KNOBS, "lto", {"on": knobs["lto"][lto]})
    turned = {"on": knobs["context-sensitive"]["on"]}
    monkeypatch.setitem(toolchains.clang._KNOBS, "context-sensitive", turned)
    result = build_program(helpers.program("make"), compiler="clang", lto=True)
    saved = bundle.read(result.profile)
    Path("merged").write_bytes(saved.profile["merged.profdata"])
    shown = subprocess.check_output(
        [toolchains.find("clang").profdata, "show", "--showcs", "merged"]
    )
    assert saved.context_sensitive
    assert not any("missed" in note for note in result.notes)
    assert b"Maximum function count: 100000" in shown


def test_every_knob_is_tried_and_a_fixed_one_never():
    gcc = toolchains.find("gcc")
    space, start = Space([gcc], {"bolt": "off"}, ["-g"]), Point(gcc)
    proposed = space.proposals(start, [(start, 1.0)])
    assert {knob for point in proposed for knob in point.turned} == {*gcc.knobs} - {"bolt"}
    assert all(space.recipe(point).flags[-1] == "-g" for point in proposed)


def test_a_race_finds_the_best_in_noise_and_drops_losers_early(monkeypatch):
    dice, wins = random.Random(1), 0
    monkeypatch.setattr(random, "SystemRandom", lambda: dice)

    def runner(cost):
        return lambda: cost * dice.lognormvariate(0, 0.04)

    for _ in range(30):
        runners = {n: runner(cost) for n, cost in enumerate([1.6, 1.05, 1, 1.05, 1.1])}
        base, costs, ranking = race.run(runner(2), runners | {5: lambda: None}, 1e6)
        assert len(costs[0]) == race.LEAST_ROUNDS
        assert 5 not in costs
        assert race.gain(base, costs[ranking[0]]) == pytest.approx(2, rel=0.2)
        wins += ranking[0] == 2
    assert wins >= 26
