import json
import subprocess
import sys
from pathlib import Path

import helpers

EXAMPLE = [sys.executable, Path(__file__).parents[2] / "examples/npu_pipeline.py", "work", "1"]


def test_the_example_goes_on_after_a_kill(hotforge, own_cache):
    with subprocess.Popen(EXAMPLE) as first:
        helpers.eventually(
            lambda: (
                first.poll() is not None or [*own_cache.glob("*/entries/runs/*/entries/profile/*")]
            ),
            900,
        )
        first.kill()
    assert first.returncode == -9
    helpers.eventually(lambda: not helpers.processes_in(Path.cwd()))
    second = subprocess.run(EXAMPLE, capture_output=True, text=True)
    assert second.returncode == 0, second.stderr
    assert "training (" not in second.stderr
    report = Path(second.stdout.strip()).read_text()
    assert "Functions with a profile" in report
    assert "__main__:train" in report
    classes = json.loads(hotforge("jobs.stats", "--store", "work/jobs", "--json").stdout)["classes"]
    assert {each["name"]: each["jobs"] for each in classes}["build_back_end"] == 1
