import subprocess
import sys

import pytest


@pytest.fixture
def hotforge():
    def call(*args, status=0):
        command = [sys.executable, "-m", "hotforge.cli", *map(str, args)]
        finished = subprocess.run(command, capture_output=True, text=True)
        assert finished.returncode == status, finished.stderr
        assert "Traceback" not in finished.stderr or status == 1
        return finished

    return call
