"""The search on real clusters, chosen by one flag."""

import json
from pathlib import Path

import pytest

import clusters
import helpers


@pytest.fixture
def search(hotforge):
    def call(*flags):
        commands = ("--train", "counter left 999 && env >> seen", "--eval", "counter")
        tuning = ("--metric", "stdout", "--cflags=-DCOST=0.5", "--tune", "--budget", "0.01")
        finished = hotforge(
            "pgo.build", "--source", helpers.program("make"), *commands, *tuning, *flags, "--json"
        )
        assert json.loads(finished.stdout)["speedup"] == 2
        return Path("seen").read_text()

    return call


@clusters.on_slurm
def test_on_slurm(search):
    assert "SLURM_JOB_ID=" in search("--engine", "slurm")


def test_on_dask(search, monkeypatch):
    monkeypatch.setenv("ON_A_WORKER", "yes")
    with clusters.dask() as client:
        monkeypatch.delenv("ON_A_WORKER")
        assert "ON_A_WORKER=yes" in search("--scheduler", client.scheduler.address)
