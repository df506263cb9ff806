import json
import subprocess
import sys
from pathlib import Path

import pytest


def test_run_keeps_arguments_and_status_and_report_counts_calls(hotforge):
    Path("app.py").write_text(
        "import sys\ndef f(): pass\nf(); f()\nprint(sys.argv[1:]); sys.exit(5)"
    )
    args = ("scorep.run", "--builtin", "--out", "out", "--", "app.py", "a b", "--help")
    assert hotforge(*args, status=5).stdout == "['a b', '--help']\n"
    document = json.loads(hotforge("scorep.report", "--input", "out", "--json").stdout)
    assert {each["name"]: each["calls"] for each in document["regions"]}["__main__:f"] == 2
    assert "__main__:f" in hotforge("scorep.report", "--input", "out", "--html", "f.html").stdout
    assert "__main__:f" in Path("f.html").read_text()


@pytest.mark.usefixtures("scorep_stand_in")
def test_scorep_subsystem(hotforge):
    assert Path(json.loads(hotforge("scorep.subsystem", "--json").stdout)["path"]).is_file()


def test_run_with_json_keeps_stdout_for_the_document(hotforge):
    Path("app.py").write_text("import scorep, sys\nprint('own'); sys.exit(int(sys.argv[1]))")
    flags = ("scorep.run", "--builtin", "--nopython", "--instrumenter-type", "trace", "--json")
    finished = hotforge(*flags, "--", "app.py", "0")
    document = json.loads(finished.stdout)
    assert (document["sink"], document["status"], "own\n" in finished.stderr) == (
        "builtin",
        0,
        True,
    )
    assert Path(document["out"], "traces.otf2").samefile(document["trace"])
    assert json.loads(hotforge(*flags, "--", "app.py", "5", status=5).stdout)["status"] == 5
    refused = hotforge(*flags, "--out", document["out"], "--", "app.py", "0", status=2)
    assert "exists already" in json.loads(refused.stdout)["error"]["cause"]


@pytest.mark.slow
def test_run_with_json_passes_sigterm_on():
    Path("app.py").write_text("import time\nprint('ready', flush=True); time.sleep(600)")
    command = [sys.executable, "-m", "hotforge.cli", "scorep.run", "--builtin", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "--", "app.py"], **pipes) as process:
        assert "ready\n" in process.stderr
        process.terminate()
        document = json.loads(process.communicate()[0])
    assert (process.returncode, document["status"]) == (143, 143)
    assert Path(document["trace"]).is_file()


@pytest.mark.slow
def test_report_against_an_earlier_run_that_was_killed(hotforge):
    head = "import os, time\ndef a(s): time.sleep(s)\ndef b(s): time.sleep(s)\ndef c(): pass\n"
    Path("old.py").write_text(f"{head}a(0.6); b(0); c(); os.kill(os.getpid(), 9)")
    Path("new.py").write_text(f"{head}a(0); b(0.2); b(0)")
    for name, status in (("old", -9), ("new", 0)):
        flags = ("--builtin", "--no-c-calls", "--include", "__main__:?", "--out", name)
        hotforge("scorep.run", *flags, "--", f"{name}.py", status=status)
    args = ("scorep.report", "--input", "new", "--against", "old")
    _, faster, slower, gone, note = hotforge(*args).stdout.splitlines()
    assert faster.endswith("x faster  __main__:a")
    assert slower.endswith("x slower  __main__:b")
    assert gone.endswith("gone  __main__:c")
    assert note.endswith("old: The trace is cut short. Killed or still running: Rank 0")
    a, b, _ = json.loads(hotforge(*args, "--json").stdout)["against"]["changes"]
    assert a["seconds"] == a["after"]["exclusive"] - a["before"]["exclusive"] < 0
    assert (b["before"]["calls"], b["after"]["calls"]) == (1, 2)


def test_a_report_may_be_piped_into_a_reader_that_leaves(hotforge):
    Path("empty.py").touch()
    hotforge("scorep.run", "--builtin", "--out", "trace", "--", "empty.py")
    command = [sys.executable, "-m", "hotforge.cli", "scorep.report", "--input", "trace"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as report:
        report.stdout.close()
        assert (report.stderr.read(), report.wait()) == (b"", 0)


def test_report_shows_the_imbalance_with_each_child_under_its_rank(hotforge, monkeypatch):
    Path("app.py").write_text(
        "import os, time\ndef work(): time.sleep(0.2)\n"
        "if os.environ['RANK'] == '1': os.wait() if os.fork() else work()"
    )
    monkeypatch.setenv("WORLD_SIZE", "2")
    for rank in "01":
        monkeypatch.setenv("RANK", rank)
        hotforge("scorep.run", "--builtin", "--include", "*:work", "--out", "out", "--", "app.py")
    document = json.loads(hotforge("scorep.report", "--input", "out", "--json").stdout)
    (work,) = (each["inclusive"] for each in document["imbalance"])
    assert (document["ranks"], work["least"], work["slowest_rank"]) == (2, 0, 1)
    assert work["greatest"] == 2 * work["mean"] >= 0.2
    *_, title, _, row = hotforge("scorep.report", "--input", "out").stdout.splitlines()
    assert "each of 2 ranks" in title
    assert row.endswith(" 1  __main__:work")
