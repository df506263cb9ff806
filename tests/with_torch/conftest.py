import importlib.util

import pytest

import helpers


@pytest.fixture(autouse=True)
def _torch():
    if not importlib.util.find_spec("torch"):
        helpers.lacking("torch")
