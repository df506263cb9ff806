"""The tasks and flags that find a gain and keep it."""

import json
import os
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

import helpers

pytestmark = [pytest.mark.requires("gcc"), pytest.mark.slow]


def test_hotspots(hotforge):
    train = "churn churn; churn mix 1000000"
    args = ["pgo.hotspots", "--source", helpers.churn(), "--train", train]
    kinds = {each["kind"] for each in json.loads(hotforge(*args, "--json").stdout)["shares"]}
    assert {"own", "allocator"} <= kinds
    assert "lib/libmix.so.1" in hotforge(*args).stdout


def test_a_patch_leaves_the_folder_alone_and_a_broken_one_leaves_the_last_run(hotforge):
    main = """#include <stdio.h>
double cost(void);
int main(void) {
    unsigned sum = 1;
    for (long i = 0; i < 9000000; i++) sum = sum * 3 + sum / (i | 1);
    printf("%u\\n%f\\n", sum, cost());
}
"""
    source = helpers.write("source", main_c=main, cost_c="double cost(void) { return 1; }\n")
    (source / "main.c").rename(source / os.fsdecode(b"not UTF-8 \xe9.c"))
    assert "no earlier run" in hotforge("pgo.try", "--source", source, status=2).stderr
    given = ["--source", source, "--build", "$CC -O2 *.c -o tool", "--train", "tool"]
    assert ".c:5 in main" in hotforge("pgo.hotspots", *given).stdout
    before = helpers.contents(source)

    def tried(new, *flags, old="double cost(void) { return 1; }", status=0):
        Path("fix.diff").write_text(f"--- a/cost.c\n+++ b/cost.c\n@@ -1 +1 @@\n-{old}\n+{new}\n")
        words = ["--source", source, "--patch", "fix.diff", "--metric", "stdout", "--budget", "0.5"]
        return hotforge("pgo.try", *words, *flags, status=status)

    assert "does not apply" in tried("", old="other", status=2).stderr
    assert "cost.c:1" in tried("double cost(void) {", status=1).stderr
    faster = "double cost(void) { return 0.8; }"
    assert json.loads(tried(faster, "--json").stdout)["speedup"] == pytest.approx(1.25)
    assert "is not shown" in tried(faster, "--min-speedup", "1.5", status=1).stderr
    assert helpers.contents(source) == before


def test_an_instrumented_build_takes_the_settings_but_not_their_output_folder(hotforge):
    helpers.write(".", hotforge_toml='[pgo]\nsource = "counter"\nout = "final"\n')
    helpers.program("make")
    tree = Path(json.loads(hotforge("pgo.instrument", "--json").stdout)["artifact"])
    assert tree == Path("instrumented/counter-instrumented").resolve()
    helpers.output(tree / "bin/counter", "left", "9", env={"HOTFORGE_COUNTS": "counts"})
    assert "with the weight 2" in hotforge("pgo.build", "--counts", "counts:2", "--dry-run").stdout


def test_min_speedup_guards_a_build_and_its_bundle_exports(hotforge):
    args = ["pgo.build", "--source", helpers.program("make"), "--train", "counter left 9"]
    args += ["--eval", "counter", "--metric", "stdout", "--cflags", "-DCOST=0.5", "--json"]
    hotforge(*args, "--min-speedup", "1.9", "--allocator", "glibc")
    failed = hotforge(*args, "--min-speedup", "2.1", status=1)
    assert "lower end is 2.000" in failed.stderr
    exported = hotforge("pgo.export", "--profile", json.loads(failed.stdout)["profile"], "--json")
    assert {"env.sh", "hotforge.cmake"} <= {*json.loads(exported.stdout)["files"]}


def test_compare_with_several_metrics_and_a_minimum(hotforge):
    args = ["pgo.compare", "--baseline", "echo rate=2 tail=5", "--metric", "rate:higher"]
    args += ["--metric", "tail:lower", "--candidate"]
    hotforge(*args, "echo rate=3 tail=5", "--min-speedup", "1.4", "--json")
    hotforge(*args, "echo rate=3 tail=5", "--min-speedup", "1.6", status=1)
    assert "tail got worse" in hotforge(*args, "echo rate=3 tail=6", status=1).stderr


