import subprocess
from pathlib import Path

import pytest

import helpers
from helpers import python


@pytest.mark.slow
def test_a_repaired_wheel_is_the_one_that_is_checked(build):
    check = python(
        "from importlib.metadata import distribution as d\nassert 'manylinux' in d('tiny').read_text('WHEEL')"
    )
    source = helpers.project("real", "setuptools")
    needs = "extra_link_args=['-Wl,--no-as-needed', '-l:libbz2.so.1.0'], "
    helpers.edit(source / "setup.py", "Extension(", f"(lambda *a, **k: Extension(*a, {needs}**k))(")
    result = build(source=source, repair=True, check=check)
    assert "manylinux" in result.artifact.name
    assert helpers.mark_of(result.artifact) == "1.0 right"
    (licence,) = Path("site").glob("*.dist-info/licenses/libbz2/copyright")
    assert "Julian" in licence.read_text()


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
