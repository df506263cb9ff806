"""`pgo.instrument`, and `pgo.build --counts`."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import helpers
from helpers import edit, output
from hotforge import pgo
from hotforge.core import UsageError
from hotforge.pgo.exporting import exporting
from hotforge.pgo.settings import ExportSettings

pytestmark = [pytest.mark.requires("gcc"), pytest.mark.slow]
QUICK = {"metric": "stdout", "budget": 0.01}


def count(instrumented, folder, *arguments):
    """Run a copy of the build, with nothing but the one variable."""
    deployed = shutil.copytree(instrumented.artifact, "deployed", symlinks=True, dirs_exist_ok=True)
    output(f"{deployed}/bin/counter", *arguments, env={"HOTFORGE_COUNTS": folder})
    shutil.rmtree(deployed)


def counts_of(result):
    return {each.name: each.count for each in pgo.inspect(result.profile).hottest}


def test_weighted_counts_from_folders_and_archives_add_to_a_training(compiler, monkeypatch):
    monkeypatch.chdir(helpers.program("make"))
    instrumented = pgo.instrument(out="canary", compiler=compiler)
    assert instrumented.artifact == Path("canary/counter-instrumented").resolve()
    count(instrumented, "one: é", "left", "1000")
    shutil.make_archive("earlier", "gztar", "one: é")
    count(instrumented, "one: é", "left", "1000")
    count(instrumented, "two", "left", "70000")
    saved = next(Path("two").glob("*.hfcounts"))
    Path("two/cut.hfcounts").write_bytes(saved.read_bytes()[:-1])
    shutil.make_archive("two", "zip", "two")
    given = ["one: é", "earlier.tar.gz", "two.zip:0.5"]
    result = pgo.build(counts=given, train="counter left 100", eval="counter", **QUICK)
    counters = {"gcc": 2, "clang": 1}[compiler]
    assert counts_of(result)["left_step"] == counters * 2 * (2000 + 35000 + 100)
    assert (result.verified, result.compiler) == (True, instrumented.compiler)
    assert output(result.artifact / "bin/counter", "cold") == "right"
    skipped = sorted(note for note in result.notes if note.startswith("skipped"))
    assert skipped[0].startswith("skipped earlier.tar.gz/")
    assert "also in one: é/" in skipped[0]
    assert skipped[1:] == ["skipped two.zip/cut.hfcounts: it is cut off or damaged"]
    wanted = ExportSettings(profile=(str(result.profile),), source=".")
    assert exporting.export(wanted).applied_share > 0.999


def test_counts_of_other_builds_are_never_used_in_silence():
    source = helpers.program("make")
    count(pgo.instrument(source), "old", "left", "1000")
    edit(source / "steps.c", "i < count;", "i < count && sink != 77777;")
    os.utime(source / "steps.c", (2**31 - 9,) * 2)
    with pytest.raises(UsageError, match=r"from other source.* are stale, in walk"):
        pgo.build(source, counts="old")
    count(pgo.instrument(source), "new", "right", "1000")
    result = pgo.build(source, counts=["old", "new"])
    assert any(note.startswith("skipped old/") and "another build" in note for note in result.notes)
    assert "left_step" not in counts_of(result)
    # With no command to compare, only the profile is used.
    assert (result.verified, result.comparison, "-flto" in result.recipe) == (False, None, False)
    with pytest.raises(UsageError, match="built with another --cflags"):
        pgo.build(source, counts="new", cflags="-DCOST=2")
    with pytest.raises(UsageError, match=r"counts are from counter .*gcc.*, and this is clang"):
        pgo.build(source, counts="new", compiler="clang")


def test_an_instrumented_wheel_has_a_version_of_its_own(tiny):
    wheel = pgo.instrument(tiny).artifact
    assert "+instrumented-" in wheel.name
    output(sys.executable, "-m", "installer", "--validate-record=all", "-d", "root", wheel)
    site = next(Path("root").rglob("*.dist-info")).parent.resolve()
    code = "import importlib.metadata as m, tiny; tiny.left(100000); print(m.version('tiny'))"
    env = {"HOTFORGE_COUNTS": os.path.abspath("counts")}
    assert output(sys.executable, "-c", code, cwd=site, env=env).endswith("+instrumented")
    result = pgo.build(tiny, counts="counts", eval=helpers.EVAL, **QUICK)
    assert "instrumented" not in result.artifact.name
    assert helpers.mark_of(result.artifact).endswith("right")


@pytest.mark.requires("rust.profdata")
def test_rust(monkeypatch):
    monkeypatch.setenv("CARGO_NET_OFFLINE", "true")
    crate = shutil.copytree(helpers.PROJECTS / "cargo", "counter")
    instrumented = pgo.instrument(crate, lto=False)
    for _ in range(2):
        count(instrumented, "counts", "left", "1000")
    program = instrumented.artifact / "bin/counter"
    assert len(subprocess.run([program], capture_output=True).stderr.splitlines()) == 1
    counts = counts_of(pgo.build(crate, counts="counts", eval="counter", **QUICK))
    assert [number for name, number in counts.items() if "step" in name.split("::")] == [2000]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"counts": "perf.data"}, "recorded by perf.*pgo.instrument"),
        ({"profile": "perf.data"}, "recorded by perf.*pgo.instrument"),
        ({"counts": "absent"}, "there are no counts at 'absent'"),
        ({"counts": "other"}, "has no counts that can be used.*skipped other/a.gcda"),
        ({"counts": "other:0"}, "weight of other cannot be 0"),
        ({"counts": "other:-1"}, "weight of other cannot be -1"),
        ({"counts": "other", "profile": "perf.data"}, "has its counts already"),
        ({"counts": "other", "bolt": True}, "add --train"),
    ],
)
def test_what_cannot_be_used_is_refused_before_any_build(settings, said):
    helpers.write(".", perf_data="PERFILE2", other__a_gcda="")
    with pytest.raises(UsageError) as caught:
        pgo.build(helpers.program("make"), **settings)
    assert re.search(said, f"{caught.value.cause} {caught.value.fix}", re.S)
