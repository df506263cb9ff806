import shutil
import subprocess

import pytest

import helpers
from hotforge import pgo
from hotforge.pgo.toolchains import processor

pytestmark = [pytest.mark.requires("gcc"), pytest.mark.slow]


@pytest.fixture
def older():
    if not processor.has_v3():
        pytest.skip("needs a processor with x86-64-v3")
    return [shutil.which("qemu-x86_64") or helpers.lacking("qemu-user"), "-cpu", "Nehalem"]


def build(**flags):
    """With so short a training every source is hot, also on a slow machine."""
    commands = {"train": "churn mix 100", "eval": "churn width", "metric": "stdout"}
    return pgo.build(helpers.churn(), **commands, budget=0.01, **flags).artifact


def test_by_default_every_processor_runs_the_same_code(older):
    tree = build()
    assert helpers.output(tree / "bin/churn", "sets") == "baseline baseline"
    assert helpers.output(*older, tree / "bin/churn", "mix") == helpers.output(
        tree / "bin/churn", "mix"
    )


def test_a_build_for_a_newer_processor_says_so_on_an_older_one(older):
    program = build(cpu="x86-64-v3") / "bin/churn"
    assert helpers.output(program, "sets") == "v3 v3"
    refused = subprocess.run([*older, program, "sets"], capture_output=True, text=True)
    assert refused.returncode == 126
    assert "built with --cpu x86-64-v3" in refused.stderr
