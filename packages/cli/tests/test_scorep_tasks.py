import json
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
