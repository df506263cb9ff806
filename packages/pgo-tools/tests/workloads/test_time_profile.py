import os
import random
from collections import Counter, defaultdict

import pytest

import helpers
from hotforge.pgo.monitor import sampling
from hotforge.pgo.pipeline import project
from hotforge.pgo.settings import HotspotSettings

pytestmark = pytest.mark.requires("gcc")


def shares(source, *train, **more):
    found = project.find_hotspots(HotspotSettings(source=str(source), train=train, **more))
    assert sum(each.share for each in found.shares) == pytest.approx(1)
    busy = sum(each.share for each in found.shares if each.kind != "waiting")  # Load adds waiting.
    totals = Counter()
    for each in found.shares:
        totals[each.kind] += each.share / busy
        totals[each.kind, each.name] += each.share / busy
    return totals, found


@pytest.fixture(params=["as installed", "forbidden"])
def perf(request, monkeypatch):
    if request.param == "forbidden":
        stand_in = helpers.script("stand-in/perf", "echo No permission >&2; exit 255")
        monkeypatch.setenv("PATH", f"{stand_in.parent}:{os.environ['PATH']}")
    return request.param


def test_time_is_found_in_children_and_in_stripped_binaries(perf):
    churn = helpers.churn()
    totals, found = shares(churn, "sh -c 'exec churn churn'; churn churn; churn churn")
    assert totals["allocator"] > 0.5
    assert totals["own", "churn"] > 0
    assert perf != "forbidden" or found.sampler == "timer"
    # The run must be far longer than a tick of the timer, and than the start of a process.
    assert shares(churn, "churn mix 3000000")[0]["own", "mix"] > 0.5


@pytest.mark.slow
def test_a_library_that_is_not_compiled_is_named_with_the_next_step(perf):
    churn = helpers.churn()
    helpers.output("cc", "-O0", "-shared", "-fPIC", churn / "mix.c", "-o", "libother.so")
    here = churn.parent
    build = f"$CC -O2 main.c -L{here} -Wl,-rpath,{here} -lother -pthread -o churn"
    totals, found = shares(churn, "churn mix 1000000", build=build)
    assert totals["library", "libother.so"] > 0.7
    assert "in libother, which this build does not compile" in " ".join(found.advice)
    assert found.max_speedup < 1.5


@pytest.mark.slow
def test_the_interpreter_page_faults_and_waiting(tiny):
    work = "import time; time.sleep(0.1); sum(range(4 * 10**7)); b'x' * 10**7"
    totals, _ = shares(tiny, helpers.python(work))
    assert totals["interpreter"] > 0.2
    assert totals["kernel", "page faults"] > 0
    assert totals["waiting"] > 0


def test_perfs_listing_gives_offsets_in_files():
    dice = random.Random(0)
    lines, expected = [], defaultdict(Counter)
    for number in range(50):
        file, start = dice.choice(["/a b/(x).so", "/bin/é"]), (number + 1) << 24
        offset, inside = dice.randrange(9) << 12, dice.randrange(0x5000)
        mapping = f"[{start:#x}(0x5000) @ {offset and hex(offset)} fe:00 1 0]: r-xp {file}"
        lines += [f"PERF_RECORD_MMAP2 7/7: {mapping}", f" 500000  {start + inside:x} ({file})"]
        expected[file][offset + inside] += 500
    found = defaultdict(Counter)
    sampling.add_perf_samples("\n".join(lines), found)
    assert found == expected
