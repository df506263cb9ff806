import json
import os
import shutil
import subprocess
import sys

import pytest

import any_speed
import helpers
import json_fields


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def _isolated(shared_cache, tmp_path, monkeypatch):
    """No test sees the developer's settings, flags or cache."""
    for name in list(os.environ):
        if name.startswith("HOTFORGE_PGO_") or name in ("CC", "CXX", "CFLAGS", "CXXFLAGS"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("CC", "cc")  # Or the default would depend on which clang is installed.
    monkeypatch.setenv("HOTFORGE_CACHE_DIR", str(shared_cache))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HOTFORGE_CACHE_DIR", str(tmp_path / "own cache"))
    return tmp_path / "own cache"


@pytest.fixture
def _any_speed(monkeypatch):
    any_speed.allow(monkeypatch.setattr)


@pytest.fixture
def hotforge(request):
    """Runs a task. Each JSON result is held to the fields that were promised."""
    program = (
        [any_speed.__file__] if "_any_speed" in request.fixturenames else ["-m", "hotforge.cli"]
    )

    def call(*args, status=0):
        command = [sys.executable, *program, *map(str, args)]
        finished = subprocess.run(command, capture_output=True, text=True)
        assert finished.returncode == status, finished.stderr
        assert "Traceback" not in finished.stderr or status == 1
        if "--json" in args and status == 0:
            json_fields.require(args, json.loads(finished.stdout))
        return finished

    return call


@pytest.fixture
def scorep_stand_in(tmp_path, monkeypatch):
    """A Score-P that only logs. Its compiler counts its runs in `compiles`."""
    prefix, source = tmp_path / "scorep", helpers.PROJECTS.with_name("scorep_stand_in")
    hold = f"while [ -e {tmp_path}/hold ]; do echo $$ > {tmp_path}/pid; sleep 0.05; done"
    helpers.script(
        prefix / "bin/scorep-cc", f'echo "$@" >> {tmp_path}/compiles; {hold}; exec cc "$@"'
    )
    shutil.copy(source / "scorep-config", prefix / "bin")
    (prefix / "lib").mkdir()
    library = prefix / "lib/libscorep_measurement.so"
    subprocess.run(["cc", "-shared", "-fPIC", source / "scorep.c", "-o", library], check=True)
    monkeypatch.setenv("PATH", f"{prefix}/bin:{os.environ['PATH']}")
    return prefix


def pytest_addoption(parser):
    parser.addoption("--without-slow", action="store_true", help="leave out the tests marked slow")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--without-slow"):
        items[:] = [item for item in items if not item.get_closest_marker("slow")]
