import json
import shutil
import subprocess
from pathlib import Path

import pytest

import helpers
from hotforge import pgo, probes
from hotforge.core import HotforgeError, MissingError, UsageError
from hotforge.pgo.comparison import Method
from hotforge.pgo.llvm import pipeline, plan

pytestmark = [pytest.mark.one_python, pytest.mark.requires("gcc.cxx")]
QUICK = Method(metric="wall", higher_is_better=False, budget=0.001, timeout=60)


@pytest.fixture(autouse=True)
def _tree():
    if not shutil.which("ninja") or not shutil.which("cmake"):
        helpers.lacking("cmake and ninja")
    shutil.copytree(helpers.PROJECTS / "llvm", "llvm project")


def run(**options):
    return pipeline.execute(plan.make(plan.Request(source="llvm project", **options), QUICK))


def test_clang_is_trained_on_c_and_cxx_and_its_profile_is_named_by_revision(compiler):
    result = run(compiler=compiler, revision="500000", out="my dist")
    assert (result.profile.name.split(".")[0], result.same_output) == (
        "llvm-profdata-r500000",
        True,
    )
    assert json.loads(Path(f"{result.profile}.json").read_text())["compiler"] == result.compiler
    Path("input").write_text("ab {")
    assert subprocess.check_output([result.artifact, "-c", "input"]) == b"4\n"
    assert result.artifact.read_bytes() != Path("my dist/llvm-work/plain/bin/clang").read_bytes()
    assert "not found" not in Path("my dist/llvm-work/optimised.log").read_text()
    hottest = {each.name.partition("(")[0] for each in pgo.inspect(result.profile).hottest}
    assert {"weigh", "is_blank"} <= hottest


@pytest.mark.requires("clang.cxx", "linkers.lld", "bolt")
def test_thinlto_and_bolt():
    result = run(thinlto=True, bolt=True)
    assert (result.revision, result.same_output) == ("1.2.3", True)
    assert b".bolt.org.text" in result.artifact.read_bytes()


def test_a_run_that_stopped_goes_on_and_a_changed_source_starts_anew():
    train = ["echo >> trainings; test -e go && clang -c trainings"]
    with pytest.raises(HotforgeError, match="training failed"):
        run(train=train)
    Path("go").touch()
    log = Path("dist/llvm-work/instrumented.log")
    before = log.read_text()
    run(train=train, eval="true")
    run(train=train, eval="clang")
    assert (log.read_text(), Path("trainings").read_text()) == (before, "\n\n")
    helpers.edit(Path("llvm project/llvm/lib/Support/blank.c"), "' '", "'_'")
    run(train=train, eval="true")
    assert Path("trainings").read_text() == "\n\n\n"


def test_training_that_misses_the_tool_and_output_that_differs_are_loud():
    with pytest.raises(HotforgeError, match="never ran"):
        run(train=["true"])
    with pytest.raises(HotforgeError, match="prints something else"):
        run(eval='cksum < "$(command -v clang)"')
    assert not Path("dist/bin").exists()


def test_disk_and_memory_are_checked_first_and_limit_the_links(monkeypatch):
    def grant(memory):
        values = {"cpus": 64, "memory": memory}
        monkeypatch.setattr(
            probes,
            "probe_all",
            lambda _: {k: probes.Result("ok", v, "") for k, v in values.items()},
        )

    grant(32 << 30)
    monkeypatch.setattr(plan, "_DISK_FACTOR", 0)
    assert plan._room(Path("work").resolve(), 130 << 20, thinlto=False) == (32, 4)
    grant(1 << 30)
    monkeypatch.setattr(plan, "_DISK_FACTOR", 10**9)
    with pytest.raises(MissingError, match=r"(?s)GiB of disk.*GiB of memory"):
        plan._room(Path("work").resolve(), 130 << 20, thinlto=False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"projects": "clnag"}, "did you mean clang"),
        ({"tool": "llc"}, "give --train"),
        ({"work": "llvm project"}, "left alone"),
        ({"define": ["X"]}, "NAME=VALUE"),
    ],
)
def test_mistakes_are_found_before_any_build(options, message):
    with pytest.raises(UsageError, match=message):
        run(**options)
