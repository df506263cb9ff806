import os
import shutil
import subprocess
from itertools import cycle
from pathlib import Path

import pytest

import helpers
from hotforge import pgo
from hotforge.core import HotforgeError, UsageError
from hotforge.pgo.benchmark import stats
from hotforge.pgo.workloads.shell import Installed

pytestmark = pytest.mark.slow


def output(*command):
    return subprocess.check_output(command, text=True).strip()


def test_a_tree_replaces_only_an_untouched_earlier_one(build_program):
    source = helpers.program("make")
    build_program(source)
    tree = build_program(source, cflags="-DCOST=0.25").artifact
    assert output(tree / "bin/counter") == "0.25"
    (tree / "bin/mine").write_text("precious")
    for out in ("dist", "."):
        with pytest.raises(UsageError, match="left alone"):
            build_program(source, out=out)
    assert (tree / "bin/mine").exists()
    (tree / "bin/mine").rename(tree / "bin/counter")
    with pytest.raises(UsageError, match="bin/counter is not as hotforge wrote it"):
        build_program(source)


def test_a_slower_run_mentions_the_older_tree_beside_its_report(build_program):
    source = helpers.program("make")
    older = build_program(source).artifact
    with pytest.raises(pgo.SlowerError) as caught:
        build_program(source, cflags="-DCOST=2", budget=None)
    assert (
        f"left from an earlier run, and not what this report is of: {older}"
        in caught.value.result.summary.read_text()
    )
    assert output(older / "bin/counter") == "1"


def test_a_build_that_may_be_slower_is_withheld_and_the_reports_say_why(build_program, monkeypatch):
    runs = {
        "plain": cycle([1]),
        "optimised": cycle(2.0**n for each in range(1, 99) for n in (each, -each)),
    }
    monkeypatch.setattr(stats, "LOOKS", (12,))
    monkeypatch.setattr(Installed, "measure", lambda self, meter, name, *_: [next(runs[name])])
    with pytest.raises(pgo.SlowerError, match="vary too much to rule out") as caught:
        build_program(helpers.program("make"), lto=False, fresh=True)
    result = caught.value.result
    assert (result.verdict, result.artifact, result.profile) == ("not-significant", None, None)
    for report in (result.summary, result.report):
        assert "not delivered: the runs vary too much" in report.read_text()


def test_each_timed_command_has_a_figure_and_a_slower_one_puts_the_build_out(build_program):
    source, flags = helpers.program("make"), {"compiler": "gcc", "lto": False}
    result = build_program(source, eval=["counter", "echo 1"], cflags="-DCOST=0.5", **flags)
    figures = [(each.command, each.speedup) for each in result.comparison.by_command]
    assert figures == [("counter", 2), ("echo 1", 1)]
    for text in (result.summary.read_text(), result.report.read_text()):
        assert "Each command" in text
        assert "no tests ran: none were found" in text
    inverse = "counter | awk '{ print 0.01 / $1 }'"
    with pytest.raises(
        HotforgeError, match=r"a timed command is slower: 0\.500 .* in: counter . awk"
    ):
        build_program(source, eval=["counter", inverse], cflags="-DCOST=0.5", **flags)


def test_an_output_folder_that_holds_sources_stays_in_the_build(build_program):
    source = helpers.program("cmake")
    (source / "lib").mkdir()
    (source / "steps.c").rename(source / "lib/steps.c")
    result = build_program(
        source, build="$CC -O2 -I. main.c lib/*.c -o counter", out=source / "lib"
    )
    assert output(result.artifact / "bin/counter") == "1"


@pytest.mark.parametrize(
    ("kind", "compiler", "moves"),
    [
        ("tree", "gcc", True),
        ("tree", "clang", False),
        ("wheel", "gcc", False),
        ("wheel", "clang", True),
    ],
)
def test_two_builds_from_one_bundle_are_the_same_bytes(
    build, build_program, tiny, compiler, kind, moves, monkeypatch
):
    """Debug information and __FILE__ name the source's folder, as in the user's own build."""
    options = {"compiler": compiler, "lto": True}
    if kind == "tree":
        source = helpers.program("cmake")
        helpers.edit(source / "CMakeLists.txt", "TARGETS counter", "TARGETS archived counter")
        stamp = "__DATE__" if moves else "__DATE__ __FILE__"
        helpers.edit(
            source / "steps.c", "double cost", f"const char built[] = {stamp};\ndouble cost"
        )
        options["option"] = f"-DCMAKE_BUILD_TYPE={'Release' if moves else 'RelWithDebInfo'}"
        first = build_program(source, **options)
    else:
        helpers.edit(
            (source := tiny) / "backend.py",
            '"-fPIC"',
            f'"-fPIC", "-g{0 if moves else 2}", "-DNDEBUG"',
        )
        first = build(**options)
    if moves:
        source = shutil.copytree(source, f"far/{source.name}", copy_function=shutil.copy)
    monkeypatch.setenv("HOTFORGE_CACHE_DIR", os.path.abspath("far/cache"))
    second = pgo.build(source, profile=first.profile, out="far/dist", **options)

    def contents(artifact):
        return (
            sorted(helpers.contents(artifact).values()) if kind == "tree" else artifact.read_bytes()
        )

    assert contents(first.artifact) == contents(second.artifact)
    assert Path("far/dist", first.profile.name).read_bytes() == first.profile.read_bytes()