@pytest.fixture
def index(monkeypatch):
    """`tiny`'s sdist, and a published wheel of it whose cost is twice that of a new build."""
    source = helpers.project("tiny-1.0")
    with tarfile.open("tiny-1.0.tar.gz", "w:gz") as archive:
        archive.add(source.name)
    Path("index").mkdir()
    shutil.move("tiny-1.0.tar.gz", "index")
    helpers.edit(source / "core.c", "#define MARK 1", "#define MARK 2")
    helpers.output(sys.executable, "-m", "pip", "wheel", "-q", "--no-index", "-w", "index", source)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(Path("index").resolve()))
    return Path("index")


def test_an_application_gets_a_wheelhouse_that_pip_prefers(hotforge, index):
    Path("requirements.txt").write_bytes(b"\xef\xbb\xbftiny==1.0\r\n")
    args = ["pgo.app", "--train", helpers.python("tiny.left(10**8)"), "--metric", "stdout"]
    args += ["--eval", helpers.python("print(tiny.mark())"), "--json"]
    result = json.loads(hotforge(*args, "--requirements", "requirements.txt").stdout)
    (package,) = result["packages"]
    assert (package["name"], package["optimised"], result["speedup"]) == ("tiny", True, 2)
    pip = [sys.executable, "-m", "pip", "install", "-q", "--find-links", "dist", "--target", "site"]
    helpers.output(*pip, "-r", "requirements.txt")
    assert (
        helpers.output(sys.executable, "-c", "import tiny; print(tiny.mark())", cwd="site") == "1.0"
    )

    (index / "tiny-1.0.tar.gz").unlink()
    Path("pylock.toml").write_text(
        'lock-version = "1.0"\n[[packages]]\nname = "tiny"\nversion = "1.0"\n'
        '[[packages]]\nname = "absent"\nversion = "1"\nmarker = "sys_platform == \'win32\'"\n'
    )
    (package,) = json.loads(hotforge(*args, "--fresh").stdout)["packages"]
    assert not package["optimised"]
    assert "downloading the source" in package["detail"]
    assert not [*Path("dist").glob("*.whl")]


@pytest.mark.usefixtures("_any_speed")
def test_without_any_evidence_only_the_profile_is_used_and_the_verdict_says_so(
    hotforge, monkeypatch
):
    monkeypatch.delenv("CC")
    flags = "--source", helpers.churn(), "--train", "churn churn", "--budget", "0.01"
    first, *rest = hotforge("pgo.build", *flags).stdout.splitlines()
    assert first.endswith("unverified")
    assert any(line.startswith("Not verified, behaviour") for line in rest)
    summary = Path("dist/churn.report.md").read_text()
    assert "unverified" in summary.splitlines()[2]
    assert "Optimised build: `gcc" in summary
    assert not any(word in summary for word in ("-flto", "slab allocator", "candidates"))


@pytest.mark.usefixtures("_any_speed")
def test_no_secret_is_in_anything_that_people_share(hotforge):
    cflags = "--cflags=-DSERVER=https://me:hunter1@example.invalid -DAPI_TOKEN='hunter 2'"
    source = "--source", helpers.program("make")
    train = "--train", "API_KEY='hunter3' counter left 9 # --password hunter4"
    flags = *source, cflags, *train, "--option=TOKEN=hunter5", "--budget", "0.01", "--json"
    said = [hotforge("pgo.build", *flags), hotforge("pgo.build", *flags, "--dry-run")]
    profile = json.loads(said[0].stdout)["profile"]
    said.append(hotforge("pgo.export", "--profile", profile))
    shared = [each.stdout + each.stderr for each in said]
    shared.append(zipfile.ZipFile(profile).read("manifest.json"))
    shared += [*helpers.contents("dist").values(), *helpers.contents("pgo").values()]
    assert not [each for each in shared if "hunter" in str(each)]
    assert said[-1].stdout.count("held a secret") == 2
    refused = hotforge("pgo.build", *source, "--profile", profile, status=2)
    assert "whose secret it does not hold" in refused.stderr
    hotforge("pgo.build", *source, "--profile", profile, cflags)
