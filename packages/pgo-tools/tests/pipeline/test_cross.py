"""`--target`, with Debian's cross compiler and qemu."""

import os
import platform
from pathlib import Path

import pytest

import helpers
from helpers import edit, output
from hotforge import pgo
from hotforge.core import HotforgeError, MissingError, UsageError
from hotforge.pgo import assets, cross
from hotforge.pgo.remedies import REMEDIES

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="AArch64 is this machine's own"),
]
TARGET = "aarch64-linux-gnu"
TESTS = {
    "cmake": (
        "CMakeLists.txt",
        "install(TARGETS archived)\nenable_testing()\nadd_test(NAME own COMMAND selftest)\n",
    ),
    "meson": ("meson.build", "test('own', executable('own', 'selftest.c', link_with: steps))\n"),
    "make": ("Makefile", "check: counter\n\t./counter left 1\n"),
    "autotools": (
        "Makefile.am",
        "check_PROGRAMS = own\nown_SOURCES = selftest.c steps.c\nTESTS = own\n",
    ),
}


@pytest.fixture(autouse=True)
def tools():
    helpers.require_programs(f"{TARGET}-gcc", "qemu-aarch64")


def emulated(*argv, options=()):
    return output(
        "qemu-aarch64", *options, *argv, env=cross.Cross(TARGET).with_libraries(os.environ)
    )


@pytest.mark.parametrize("system", ["cmake", "meson", "make", "autotools"])
def test_each_system_is_trained_and_verified_and_the_profile_decides_the_code(system):
    source = helpers.program(system)
    name, tests = TESTS[system]
    (source / name).write_text((source / name).read_text() + tests)
    result = pgo.build(source, target=TARGET, train="counter left 100000", keep_plain=True)
    trees = result.plain_artifact, result.artifact
    assert [emulated(tree / "bin/counter", "cold") for tree in trees] == ["left", "right"]
    assert (result.verified, result.comparison, result.candidates) == (True, None, ())
    assert {each.status for each in result.checks} == {"passed"}
    assert "tests" in [each.name for each in result.checks]
    assert "no speed verdict" in result.summary.read_text()


def test_a_script_runs_every_program_and_a_wrong_result_is_refused():
    source = helpers.program("make")
    runner = helpers.script("a runner", 'echo >> runs; exec qemu-aarch64 "$@"')
    settings = {"target": TARGET, "runner": f"'{runner}'", "train": "counter left 100000"}
    saved = pgo.build(source, **settings).profile
    assert len(Path("runs").read_text()) >= 3
    with pytest.raises(UsageError, match="from a build for aarch64") as caught:
        pgo.build(source, profile=saved)
    assert caught.value.fix == f"give --target {TARGET}"
    with pytest.raises(HotforgeError, match="right"):
        pgo.build(source, **settings, eval="counter cold")


def test_counts_from_the_target_need_no_runner_here():
    source = helpers.program("make")
    program = pgo.instrument(source, target=TARGET).artifact / "bin/counter"
    emulated(program, "left", "100000", options=["-E", "HOTFORGE_COUNTS=counts"])
    result = pgo.build(source, target=TARGET, counts="counts")
    assert emulated(result.artifact / "bin/counter", "cold") == "right"


def test_a_remedy_is_linked_in_for_the_target():
    result = pgo.build(
        helpers.churn(), target=TARGET, train="churn", allocator="slabs", ignore_output=".*"
    )
    assert [each.name for each in result.remedies] == ["slab allocator with huge pages"]


def test_a_build_that_ignores_the_cross_compiler_is_refused():
    edit((source := helpers.program("make")) / "Makefile", "CC = gcc", "CC = /usr/bin/gcc")
    with pytest.raises(HotforgeError, match=f"bin/counter, which is not for {TARGET}"):
        pgo.build(source, target=TARGET, train="counter")


@pytest.mark.parametrize(
    ("settings", "error", "said"),
    [
        ({"target": "aarch64-linux"}, UsageError, "--target cannot be"),
        ({"target": "x86_64-linux-gnu"}, UsageError, "this machine's own"),
        ({"target": None, "runner": "env"}, UsageError, "--runner starts"),
        ({"runner": "no-such-runner"}, MissingError, "there is no runner"),
        ({"compiler": "/usr/bin/gcc"}, UsageError, "does not compile for"),
        ({"cpu": "x86-64-v3", "bolt": True}, UsageError, "cannot have --bolt and --cpu"),
        ({"min_speedup": 1.1}, UsageError, "cannot have --min-speedup"),
        ({"allocator": "jemalloc"}, UsageError, "cannot have --allocator"),
    ],
)
def test_what_needs_timings_or_this_processor_is_refused(settings, error, said):
    with pytest.raises(error, match=said):
        pgo.build(helpers.program("make"), train="counter", **{"target": TARGET} | settings)


def with_remedy(name, option, program, *flags):
    how, source = REMEDIES[name].exported(option), Path(__file__).parents[1] / "remedies" / program
    added = [*how.flags, assets.FOLDER / how.source, *how.link_flags]
    output(f"{TARGET}-gcc", "-O2", "-fno-builtin", "-pthread", *flags, source, *added)


def test_the_slabs_assume_no_page_size():
    with_remedy("slabs", "slab allocator with huge pages", "slabs.c")
    assert emulated("a.out", "size") == "16"
    for size in ("4096", "16384", "65536"):
        assert emulated("a.out", "survivors", options=["-p", size]) == size


def test_the_huge_pages_assume_no_page_size():
    with_remedy("allocator", "glibc with huge pages", "arenas.c", "-DROUNDS=8")
    for size in ("4096", "65536"):
        assert emulated("a.out", options=["-p", size]) == "1 0 0"
