import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import helpers
from helpers import edit, python

pytestmark = [pytest.mark.one_python, pytest.mark.requires("gcc")]


@pytest.fixture
def counted(build, tmp_path):
    """Builds, and returns how often core.c was compiled and how often training ran."""
    compiles, trainings = tmp_path / "compiles", tmp_path / "trainings"
    spy = helpers.script("spy/gcc", f'echo "$@" >> {compiles}; exec {shutil.which("gcc")} "$@"')
    Path("train.py").write_text(
        "import os, tiny, sizes\n"
        "tiny.left(sizes.BASE + int(open('size.txt').read()) + len(os.listdir('corpus')))\n"
        "tiny.left(int(os.environ.get('EXTRA_SIZE', 0)))\n"
    )
    Path("sizes.py").write_text("BASE = 1000")
    Path("size.txt").write_text("10")
    Path("corpus").mkdir()

    def call(runs=1, **changes):
        compiles.write_text("")
        trainings.write_text("")
        arguments = {"compiler": str(spy), "train": "python train.py && echo >> trainings"}
        with ThreadPoolExecutor(runs) as pool:
            for run in [pool.submit(build, **arguments | changes) for _ in range(runs)]:
                assert run.result().artifact.exists()
        return compiles.read_text().count(" core.c"), trainings.read_text().count("\n")

    return call


def test_a_repeated_run_compiles_nothing_and_fresh_does_it_all(counted, monkeypatch):
    assert counted() == (3, 1)
    monkeypatch.setenv("SOME_CI_RUN_NUMBER", "2")
    assert counted() == (0, 0)
    assert counted(fresh=True) == (3, 1)


def test_two_runs_at_once_share_the_work(counted):
    assert counted(runs=2) == (3, 1)


def test_training_is_repeated_when_anything_that_it_read_changes(counted, monkeypatch):
    counted()
    for change in (
        lambda: edit(Path("train.py"), "BASE +", "BASE * 2 +"),
        lambda: Path("sizes.py").write_text("BASE = 50000"),
        lambda: Path("size.txt").write_text("11"),
        lambda: Path("corpus/new").touch(),
        lambda: monkeypatch.setenv("EXTRA_SIZE", "5"),
    ):
        change()
        assert counted() == (1, 1)
    assert counted() == (0, 0)


def test_a_changed_source_flag_or_build_variable_rebuilds(counted, tiny, monkeypatch):
    edit(tiny / "backend.py", '"-O2"', 'os.environ.get("TINY_LEVEL", "-O2")')
    counted()
    assert counted(cflags="-fno-common") == (2, 1)
    monkeypatch.setenv("TINY_LEVEL", "-O3")
    assert counted() == (3, 1)
    edit(tiny / "other.c", "% 5", "% 6")
    assert counted() == (3, 1)


def test_output_inside_the_source_is_not_source(counted, tiny):
    train = python("tiny.left(9)")
    counted(out=tiny / "wheels", train=train)
    assert counted(out=tiny / "wheels", train=train) == (0, 0)
