import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import helpers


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
            [*command, "my app/main.py", *args], capture_output=True, text=True
        )
        assert finished.returncode == status, finished.stderr
        return finished

    return call


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """A Score-P that only logs. Its compiler counts its runs in `compiles`."""
    prefix, source = tmp_path / "scorep", Path(__file__).with_name("stand_in")
    hold = f"while [ -e {tmp_path}/hold ]; do echo $$ > {tmp_path}/pid; sleep 0.05; done"
    helpers.script(
        prefix / "bin/scorep-cc", f'echo "$@" >> {tmp_path}/compiles; {hold}; exec cc "$@"'
    )
    shutil.copy(source / "scorep-config", prefix / "bin")
    (prefix / "lib").mkdir()
    library = prefix / "lib/libscorep_measurement.so"
    subprocess.run(["cc", "-shared", "-fPIC", source / "scorep.c", "-o", library], check=True)
    monkeypatch.setenv("PATH", f"{prefix}/bin:{os.environ['PATH']}")
    return prefix
