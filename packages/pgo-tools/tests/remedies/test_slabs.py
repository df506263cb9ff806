import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import helpers
from helpers import output
from hotforge import pgo
from hotforge.pgo import assets
from hotforge.pgo.exporting import exporting
from hotforge.pgo.remedies import REMEDIES
from hotforge.pgo.settings import ExportSettings

pytestmark = [pytest.mark.requires("gcc"), pytest.mark.slow]
QUICK = {"metric": "stdout", "budget": 0.01}
OPTION = "slab allocator with huge pages"


def with_and_without(folder, name):
    """The same program with glibc's allocator and with the slabs."""
    how = REMEDIES["slabs"].exported(OPTION)
    common = ["gcc", "-O2", "-fno-builtin", "-pthread", Path(__file__).with_name(name)]
    output(*common, "-o", folder / "plain")
    output(*common, *how.flags, assets.FOLDER / how.source, *how.link_flags, "-o", folder / "slabs")
    return folder / "plain", folder / "slabs"


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    return with_and_without(tmp_path_factory.mktemp("slabs"), "slabs.c")


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    return with_and_without(tmp_path_factory.mktemp("traces"), "traces.c")


@pytest.mark.parametrize("use", ["contents", "limit", "foreign-break"])
def test_blocks_keep_their_contents_and_limits_are_met(programs, use):
    assert [output(each, use) for each in programs] == ["0", "0"]


@pytest.mark.parametrize(
    "use",
    [
        "idle",
        "idle-after-many-sizes",
        "records-then-large",
        "small-then-large",
        "large-then-small",
        "small-then-aligned",
        "size-after-size",
        "late-thread",
        "rounds-then-huge",
        "rounds-then-idle",
        "untouched",
        "threads",
    ],
)
def test_memory_stays_near_glibcs(programs, use):
    plain, slabs = (int(output(each, use)) for each in programs)
    assert slabs <= plain * 1.15 + 10


def test_the_peak_does_not_depend_on_that_of_the_process_that_starts_the_program(programs):
    large = "import os, sys; held = b'x' * (300 << 20); os.execv(sys.argv[1], sys.argv[1:])"
    plain, slabs = (
        int(output(sys.executable, "-c", large, each, "records-then-large")) for each in programs
    )
    assert slabs <= plain * 1.15 + 10


@pytest.mark.parametrize("seed", range(1, 17))
def test_the_peak_of_a_random_trace_stays_near_glibcs(traces, seed):
    plain, slabs = (int(output(each, str(seed), "32")) / 1024 for each in traces)
    assert slabs <= plain * 1.15 + 10


@pytest.mark.parametrize(("count", "size"), [("100", "50000"), ("10000", "480"), ("50000", "90")])
def test_the_heap_does_not_shrink_and_grow_in_each_round(programs, count, size):
    plain, slabs = (int(output(each, "rounds", count, size)) for each in programs)
    assert slabs <= plain * 4  # The page faults of 4 rounds in 100.


@pytest.mark.parametrize(
    "use", ["twice", "twice-when-empty", "middle", "middle-resized", "middle-of-reused"]
)
def test_freeing_what_is_no_block_in_use_aborts(programs, use):
    ended = subprocess.run([programs[1], use], capture_output=True, text=True)
    assert ended.returncode == -signal.SIGABRT
    assert ended.stderr.startswith(("free()", "realloc()", "double free", "munmap_chunk()"))


def test_the_slabs_give_way_to_a_preloaded_allocator_and_to_glibcs_settings(programs):
    code = "void *__libc_malloc(unsigned long); void *malloc(unsigned long n) { return __libc_malloc(n + 100); }"
    output("gcc", "-shared", "-fPIC", helpers.write(".", own_c=code) / "own.c", "-o", "own.so")
    assert output(programs[1], "size", env={}) == "16"
    for env in ({"LD_PRELOAD": os.path.abspath("own.so")}, {"MALLOC_PERTURB_": "1"}):
        assert output(programs[1], "size", env=env) == output(programs[0], "size", env=env)


def test_glibcs_heap_checker_gets_every_call(programs, traces):
    env = {"LD_PRELOAD": "libc_malloc_debug.so.0", "MALLOC_CHECK_": "3"}
    assert output(programs[1], "size", env=env) == output(programs[0], "size", env=env)
    assert int(output(traces[1], "3", "1", env=env))


def test_a_program_may_bring_its_own_aligned_alloc():
    code = "void *aligned_alloc(unsigned long a, unsigned long n) { return 0; } int main() { return !!aligned_alloc(8, 8); }"
    how, source = REMEDIES["slabs"].exported(OPTION), helpers.write(".", main_c=code) / "main.c"
    output("gcc", *how.flags, source, assets.FOLDER / how.source, *how.link_flags, "-o", "main")
    output("./main")


def test_the_time_profile_calls_for_them_and_the_bundle_and_the_export_repeat_them(monkeypatch):
    churn = helpers.churn()
    result = pgo.build(churn, train="churn churn && churn mix", eval="churn", **QUICK)
    assert [each.name.partition(", ")[2] for each in result.candidates] == ["default", OPTION]
    (remedy,) = result.remedies
    assert [(gain.name, round(gain.factor, 2)) for gain in result.gains] == [
        ("the profile", 1),
        (OPTION, 1.5),
    ]
    assert remedy.price in result.summary.read_text()
    program = result.artifact / "bin/churn"
    if helpers.has_huge_pages_on_request():
        assert [output(program, what) for what in ("huge", "arena")] == ["1", "0"]

    def again(**flags):
        return pgo.build(churn, profile=result.profile, out="again", **flags).artifact / "bin/churn"

    assert again().read_bytes() == program.read_bytes()
    assert output(again(allocator="system")) == "24"
    assert [output(again(huge_pages=False), what) for what in ("size", "huge")] == ["16", "0"]

    monkeypatch.chdir(churn)
    exporting.export(ExportSettings(profile=(str(result.profile),)))
    subprocess.run(". pgo/env.sh && make", shell=True, check=True)
    assert output(churn / "bin/churn", env={"LD_LIBRARY_PATH": churn / "lib"}) == "16"


def test_the_report_says_why_they_are_ruled_out():
    churn = helpers.churn()
    with (churn / "mix.c").open("a") as file:
        file.write("int malloc_trim(unsigned long); void rest(void) { malloc_trim(0); }\n")
    result = pgo.build(churn, train="churn churn && churn mix", eval="churn", **QUICK)
    assert result.remedies == ()
    assert "ruled out for bin/churn: libmix.so.1 calls malloc_trim" in result.summary.read_text()


def test_slabs_alone_are_tried_where_huge_pages_lose():
    if not helpers.has_huge_pages_on_request():
        pytest.skip("this machine gives no huge pages on request")
    churn = helpers.churn()
    training = "churn churn && churn faults && churn sets"
    result = pgo.build(churn, train=training, eval="churn costly-huge-pages", **QUICK)
    tried = [each.name.partition(", ")[2] for each in result.candidates]
    assert tried == ["default", OPTION, "slab allocator"]
    assert (result.gains[-1].name, round(result.gains[-1].factor, 2)) == ("slab allocator", 1.5)
    assert [output(result.artifact / "bin/churn", each) for each in ("size", "huge")] == ["16", "0"]
