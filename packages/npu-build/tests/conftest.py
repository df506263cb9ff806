from pathlib import Path

import pytest

import npu_samples
from hotforge.npu_build import target

SWITCHES = "DEBUG COMPILE_PARALLEL IMPORT_TORCHNPU TORCH_NPU_PACKAGE_NAME MAX_JOBS CPPFLAGS LDFLAGS"


@pytest.fixture(autouse=True)
def _no_switches(monkeypatch, shared_cache):
    for name in [*SWITCHES.split(), "ASCEND_HOME_PATH"]:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("CCACHE_DIR", str(shared_cache / "ccache"))


@pytest.fixture
def torch(tmp_path, monkeypatch):
    root = npu_samples.install_torch(tmp_path / "site", monkeypatch)
    assert target.find().torch.root == root
    return root


@pytest.fixture
def sample(torch):
    return npu_samples.Sample(Path("it's 東京 $x #1").resolve())
