import json
from pathlib import Path


def test_the_table_and_the_json(hotforge):
    assert (
        hotforge("doctor", "--only", "cpus,memory").stdout.splitlines()[1].startswith("memory  ok")
    )
    probes = json.loads(hotforge("doctor", "--json").stdout)["probes"]
    assert all({"status", "value", "reason", "fixes"} <= each.keys() for each in probes.values())
    assert (type(probes["cpus"]["value"]), type(probes["memory"]["value"])) == (int, int)


def test_require_exits_3_and_says_what_is_unmet(hotforge):
    hotforge("doctor", "--require", "cpus>=1, memory>=1M")
    finished = hotforge("doctor", "--require", "memory,cpus>=99999", "--json", status=3)
    assert json.loads(finished.stdout)["unmet"] == ["cpus>=99999"]
    assert "cpus>=99999 is not met" in finished.stderr
    assert "did you mean mpi" in hotforge("doctor", "--only", "mip", status=2).stderr


def test_another_root_is_recorded_and_replayed(hotforge):
    Path("root/proc").mkdir(parents=True)
    Path("root/proc/meminfo").write_text("MemTotal: 2048 kB\n")
    hotforge("probes.record", "--root", "root", "--out", "my host.json", "--json")
    for machine in (["--root", "root"], ["--host", "my host.json"]):
        document = json.loads(hotforge("doctor", *machine, "--only", "memory", "--json").stdout)
        assert document["probes"]["memory"]["value"] == 2 << 20
    assert "is not a folder" in hotforge("doctor", "--root", "nowhere", status=2).stderr
