import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import helpers
from helpers import EVAL, TRAIN

BUILD = ("pgo.build", "--source", "tiny-src", "--train", TRAIN)
COMPARED = (*BUILD, "--eval", EVAL, "--metric", "stdout")


@pytest.fixture(autouse=True)
def _project():
    helpers.project()


def test_build_prints_one_json_document_and_progress_apart(hotforge):
    finished = hotforge(*COMPARED, "--cflags", "-DMARK=2", "--json")
    result = json.loads(finished.stdout)
    assert (result["schema"], result["verdict"], result["speedup"]) == (1, "faster", 2)
    assert (result["interval"], result["profiled_share"]) == ([2, 2], pytest.approx(1 / 3))
    assert all(Path(result[name]).is_file() for name in ("artifact", "profile", "report"))
    assert re.search(r"optimised build \(.*\): done", finished.stderr)
    # The commands print nothing but the metric, which may differ.
    unverified = [each["name"] for each in result["checks"] if each["status"] != "passed"]
    assert unverified == ["behaviour", "tests"]
    assert result["verified"] is False


@pytest.mark.slow
def test_eval_is_repeatable_and_each_command_gets_a_figure(hotforge):
    finished = hotforge(*COMPARED, "--eval", "echo 3", "--cflags=-DMARK=2", "--json")
    first, second = json.loads(finished.stdout)["comparison"]["by_command"]
    assert (first["speedup"], second["speedup"], second["command"]) == (2, 1, "echo 3")


@pytest.mark.slow
def test_a_slower_build_exits_1_and_still_gives_its_figures(hotforge):
    finished = hotforge(*COMPARED, "--cflags=-DMARK=0.5", "--json", status=1)
    result = json.loads(finished.stdout)
    assert (result["verdict"], result["artifact"]) == ("slower", None)
    assert "is slower than the plain one" in finished.stderr


def test_a_dry_run_prints_the_plan_from_settings_and_builds_nothing(hotforge, own_cache):
    Path("hotforge.toml").write_text('[pgo]\nsource = "tiny-src"\ntrain = ["one", "two"]\n')
    plan = hotforge("pgo.build", "--dry-run").stdout
    assert json.loads(hotforge("pgo.build", "--dry-run", "--json").stdout)["system"] == "wheel"
    assert re.search(r"^\d\. training \(.*\): one; two$", plan, re.MULTILINE)
    assert "comparing on the training command" in plan
    assert not Path("dist").exists()
    assert not [*own_cache.glob("*/logs/*")]


def test_each_switch_has_an_opposite_that_overrides_the_file(hotforge):
    def stages(*flags):
        return json.loads(hotforge(*BUILD, "--dry-run", "--json", *flags).stdout)["stages"]

    Path("hotforge.toml").write_text('[pgo]\ntune = true\nrepair = true\nbudget = "100s"\n')
    assert (stages()["search"], "repair" in stages()) == ("more waves of recipes, for 85 s", True)
    assert not {"search", "repair"} & {*stages("--no-tune", "--no-repair", "--isolation")}


@pytest.mark.slow
def test_a_search_lists_its_candidates(hotforge):
    result = json.loads(hotforge(*COMPARED, "--tune", "--budget", "0.0001", "--json").stdout)
    assert [each["status"] for each in result["candidates"]] == ["chosen"]


def test_compare(hotforge):
    args = ("pgo.compare", "--baseline", "echo 3", "--candidate", "echo 2", "--metric", "stdout")
    assert hotforge(*args).stdout.startswith("faster: 1.500 times")
    assert json.loads(hotforge(*args, "--json").stdout)["interval"] == pytest.approx([1.5, 1.5])


@pytest.mark.parametrize(
    ("args", "status", "message"),
    [
        (["pgo.biuld"], 2, "did you mean pgo.build"),
        (["pgo.build", "--trian", "x"], 2, "did you mean --train"),
        (["pgo.build", "--train", "python", "x.py"], 2, "quote a value"),
        (["pgo.build", "--out"], 2, "--out needs a value"),
        (["pgo.build"], 2, "give --train"),
        (["cache.prune", "--all", "--dry"], 2, "--dry-run"),
        (["pgo.compare", "--baseline", "true"], 2, "--candidate"),
        ([*BUILD, "--tune", "--no-tune"], 2, "contradict each other"),
        ([*BUILD, "--budget", "soon"], 2, "--budget cannot be 'soon'"),
        ([*BUILD, "--out", "tiny-src/core.c"], 2, "choose another --out"),
        ([*BUILD, "--cflags=-fnonsense"], 2, "correct --cflags"),
        ([*BUILD, "--compiler", "no-such-cc"], 3, "no-such-cc"),
        (["pgo.compare", "--baseline", "false", "--candidate", "true"], 1, "baseline failed"),
    ],
)
def test_errors_have_their_status_a_cause_and_a_fix(hotforge, args, status, message):
    finished = hotforge(*args, status=status)
    assert finished.stdout == ""
    assert message in finished.stderr
    assert "\nFix: " in finished.stderr
    assert "Traceback" not in finished.stderr


def test_an_error_is_json_too_when_json_was_asked_for(hotforge):
    assert json.loads(hotforge("pgo.build", "--json", status=2).stdout)["error"]["status"] == 2


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_build_leaves_no_process_and_goes_on_next_time(
    hotforge, number, own_cache, monkeypatch
):
    helpers.rig_gcc(monkeypatch, f'echo "$@" >> {Path.cwd()}/calls')
    hang = 'test -e go || test -z "$HOTFORGE_TRAINING_EVENTS" || '
    hang += "{ sleep 600 & echo $! > pid; wait; }"
    args = (*COMPARED, "--train", hang)
    scratch = own_cache / "hotforge-v1/tmp"
    with subprocess.Popen(
        [sys.executable, "-m", "hotforge.cli", *args],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as first:
        pid = helpers.pid_in("pid")
        first.send_signal(number)
    assert first.returncode == (-9 if number == signal.SIGKILL else 130)
    helpers.eventually(lambda: not helpers.alive(pid))
    assert number == signal.SIGKILL or not os.listdir(scratch)
    Path("go").touch()
    second = hotforge(*args)
    assert not os.listdir(scratch)
    assert "wheel:" in second.stdout
    assert len(re.findall(r"/core\.c .*-fprofile-generate", Path("calls").read_text())) == 1


@pytest.mark.slow
@pytest.mark.usefixtures("own_cache")
def test_cache_info_and_prune(hotforge):
    def report(*args):
        return json.loads(hotforge(*args, "--json").stdout)

    assert report("cache.info")["entries"] == 0
    hotforge(*COMPARED)
    held = report("cache.info")
    assert held["kinds"]["runtime"]["entries"] == 1
    assert "runs" not in held["kinds"]
    assert report("cache.prune")["entries"] == 0
    assert report("cache.prune", "--all", "--dry-run") == held == report("cache.prune", "--all")
    assert report("cache.info")["bytes"] == 0


def test_help_imports_none_of_the_packages_that_do_the_work():
    command = [sys.executable, "-X", "importtime", "-m", "hotforge.cli", "--help"]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "pgo.build" in finished.stdout
    assert "--pty" not in finished.stdout
    imported = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
    heavy = {"filelock", "packaging", "nox", "otf2", "distributed", "fsspec"}
    assert imported & {"invoke", "hotforge.npu_build", *heavy} == {"invoke"}
    assert {name for name in imported if "hotforge.pgo." in name} == {"hotforge.pgo.settings"}
