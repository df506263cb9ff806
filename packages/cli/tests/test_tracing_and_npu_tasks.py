import json
from pathlib import Path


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


def test_npu_new_and_clean(hotforge):
    hotforge("npu.new", "--project", "p")
    Path("p/compile_commands.json").touch()
    listed = hotforge("npu.clean", "--project", "p", "--dry-run").stdout
    assert listed.strip() == str(Path("p/compile_commands.json").resolve())
    assert hotforge("npu.clean", "--project", "p").stdout == "removed 1 files\n"
    assert "npu.new" in hotforge("npu.build", status=2).stderr
