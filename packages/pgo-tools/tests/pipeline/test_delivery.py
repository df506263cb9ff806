import os
import shutil
import subprocess
from pathlib import Path

import pytest

import helpers
from hotforge import pgo
from hotforge.core import UsageError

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


def test_an_output_folder_that_holds_sources_stays_in_the_build(build_program):
    source = helpers.program("cmake")
    (source / "lib").mkdir()
    (source / "steps.c").rename(source / "lib/steps.c")
    result = build_program(
        source, build="$CC -O2 -I. main.c lib/*.c -o counter", out=source / "lib"
    )
    assert output(result.artifact / "bin/counter") == "1"


@pytest.mark.parametrize("kind", ["tree", "wheel"])
def test_two_builds_from_one_bundle_are_the_same_bytes(
    build, build_program, tiny, compiler, kind, monkeypatch
):
    options = {"compiler": compiler, "lto": True}
    if kind == "tree":
        source = helpers.program("cmake")
        helpers.edit(source / "CMakeLists.txt", "TARGETS counter", "TARGETS archived counter")
        helpers.edit(
            source / "steps.c",
            "double cost",
            "const char built[] = __DATE__ __FILE__;\ndouble cost",
        )
        options["option"] = "-DCMAKE_BUILD_TYPE=RelWithDebInfo"
        first = build_program(source, **options)
    else:
        helpers.edit((source := tiny) / "backend.py", '"-fPIC"', '"-fPIC", "-g"')
        first = build(**options)
    elsewhere = shutil.copytree(source, f"far/{source.name}", copy_function=shutil.copy)
    monkeypatch.setenv("HOTFORGE_CACHE_DIR", os.path.abspath("far/cache"))
    second = pgo.build(elsewhere, profile=first.profile, out="far/dist", **options)

    def contents(artifact):
        return (
            sorted(helpers.contents(artifact).values()) if kind == "tree" else artifact.read_bytes()
        )

    assert contents(first.artifact) == contents(second.artifact)
    assert Path("far/dist", first.profile.name).read_bytes() == first.profile.read_bytes()
