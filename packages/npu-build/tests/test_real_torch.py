import importlib.util
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import helpers
from hotforge import npu_build
from hotforge.npu_build import run_torchgen

# CI has torch for one Python, and must not skip there.
if os.environ.get("CI") and sys.version_info[:2] != (3, 11):
    __test__ = False
pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("torch") and not os.environ.get("CI"), reason="needs torch"
)

AGAINST_THE_CPU = """
import io, torch
assert "torch_npu" in __import__("sys").modules
def same(compute, *shapes):
    results = []
    for device in ("cpu", "npu"):
        torch.manual_seed(1)
        inputs = [torch.rand(shape).add(0.5).to(device).requires_grad_() for shape in shapes]
        output = compute(*inputs)
        assert output.device.type == device
        output.sum().backward()
        results.append([each.cpu() for each in (output, *(x.grad for x in inputs))])
    torch.testing.assert_close(*results)
same(lambda a, b: (a * b - a / b + 2).neg().exp().sqrt().sigmoid().tanh(), (3, 4), (4,))
same(lambda a, b: (a @ b.t()).softmax(1)[1:, ::2].reshape(-1).cumsum(0), (3, 4), (5, 4))
same(lambda a: torch.cat([a, a.double().float()]).unfold(0, 2, 1).mean(0), (5,))
same(torch.nn.functional.conv2d, (1, 2, 5, 5), (3, 2, 3, 3), (3,))
grown = torch.arange(3, device="npu").resize_(1000)
assert grown[:3].tolist() == [0, 1, 2] and "npu:0" in repr(grown[:3])
torch.save(grown[:3], saved := io.BytesIO())
assert torch.load(io.BytesIO(saved.getvalue())).tolist() == [0, 1, 2]
"""


def test_the_new_project_trains_in_place_and_loads_itself_from_its_wheel(monkeypatch):
    root = npu_build.new("my project")
    npu_build.build(root)
    assert "as on the CPU" in subprocess.check_output(
        [sys.executable, root / "train.py"], text=True
    )
    assert npu_build.build(root).compiled == ()
    monkeypatch.setenv("IMPORT_TORCHNPU", "yes")
    with zipfile.ZipFile(npu_build.wheel(root)) as archive:
        archive.extractall("site")
    monkeypatch.setenv("PYTHONPATH", str(Path("site").resolve()))
    for code in (AGAINST_THE_CPU, "import torch_npu, torch; torch.ones(1).npu()"):
        subprocess.run([sys.executable, "-c", code], check=True)
    npu_build.clean(root)
    fresh = npu_build.new("fresh")
    assert {p.relative_to(root) for p in root.rglob("*")} == {
        p.relative_to(fresh) for p in fresh.rglob("*")
    }


def test_codegen_rewrites_only_what_changes():
    root = npu_build.new("project")
    assert {path.name for path in npu_build.codegen(root)} == {
        "RegisterNPU.cpp",
        "NPUNativeFunctions.h",
    }
    assert npu_build.codegen(root) == []
    yaml = root / "torch_npu/csrc/aten/npu_native_functions.yaml"
    helpers.edit(yaml, "supported:", "autograd:\n  - max_pool2d\nsupported:")
    assert "RegisterAutogradNPU.cpp" in {path.name for path in npu_build.codegen(root)}


def test_torchgen_writes_the_same_from_a_part_of_its_table_as_from_the_whole():
    source = npu_build.new("project") / "torch_npu/csrc/aten/npu_native_functions.yaml"
    helpers.edit(source, "backend: NPU", "backend: PrivateUse1")
    outputs = []
    for command in (
        [run_torchgen.__name__, source, "out"],
        ["torchgen.gen_backend_stubs", "-s", source, "-o", "out"],
    ):
        subprocess.run([sys.executable, "-m", *command], check=True)
        outputs.append({path.name: path.read_text() for path in Path("out").iterdir()})
    assert outputs[0] == outputs[1]
