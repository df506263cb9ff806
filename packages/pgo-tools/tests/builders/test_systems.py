import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

import helpers
from helpers import edit
from hotforge.core import HotforgeError, MissingError, UsageError
from hotforge.pgo import builders

pytestmark = pytest.mark.slow

RIGHT_IS_COLD = 'test "$(counter cold)" = right'


def output(*command):
    return subprocess.check_output(command, text=True, env={}).strip()


@pytest.mark.parametrize("system", ["cmake", "meson", "make", "autotools"])
def test_each_system_gives_a_tree_that_runs_anywhere(build_program, system):
    """test_packages.py builds the same projects with clang."""
    source = helpers.program(system)
    for program in builders.SYSTEMS[system].programs(source):
        if not shutil.which(program):
            helpers.lacking(program)
    before = sorted(source.rglob("*"))
    result = build_program(source, cflags="-DCOST=0.5", check=RIGHT_IS_COLD)
    assert (result.system, result.speedup, result.notes) == (system, 2, ())
    assert result.artifact == Path("dist/counter").resolve()
    moved = result.artifact.rename("else where")
    assert output(moved / "bin/counter", "cold") == "right"
    assert os.listdir(moved / "bin") == ["counter"]
    assert (moved / "include/steps.h").exists() == (system in ("cmake", "autotools"))
    assert sorted(source.rglob("*")) == before


def test_make_never_installs_where_destdir_is_ignored(build_program, monkeypatch):
    monkeypatch.setenv("ESCAPE", str(Path("escaped").resolve()))
    assert build_program(helpers.program("make")).artifact
    assert not Path("escaped").exists()


def test_a_program_from_the_users_own_build_is_not_taken_as_up_to_date(build_program):
    source = helpers.program("make")
    subprocess.run(["make", "-C", source], check=True, capture_output=True)
    shutil.copy(source / "counter", source / "left-over")
    result = build_program(source, check=RIGHT_IS_COLD)
    assert os.listdir(result.artifact / "bin") == ["counter"]


@pytest.mark.parametrize("place", ["counter", '"$PREFIX/bin/counter"'])
def test_a_build_command(build_program, place):
    command = f'mkdir "$PREFIX/bin" && $CC -O2 main.c steps.c -o {place}'
    result = build_program(helpers.program("cmake"), build=command, check=RIGHT_IS_COLD)
    assert result.system == "command"
    assert output(result.artifact / "bin/counter", "left", "3") == "3"


def test_a_program_that_is_installed_under_two_names_gets_the_profile_and_its_remedy(build_program):
    command = "$CC -O2 main.c steps.c -o counter && cp counter twin"
    train = "counter left 100000; twin left 100000"
    result = build_program(helpers.program("make"), build=command, train=train, allocator="slabs")
    programs = result.artifact / "bin/counter", result.artifact / "bin/twin"
    assert [output(each, "cold") for each in programs] == ["right", "right"]


def test_a_program_called_by_its_path_in_the_checkout_gets_the_fix(build_program):
    with pytest.raises(HotforgeError, match="not found") as caught:
        build_program(helpers.program("make"), train="./counter/counter left 1")
    assert "bare name" in caught.value.fix


def test_a_source_that_goes_through_assembly_keeps_its_plain_object(build_program):
    command = "$CC -O2 -S steps.c && $CC -O2 -ocounter main.c steps.s"
    result = build_program(helpers.program("cmake"), build=command, lto=True)
    assert [each.path for each in result.sources] == ["main.c"]
    assert output(result.artifact / "bin/counter", "cold") == "left"


def test_system_overrides_detection_and_options_reach_it(build_program):
    source = helpers.program("make", helpers.program("cmake"))
    assert builders.detect(source).name == "cmake"
    result = build_program(source, system="make", option="CFLAGS=-O2 -DCOST=7")
    assert {*result.comparison.baseline_samples, *result.comparison.candidate_samples} == {7}


