import inspect
from dataclasses import asdict

import pytest

from hotforge import pgo
from hotforge.pgo.pipeline import project
from hotforge.pgo.settings import (
    BuildSettings,
    CompareSettings,
    DependencySettings,
    InstrumentSettings,
)


@pytest.mark.parametrize(
    ("call", "model", "others"),
    [
        (pgo.build, BuildSettings, {"engine": None}),
        (pgo.instrument, InstrumentSettings, {}),
        (
            pgo.compare,
            CompareSettings,
            {"cwd": None, "metric": "wall"}
            | dict.fromkeys(["baseline", "candidate"], inspect.Parameter.empty),
        ),
    ],
)
def test_a_library_call_has_the_declared_settings_and_defaults(call, model, others):
    parameters = inspect.signature(call).parameters.values()
    assert {each.name: each.default for each in parameters} == asdict(model()) | others


def test_the_library_call_passes_every_argument_on(monkeypatch):
    def other_value(name, default):
        return {bool: True, float: 2.0, tuple: (name,)}.get(
            type(default), 2.0 if name == "budget" else name
        )

    monkeypatch.setattr(project, "build", lambda settings, engine: settings)
    given = {name: other_value(name, default) for name, default in asdict(BuildSettings()).items()}
    expected = given | {"dependency": (asdict(DependencySettings(source="dependency")),)}
    assert asdict(pgo.build(**given)) == expected
