import subprocess
import sys
import textwrap
from pathlib import Path

import pytest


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
