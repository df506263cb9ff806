import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

_REAL = [pytest.mark.real_scorep, pytest.mark.requires("scorep")]


@pytest.fixture(params=["--builtin", pytest.param("--require-scorep", marks=_REAL)])
def sink(request, monkeypatch):
    monkeypatch.setenv("SCOREP_ENABLE_TRACING", "true")
    monkeypatch.setenv("SCOREP_TOTAL_MEMORY", "200M")
    return request.param


@pytest.fixture(params=["--c-calls", "--no-c-calls"][: 2 if sys.version_info < (3, 12) else 1])
def hook(request):
    """On Python 3.11 this switch chooses between two of the interpreter's hooks."""
    return request.param


@pytest.fixture
def measure():
    def call(code, *options, status=0, args=(), launcher=()):
        Path("my app").mkdir(exist_ok=True)
        Path("my app/main.py").write_text(textwrap.dedent(code))
        command = [
            *launcher,
            sys.executable,
            "-m",
            "hotforge.scorep",
            "--out",
            "out 東京",
            *options,
        ]
        finished = subprocess.run(
            [*command, "my app/main.py", *args], capture_output=True, text=True, timeout=120
        )
        assert finished.returncode == status, finished.stderr
        return finished

    return call
