import os
import re
import shutil
from pathlib import Path

import pytest

import helpers
from hotforge import probes
from hotforge.core import CommandError, UsageError
from hotforge.pgo.pipeline import compilers
from hotforge.pgo.settings import BuildSettings

pytestmark = [pytest.mark.requires("gcc", "clang", "linkers.lld"), pytest.mark.slow]


@pytest.fixture
def source(monkeypatch):
    monkeypatch.delenv("CC")
    return helpers.program("make")


def only_with_clang(source, code):
    helpers.edit(source / "steps.h", "long walk", f"#ifdef __clang__\n{code}\n#endif\nlong walk")


def test_both_compilers_are_tried_unless_the_user_has_chosen(source, monkeypatch):
    def tried(**flags):
        space = compilers.search_space(BuildSettings(**flags), None, source)
        return [each.compiler.cc for each in space.toolchains]

    gcc, clang = (probes.probe(name).value.path for name in ("gcc", "clang"))
    assert tried() == [gcc, clang]
    assert tried(compiler="clang") == [clang]
    monkeypatch.setenv("CC", "gcc")
    assert (tried(), tried(tune=True)[:2]) == ([gcc], [gcc, clang])


@pytest.mark.parametrize(("cost", "winner", "speedup"), [(0.5, "clang", 2), (2, "gcc", 1)])
def test_the_faster_one_wins_and_its_bundle_keeps_the_baseline(
    source, build_program, cost, winner, speedup
):
    only_with_clang(source, f"#define COST {cost}")
    # gcc's program has a copy of this variable, and clang's imports it.
    helpers.edit(source / "main.c", "return 0;", "return fflush(stdout);")
    result = build_program(source)
    assert (result.compiler.split()[0], result.speedup) == (winner, speedup)
    assert sorted(each.status for each in result.candidates) == ["beaten", "chosen"]
    assert [each.form for each in result.sources] == ["merged", "merged"]
    assert (result.gains[-1].name == f"{result.compiler}, level: -O3") == (winner == "clang")
    again = build_program(source, profile=result.profile)
    assert (again.plain_compiler, again.speedup, again.notes) == (
        result.plain_compiler,
        speedup,
        (),
    )
    assert again.plain_compiler.startswith("gcc")


def test_a_failed_trial_link_falls_back(source, build_program, monkeypatch):
    real = os.path.realpath(probes.probe("clang").value.path)
    broken = helpers.script(
        "bin/clang-99",
        f'case "$*" in *runtime.o*trial) echo "error: no linker" >&2; exit 1;; esac; exec {real} "$@"',
    )
    Path("bin/llvm-profdata").symlink_to(Path(real).with_name("llvm-profdata"))
    monkeypatch.setenv("PATH", f"{broken.parent}:{os.environ['PATH']}")
    (note,) = build_program(source).notes
    assert "cannot link instrumented code: error: no linker" in note


@pytest.mark.parametrize("mistake", ["train", "build"])
def test_the_users_mistake_is_not_blamed_on_a_compiler(source, build_program, mistake):
    with pytest.raises(CommandError, match="the plain build failed") as caught:
        build_program(source, **{mistake: "no-such-program"})
    assert "clang" not in str(caught.value)


def test_a_static_function_that_only_assembly_names_does_not_break_the_build(source, build_program):
    alias = '__asm__(".set marked, right_step; .globl marked");'
    helpers.edit(source / "steps.c", "#ifndef", f"{alias}\n#ifndef")
    call = "    extern void marked(long);\n    marked(argc);\n"
    helpers.edit(source / "main.c", "    return 0;", f"{call}    return 0;")
    result = build_program(source, compiler="gcc", option="CFLAGS=-O2 -flto-partition=max")
    assert helpers.output(result.artifact / "bin/counter", "cold") == "right"


def test_a_project_that_clang_cannot_build_gets_gcc(source, build_program):
    only_with_clang(source, "#error for gcc alone")
    result = build_program(source)
    assert result.compiler.startswith("gcc")
    assert any("is out" in note and "for gcc alone" in note for note in result.notes)


def test_no_lto_turns_clangs_off_and_the_report_credits_none(source, build_program):
    only_with_clang(source, "#define COST 0.5")
    result = build_program(source, lto=False)
    assert not any("lto" in flag for flag in result.flags)
    assert [each.name for each in result.gains] == ["the profile", f"{result.compiler}, level: -O3"]
    with pytest.raises(UsageError, match="--lto"):
        build_program(source, profile=result.profile, lto=True)


@pytest.mark.skipif(not shutil.which("gcc-11") or not shutil.which("gcc-12"), reason="two gccs")
def test_c_gets_the_newest_gcc_and_is_compared_with_the_systems(source, build_program, monkeypatch):
    helpers.script("bin/gcc", 'exec gcc-11 "$@"')
    monkeypatch.setenv("PATH", f"{Path('bin').resolve()}:{os.environ['PATH']}")
    only_with_clang(source, "#error for gcc alone")
    result = build_program(source)
    assert (result.plain_compiler[:6], result.compiler[:6]) == ("gcc 11", "gcc 12")
    again = build_program(source, profile=result.profile)
    assert (again.plain_compiler, again.notes) == (result.plain_compiler, ())


def test_clang_raises_o2_to_o3_and_leaves_a_lower_level(source, build_program):
    flags = "-g -grecord-command-line -c"
    command = f"$CC -O1 {flags} steps.c && $CC -O2 {flags} main.c && $CC *.o -o counter"
    result = build_program(source, build=command, compiler="clang")
    calls = re.findall(
        rb"[^\0]* -fprofile-use[^\0]*", (result.artifact / "bin/counter").read_bytes()
    )
    levels = {re.search(rb"(\w+)\.c\b", each)[1]: re.findall(rb"-O\d", each)[-1] for each in calls}
    assert levels == {b"main": b"-O3", b"steps": b"-O1"}


@pytest.mark.parametrize("cases", [5, 60])
def test_clang_lays_out_an_interpreters_loop_in_its_one_candidate(source, build_program, cases):
    body = "".join(f"case {n}: return x * {n + 2} ^ x >> {n % 7};" for n in range(cases))
    function = f"long operate(int code, long x) {{\nswitch (code) {{{body}}}\nreturn 0;\n}}\n"
    helpers.edit(source / "steps.c", "#ifndef", f"{function}#ifndef")
    by_gcc, by_clang = sorted((e.recipe for e in build_program(source).candidates), reverse=True)
    assert "-mllvm" not in by_gcc
    assert ("-tail-dup-size" in by_clang) == (cases == 60)
    assert ("ext-tsp" in by_clang) == (int(by_clang.split()[1].partition(".")[0]) >= 18)
