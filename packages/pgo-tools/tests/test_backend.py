import subprocess
import sys
from pathlib import Path

import pytest

import helpers
from helpers import edit
from hotforge.core import UsageError

SETTINGS = f"""
[tool.hotforge.pgo]
backend = "backend"
backend-path = ["."]
train = '''{helpers.TRAIN} '''
cflags = "-DMARK=2"
"""


@pytest.fixture
def wrapped(tiny):
    edit(tiny / "pyproject.toml", "requires = []", 'requires = ["hotforge"]')
    edit(tiny / "pyproject.toml", '"backend"\nbackend-path = ["."]', '"hotforge.pgo.backend"')
    with (tiny / "pyproject.toml").open("a") as stream:
        stream.write(SETTINGS)
    return tiny


def test_a_front_end_gets_a_profiled_wheel(wrapped):
    options = ["--wheel", "--no-isolation", "--skip-dependency-check", "--outdir", "out"]
    subprocess.run([sys.executable, "-m", "build", *options, wrapped], check=True)
    (wheel,) = Path("out").iterdir()
    assert helpers.mark_of(wheel) == "2.0 right"
    assert not (wrapped / "dist").exists()


def test_the_back_end_has_just_the_hooks_of_the_real_one(wrapped):
    with (wrapped / "backend.py").open("a") as stream:
        stream.write("def build_sdist(folder): return 'real'")
    code = (
        "import hotforge.pgo.backend as b; print(b.build_sdist(''), hasattr(b, 'build_editable'))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=wrapped) == b"real False\n"


def test_pgo_build_goes_straight_to_the_real_back_end(build, wrapped):
    assert helpers.mark_of(build().artifact) == "1.0 right"
    edit(wrapped / "pyproject.toml", 'backend = "backend"\n', "")
    with pytest.raises(UsageError, match="needs the project's real back end"):
        build()
