import pytest

import helpers
from hotforge import pgo


@pytest.fixture(params=["gcc", "clang"])
def compiler(request):
    return request.param


def pytest_collection_modifyitems(items):
    for item in items:
        if name := getattr(item, "callspec", None) and item.callspec.params.get("compiler"):
            item.add_marker(pytest.mark.requires(name, *["linkers.lld"] * (name == "clang")))


@pytest.fixture
def build_program():
    """`pgo.build` on the counter program. -DCOST=0.5 makes a build "faster"."""

    def call(source, **changes):
        arguments = {"train": "counter left 100000", "eval": "counter", "metric": "stdout"}
        return pgo.build(source, **arguments | {"budget": 0.01} | changes)

    return call


@pytest.fixture
def tiny():
    return helpers.project()


@pytest.fixture
def build(tiny):
    """`pgo.build` on the tiny project, with a comparison that is quick and never noisy."""

    def call(**changes):
        arguments = {"source": tiny, "train": helpers.TRAIN, "eval": helpers.EVAL}
        return pgo.build(**arguments | {"metric": "stdout", "budget": 0.01} | changes)

    return call
