import os
import shutil
import subprocess
from pathlib import Path

import pytest

import helpers
from helpers import edit


@pytest.fixture
def pythons():
    found = [shutil.which(f"python3.{minor}") for minor in (13, 12, 11)]
    working = [
        p for p in found if p and subprocess.run([p, "-V"], capture_output=True).returncode == 0
    ]
    if len(working) < 2:
        helpers.lacking("two Pythons on PATH")
    return working[:2]


@pytest.mark.slow
def test_each_python_gets_a_wheel(build, pythons):
    result = build(python=pythons)
    tags = [each.artifact.name.split("-")[2] for each in (result, *result.others)]
    assert tags == [f"cp3{path[-2:]}" for path in reversed(pythons)]
    assert len(os.listdir("dist")) == 8


@pytest.mark.slow
def test_an_abi3_wheel_is_trained_once(build, tiny, pythons):
    edit(tiny / "backend.py", 'sysconfig.get_config_var("EXT_SUFFIX")', '".abi3.so"')
    edit(tiny / "backend.py", "{python}-{python}", "{python}-abi3")
    result = build(python=pythons, train=f"{helpers.TRAIN}; {helpers.COUNT_TRAININGS}")
    assert (result.others, Path("trainings").read_text()) == ((), "\n")
    assert f"-cp3{pythons[1][-2:]}-abi3-" in result.artifact.name
