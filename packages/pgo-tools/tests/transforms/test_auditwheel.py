import subprocess

import pytest

import helpers
from helpers import python


@pytest.mark.slow
def test_a_repaired_wheel_is_the_one_that_is_checked(build):
    check = python(
        "from importlib.metadata import distribution as d\nassert 'manylinux' in d('tiny').read_text('WHEEL')"
    )
    result = build(source=helpers.project("real", "setuptools"), repair=True, check=check)
    assert "manylinux" in result.artifact.name
    assert helpers.mark_of(result.artifact) == "1.0 right"


@pytest.mark.slow
def test_a_warning_names_a_library_that_the_wheel_needs_from_the_system(
    build, tiny, tmp_path, monkeypatch
):
    subprocess.run(["cc", "-shared", "-fPIC", tiny / "other.c", "-o", "libtheirs.so"], check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    helpers.edit(
        tiny / "backend.py", '*inputs, "-o"', f'inputs[0], "-L{tmp_path}", "-ltheirs", "-o"'
    )
    (note,) = build().notes
    assert "needs libtheirs.so from the system" in note
    assert "--repair" in note
