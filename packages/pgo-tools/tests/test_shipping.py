import os
import shutil
import subprocess
import sys
import zipfile
from html.parser import HTMLParser
from pathlib import Path

import pytest

import helpers
from helpers import edit, python
from hotforge.core import UsageError

SETTINGS = f"""
[tool.hotforge.pgo]
backend = "backend"
backend-path = ["."]
train = '''{helpers.TRAIN} '''
cflags = "-DMARK=2"
"""


@pytest.fixture
def wrapped(tiny):
    edit(tiny / "pyproject.toml", "requires = []", 'requires = ["hotforge"]')
    edit(tiny / "pyproject.toml", '"backend"\nbackend-path = ["."]', '"hotforge.pgo.backend"')
    with (tiny / "pyproject.toml").open("a") as stream:
        stream.write(SETTINGS)
    return tiny


def mark_of(wheel):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall("site")
    code = "import tiny; print(tiny.mark(), tiny.cold_one())"
    return subprocess.check_output([sys.executable, "-c", code], cwd="site", text=True).strip()


def test_a_front_end_gets_a_profiled_wheel(wrapped):
    options = ["--wheel", "--no-isolation", "--skip-dependency-check", "--outdir", "out"]
    subprocess.run([sys.executable, "-m", "build", *options, wrapped], check=True)
    (wheel,) = Path("out").iterdir()
    assert mark_of(wheel) == "2.0 right"
    assert not (wrapped / "dist").exists()


def test_the_back_end_has_just_the_hooks_of_the_real_one(wrapped):
    with (wrapped / "backend.py").open("a") as stream:
        stream.write("def build_sdist(folder): return 'real'")
    code = (
        "import hotforge.pgo.backend as b; print(b.build_sdist(''), hasattr(b, 'build_editable'))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=wrapped) == b"real False\n"


def test_pgo_build_goes_straight_to_the_real_back_end(build, wrapped):
    assert mark_of(build().artifact) == "1.0 right"
    edit(wrapped / "pyproject.toml", 'backend = "backend"\n', "")
    with pytest.raises(UsageError, match="needs the project's real back end"):
        build()


@pytest.fixture
def pythons():
    found = [shutil.which(f"python3.{minor}") for minor in (13, 12, 11)]
    working = [
        p for p in found if p and subprocess.run([p, "-V"], capture_output=True).returncode == 0
    ]
    if len(working) < 2:
        helpers.lacking("two Pythons on PATH")
    return working[:2]


@pytest.mark.one_python
def test_each_python_gets_a_wheel(build, pythons):
    result = build(python=pythons)
    tags = [each.artifact.name.split("-")[2] for each in (result, *result.others)]
    assert tags == [f"cp3{path[-2:]}" for path in reversed(pythons)]
    assert len(os.listdir("dist")) == 8


@pytest.mark.one_python
def test_an_abi3_wheel_is_trained_once(build, tiny, pythons):
    edit(tiny / "backend.py", 'sysconfig.get_config_var("EXT_SUFFIX")', '".abi3.so"')
    edit(tiny / "backend.py", "{python}-{python}", "{python}-abi3")
    result = build(python=pythons, train=f"{helpers.TRAIN} && echo >> trainings")
    assert (result.others, Path("trainings").read_text()) == ((), "\n")
    assert f"-cp3{pythons[1][-2:]}-abi3-" in result.artifact.name


@pytest.mark.one_python
def test_a_repaired_wheel_is_the_one_that_is_checked(build):
    check = python(
        "from importlib.metadata import distribution as d\nassert 'manylinux' in d('tiny').read_text('WHEEL')"
    )
    result = build(source=helpers.project("real", "setuptools"), repair=True, check=check)
    assert "manylinux" in result.artifact.name
    assert mark_of(result.artifact) == "1.0 right"


@pytest.mark.one_python
def test_the_html_report_is_whole_by_itself_and_keeps_text_as_text(build, compiler):
    hostile = "<script src=//x>$title</script>"
    result = build(
        compiler=compiler, train=f"{helpers.TRAIN} # {hostile}", cflags="-DMARK=2", budget=None
    )
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(result.report.read_text())
    assert not any(tag == "script" or {"src", "href"} & {*given} for tag, given in tags)
    assert sum(tag == "circle" for tag, _ in tags) == 2 * len(result.comparison.baseline_samples)
    hottest, _, unreached = " ".join(texts).partition("Code that training never reached")
    assert "2.000 to 2.000" in hottest
    assert ("left_step" in hottest, "right_step" in hottest) == (True, False)
    assert "right_step" in unreached
    assert hostile in unreached
