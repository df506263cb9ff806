"""The script that asks conda-forge. `test_manylinux.py` runs it with the real py-rattler."""

import os
import sys

import helpers
from hotforge.pgo import assets

ABORTS_AT_EXIT = """
import atexit, os
from unittest.mock import Mock

atexit.register(os.abort)
Gateway = VirtualPackage = Mock()

async def solve(*args, **more):
    return [Mock(version="1.5", build="h0", **{"name.normalized": "zstd"})]
"""
"""A stand-in that always does what the real one does now and then on a busy processor."""


def test_the_answer_counts_although_rattler_would_abort_the_interpreters_shutdown():
    env = os.environ | {"PYTHONPATH": str(helpers.write("stand-in", rattler_py=ABORTS_AT_EXIT))}
    script = assets.FOLDER / "install_packages.py"
    assert helpers.output(sys.executable, script, "cache", "", "zstd", env=env) == "zstd=1.5=h0"
