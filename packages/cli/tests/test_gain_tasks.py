"""The tasks and flags that find a gain and keep it."""

import json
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
