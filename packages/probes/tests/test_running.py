import json
import random
from pathlib import Path

import pytest

from hotforge import probes
from hotforge.core import UsageError
from hotforge.probes import Result, Status, recording, requirements
from hotforge.probes.builtin.compilers import Compiler

pytest_plugins = ["pytester"]

UNRULY = """
import time
def fine(host): return Result(Status.OK, {"version": "2.1"}, "all is well")
def crashes(host): raise SystemExit("oh dear")
def hangs(host): time.sleep(600)
def babbles(host): return 7
"""


def test_plugins_are_found_and_a_bad_one_harms_no_other(plugin):
    plugin(UNRULY, "hangs", "crashes", "babbles", "absent", "fine")
    results = probes.probe_all(["hangs", "crashes", "babbles", "absent", "fine", "cpus"], timeout=1)
    assert [each.status for each in results.values()] == ["unknown"] * 4 + ["ok"] * 2
    assert "oh dear" in results["crashes"].reason
    assert not probes.unmet("fine>=2")


def test_probes_run_side_by_side(plugin):
    source = "import threading\nboth = threading.Barrier(2)\n"
    source += "def a(host): return Result(Status.OK, both.wait(15), '')\nb = a"
    plugin(source, "a", "b")
    assert all(probes.probe_all(["a", "b"]).values())


def test_a_result_is_frozen_and_has_evidence():
    result = probes.probe("memory")
    with pytest.raises(AttributeError):
        result.value = 0
    assert result.evidence[0].startswith("/proc/meminfo: MemTotal")


def test_an_unknown_name_gets_suggestions():
    with pytest.raises(UsageError, match="did you mean cpus"):
        probes.probe("cpu")


RESULTS = {
    "cpus": Result(Status.OK, 4, ""),
    "memory": Result(Status.OK, 8 << 30, ""),
    "container": Result(Status.OK, None, ""),
    "clang": Result(Status.OK, Compiler("17.0.6", "clang", "cc", None, "rt", "pd"), ""),
    "perf": Result(Status.DEGRADED, {"software": True, "hardware": False}, ""),
    "pythons": Result(Status.OK, ({"version": "3.9.1"}, {"version": "3.12.0"}), ""),
    "mpi": Result(Status.MISSING, None, ""),
}
MET = """cpus cpus>=4 cpus=4 cpus<10 memory>=8G memory>8GB memory>=8192Mi clang>=17 clang==17
clang>=9 clang<=17 clang>17.0.5 clang.family==clang perf.software pythons>=3.10 pythons==3.9"""
UNMET = """cpus>4 memory>=8.1G container container==docker clang>17 clang>=17.1 clang.cxx perf
perf.hardware pythons>=3.13 pythons!=3.9 mpi mpi>=1 mpi.vendor"""


@pytest.mark.parametrize("text", MET.split() + UNMET.split())
def test_requirements(text):
    assert bool(requirements.find_unmet(requirements.parse([text]), RESULTS)) == (
        text in UNMET.split()
    )


@pytest.mark.parametrize("text", ["", "cpus>=", "cpus>=many", "cpus>=2x", "clang.cx", "cpus 2"])
def test_a_malformed_requirement_is_an_error(text):
    with pytest.raises(UsageError):
        requirements.find_unmet(requirements.parse([text]), RESULTS)


def test_random_requirements_parse_or_are_refused():
    rng, parts = random.Random(7), [*RESULTS, ">=", "==", "<", ".", ",", " ", "2", "G", "²", "x"]
    read = 0
    for _ in range(3000):
        try:
            parsed = requirements.parse(["".join(rng.choices(parts, k=rng.randint(1, 4)))])
            requirements.find_unmet([each for each in parsed if each.probe in RESULTS], RESULTS)
        except UsageError:
            continue
        assert requirements.parse([",".join(each.text for each in parsed)]) == parsed
        read += 1
    assert read > 500


@pytest.mark.parametrize("strict", ["", "flag", "variable"])
def test_the_pytest_marker(pytester, monkeypatch, strict):
    monkeypatch.setenv("HOTFORGE_STRICT_REQUIRES", "1" if strict == "variable" else "")
    pytester.makepyfile("""
        import pytest
        @pytest.mark.requires("memory", "cpus>=1")
        def test_met(): pass
        @pytest.mark.requires("memory", "cpus>=99999")
        def test_unmet(): raise SystemError
        @pytest.mark.requires("cpu")
        def test_misspelt(): pass
    """)
    run = pytester.runpytest_subprocess("-ra", *["--strict-requires"] * (strict == "flag"))
    run.assert_outcomes(passed=1, skipped=0 if strict else 1, errors=2 if strict else 1)
    run.stdout.fnmatch_lines(["*cpus>=99999 is not met (*"])
    run.stdout.fnmatch_lines(["*did you mean cpus*"])


@pytest.mark.parametrize(("strict", "outcome"), [(False, KeyError), (True, ValueError)])
def test_a_nox_session_is_skipped_or_failed(strict, outcome):
    class Session:
        def skip(self, why):
            raise KeyError(why)

        def error(self, why):
            raise ValueError(why)

    probes.require_in(Session(), "cpus", strict=strict)
    with pytest.raises(outcome, match="cpus>=99999"):
        probes.require_in(Session(), "cpus>=99999", strict=strict)


def summary(results):
    return {name: (each.status, each.value, each.reason) for name, each in results.items()}


def test_a_replay_gives_the_same_answers_and_touches_nothing(monkeypatch):
    recorded = recording.record(Path("host.json"), probes.Host())
    monkeypatch.setattr(probes.host, "Machine", lambda *_: None)
    replayed = probes.probe_all(host=probes.Host.load("host.json"), launch=True)
    assert summary(replayed) == summary(recorded)


def test_a_recording_holds_no_secrets(machine):
    machine.environ |= {"GH_TOKEN": "s3cr3t-one", "KUBERNETES_SERVICE_HOST": "s3cr3t-two"}
    machine.environ["UNRELATED"] = "s3cr3t-three"
    machine.write({"/proc/self/mountinfo": "1 2 0:3 / /mnt rw - cifs //x rw,pass=s3cr3t-four\n"})
    machine.tool("julia", body="echo 1.0 $GH_TOKEN https://me:s3cr3t-five@x/ password=s3cr3t-six")
    recording.record(Path("host.json"), machine.host())
    assert "s3cr3t" not in Path("host.json").read_text()
    assert probes.probe("container", host=probes.Host.load("host.json")).value == "kubernetes"


@pytest.mark.parametrize(
    ("text", "message"),
    [("{", "cannot read"), ("[]", "another format"), ('{"format": "hotforge-host"}', "upgrade")],
)
def test_a_bad_recording_is_refused(text, message):
    Path("host.json").write_text(text)
    with pytest.raises(UsageError, match=message):
        probes.Host.load("host.json")


def test_what_was_not_recorded_is_unknown():
    document = {"format": "hotforge-host", "version": 1, "answers": {}}
    Path("host.json").write_text(json.dumps(document), encoding="utf-8-sig")
    assert probes.probe("gcc", host=probes.Host.load("host.json")).status == "unknown"
