"""The tutorial's commands, on the real projects."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import helpers

ROOT = Path(__file__).parents[1]


@pytest.mark.requires("gcc")
def test_the_tutorial_runs():
    if not Path("/etc/apt/sources.list.d/debian.sources").exists():
        helpers.lacking("Debian's source packages")
    Path("benchmarks").symlink_to(ROOT / "benchmarks")
    # The tests' compiler is gcc, whichever others are installed.
    text = re.sub(r"CC=\S+ CXX=\S+ ", "", (ROOT / "docs/tutorial.md").read_text())
    steps = re.findall(r"(?m)^\$ (.*)", text)
    # Whether the gain is reached depends on the machine's load, so either verdict passes here.
    either = "2>gate.log || grep -e --min-speedup gate.log"
    script = "\n".join(f"{each} {either}" if "--min-speedup" in each else each for each in steps)
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    finished = subprocess.run(["bash", "-ec", script], env=env, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert "Verified against the plain build" in finished.stdout
    assert "may read src/dfa.c to make src/stage1scan.c" in finished.stdout
    (project,) = Path().glob("cmark-*")
    assert helpers.output(project / "build/src/cmark", input="*a*") == "<p><em>a</em></p>"
