"""hotforge as users install it, run outside the checkout."""

import json
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

import helpers

ROOT = Path(__file__).resolve().parents[1]


def output(*command, cwd=None):
    return subprocess.check_output(command, cwd=cwd, text=True)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a commit, so that uncommitted changes are tested too."""
    folder = tmp_path_factory.mktemp("repository")
    ignored = shutil.ignore_patterns(
        ".git", ".venv*", ".nox", "build", "dist", ".*_cache", "__pycache__"
    )
    shutil.copytree(ROOT, folder, ignore=ignored, dirs_exist_ok=True)
    helpers.commit_all(folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    """Built from the sdist, as `build` does by default."""
    folder = tmp_path_factory.mktemp("dist")
    output(sys.executable, "-m", "build", "--outdir", folder, repository)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_source_file_and_nothing_else(wheel):
    sources = {
        path.relative_to(folder).as_posix()
        for folder in ROOT.glob("packages/*/src")
        for path in folder.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == sources
    assert "hotforge/__init__.py" not in sources


def test_the_root_depends_on_just_what_its_members_do():
    def needs(folder):
        project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        return {each for each in project["dependencies"] if not each.startswith("hotforge-")}

    def extras(folder):
        return tomllib.loads((folder / "pyproject.toml").read_text())["project"].get(
            "optional-dependencies", {}
        )

    assert all(extras(member).items() <= extras(ROOT).items() for member in ROOT.glob("packages/*"))
    assert extras(ROOT / "packages/cli") == extras(ROOT)
    assert needs(ROOT) == {each for member in ROOT.glob("packages/*") for each in needs(member)}


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_the_main_job_runs_from_an_installation(route, wheel, repository):
    output(sys.executable, "-m", "venv", "--without-pip", "env")
    wanted = wheel if route == "wheel" else f"git+{repository.as_uri()}"
    output(sys.executable, "-m", "pip", "--python", "env/bin/python", "install", "-q", wanted)
    result = json.loads(
        output(
            *("env/bin/hotforge", "pgo.build", "--source", helpers.project("src", "setuptools")),
            *("--train", helpers.TRAIN, "--eval", helpers.EVAL, "--metric", "stdout", "--json"),
        )
    )
    output(
        sys.executable,
        "-m",
        "pip",
        "--python",
        "env/bin/python",
        "install",
        "-q",
        result["artifact"],
    )
    assert output("env/bin/python", "-c", "import tiny; print(tiny.cold_one())") == "right\n"
    if route == "wheel":
        each_task_names_the_extra_that_it_lacks()


def each_task_names_the_extra_that_it_lacks():
    output("env/bin/hotforge", "npu.new", "--project", "device")
    trace, saved = (ROOT / "tests/promises/stored" / name for name in ("trace-v1", "v1.hfprofile"))
    for extra, *args in (
        ("npu", "npu.wheel", "--project", "device"),
        ("npu", "npu.build", "--project", "device"),
        ("npu", "npu.codegen", "--project", "device"),
        ("scorep", "scorep.run", "--builtin", "--", "device/train.py"),
        ("scorep", "scorep.report", "--input", trace),
        ("dask", "jobs.run", "--store", "store", "--scheduler", "tcp://127.0.0.1:1"),
        ("gcs", "pgo.publish", "--profile", saved, "--to", "gs://bucket", "--upload"),
    ):
        finished = subprocess.run(["env/bin/hotforge", *args], capture_output=True, text=True)
        assert (finished.returncode, f"extra `{extra}`" in finished.stderr) == (3, True), (
            finished.stderr
        )


def test_pip_wheel_gives_a_profiled_wheel_through_the_back_end(wheel):
    source = helpers.project("src", "setuptools")
    project = source / "pyproject.toml"
    helpers.edit(project, '"setuptools>=77"', f'"setuptools>=77", "hotforge @ {wheel.as_uri()}"')
    helpers.edit(project, "setuptools.build_meta", "hotforge.pgo.backend")
    with project.open("a") as stream:
        stream.write(
            f'[tool.hotforge.pgo]\nbackend = "setuptools.build_meta"\ntrain = {json.dumps(helpers.TRAIN)}'
        )
    output(sys.executable, "-m", "pip", "install", "-q", "--target", "site", source)
    assert (
        output(sys.executable, "-c", "import tiny; print(tiny.cold_one())", cwd="site") == "right\n"
    )