def test_settings_for_python_tools_do_not_make_a_python_project():
    source = helpers.program("meson")
    (source / "pyproject.toml").write_text("[tool.hotforge.pgo]\ntrain = 'counter'")
    assert builders.detect(source).name == "meson"


def test_an_archive_builds_and_its_bundle_rebuilds_without_training(build_program):
    with tarfile.open("counter_1.0.orig.tar.gz", "w:gz") as archive:
        archive.add(helpers.program("make"), "counter-1.0")
    first = build_program("counter_1.0.orig.tar.gz")
    assert first.artifact.name == "counter_1.0"
    again = build_program("counter", profile=first.profile, train=(), check=RIGHT_IS_COLD)
    assert again.profiled_functions == first.profiled_functions == 3


@pytest.mark.parametrize(
    ("change", "message"), [("train", "did not load hotforge's build"), ("eval", "did not run it")]
)
def test_commands_that_miss_the_program_are_loud(build_program, change, message):
    with pytest.raises(HotforgeError, match=message):
        build_program(helpers.program("make"), **{change: "echo 1"})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"system": "cmkae"}, "did you mean cmake"),
        ({"system": "make", "build": "make"}, "give just --build"),
        ({"repair": True}, "is for wheels"),
        ({"system": "cargo", "compiler": "gcc"}, "builds with rustc"),
    ],
)
def test_flags_that_do_not_fit_are_refused(build_program, change, message):
    with pytest.raises(UsageError, match=message):
        build_program(helpers.program("make"), **change)


def test_the_systems_programs_are_missed_with_the_rest(build_program, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    with pytest.raises(MissingError, match=r"(?s)compiler.*meson.*ninja.*llvm-bolt"):
        build_program(helpers.program("meson"), bolt=True)


def test_make_generates_again_what_is_older_than_its_prerequisite(build_program):
    source = helpers.program("make")
    edit(
        source / "Makefile",
        "steps.c\n\t$(CC) $(CFLAGS)",
        "steps.c cost.h\n\t$(CC) -include cost.h $(CFLAGS)",
    )
    with (source / "Makefile").open("a") as stream:
        stream.write("cost.h: cost.txt\n\tcp $< $@\n")
    (source / "cost.h").write_text("#define COST 1\n")
    os.utime(source / "cost.h", (10**9, 10**9))
    (source / "cost.txt").write_text("#define COST 5\n")
    assert output(build_program(source).artifact / "bin/counter") == "5"


def test_file_names_need_not_be_utf8(build_program, compiler):
    source = helpers.program("cmake")
    (source / "steps.c").rename(source / os.fsdecode(b"st\xe9ps.c"))
    result = build_program(
        source, compiler=compiler, build="$CC -O2 main.c st*ps.c -o counter", check=RIGHT_IS_COLD
    )
    assert not result.notes


@pytest.mark.requires("gcc")
@pytest.mark.parametrize("static", ["-static", "-static-pie"])
def test_a_static_program_with_an_ifunc(build_program, static):
    source = helpers.program("cmake")
    resolver = """
static int one(void) { return 1; }
static int (*choose(void))(void) { return one; }
int chosen(void) __attribute__((ifunc("choose")));
double cost(void) { return chosen(); }"""
    edit(source / "steps.c", "double cost(void) { return COST; }", resolver)
    result = build_program(
        source, compiler="gcc", build=f"$CC -O2 {static} main.c steps.c -o counter"
    )
    assert output(result.artifact / "bin/counter") == "1"


def test_a_cython_wheel(build):
    source = shutil.copytree(helpers.PROJECTS / "cython", "collatz-src")
    train = "python -c 'import collatz; print(sum(map(collatz.steps, range(1, 999))))'"
    result = build(source=source, train=train, eval=train.replace("999", "500"))
    assert result.artifact.name.startswith("collatz-1.0-")
    assert not result.notes
