import os
import shutil
import subprocess

import pytest

from hotforge import pgo
from hotforge.pgo.exporting import exporting
from hotforge.pgo.settings import ExportSettings


@pytest.fixture(scope="module", params=["gcc", "clang"])
def compiler(request):
    """One training for each compiler serves a whole module."""
    return request.param


@pytest.fixture(scope="session")
def train_and_export(shared_cache):
    """Runs `pgo.build` and `pgo.export --source` on a project, and returns both results."""

    def call(source, *, build=None, env=(), **settings):
        with pytest.MonkeyPatch.context() as patch:
            for name in ("CC", "CXX", "CFLAGS", "CXXFLAGS"):
                patch.delenv(name, raising=False)
            for name, value in {"HOTFORGE_CACHE_DIR": str(shared_cache), **dict(env)}.items():
                patch.setenv(name, value)
            patch.chdir(source)
            quick = {"metric": "stdout", "budget": 0.01, "tests": False}
            built = pgo.build(".", out=source.parent / "dist", build=build, **quick, **settings)
            wanted = ExportSettings(profile=(str(built.profile),), source=".", build=build)
            return built, exporting.export(wanted)

    return call


@pytest.fixture(scope="session")
def shell():
    """Runs a line as a user would type it, and returns all that it printed."""

    def call(line, folder, **variables):
        env = {name: value for name, value in os.environ.items() if name != "CC"} | variables
        finished = subprocess.run(
            line, shell=True, cwd=folder, env=env, capture_output=True, text=True
        )
        assert finished.returncode == 0, finished.stdout + finished.stderr
        return finished.stdout + finished.stderr

    return call


@pytest.fixture
def checkout(trained, tmp_path):
    """A copy of the module's project and its export, at a path that needs care."""
    return shutil.copytree(trained.source, tmp_path / "other, place" / "checkout")
