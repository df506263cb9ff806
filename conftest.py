import os

import pytest


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def _isolated(shared_cache, tmp_path, monkeypatch):
    """No test sees the developer's settings, flags or cache."""
    for name in list(os.environ):
        if name.startswith("HOTFORGE_PGO_") or name in ("CC", "CXX", "CFLAGS", "CXXFLAGS"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOTFORGE_CACHE_DIR", str(shared_cache))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HOTFORGE_CACHE_DIR", str(tmp_path / "own cache"))
    return tmp_path / "own cache"
