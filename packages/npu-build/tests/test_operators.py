from pathlib import Path

import pytest

from hotforge import npu_build
from hotforge.core import UsageError
from hotforge.npu_build import operators

KNOWN = {"add.Tensor", "add.Scalar", "relu"}
GOOD = "# 東京\nbackend: NPU\nsupported:\n  - relu\n  - add.Tensor  # two\n"


@pytest.mark.parametrize(
    "data", [GOOD.encode(), GOOD.replace("\n", "\r\n").encode("utf-8-sig"), GOOD.encode("utf-16")]
)
def test_files_as_people_save_them(data):
    Path("ops.yaml").write_bytes(data)
    assert operators.read(Path("ops.yaml"), KNOWN)["supported"] == ["relu", "add.Tensor"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GOOD + "  - rleu\n", "ops.yaml:6: unknown operator 'rleu'; did you mean relu"),
        (GOOD + "  - add\n", "ops.yaml:6: .*add.Scalar"),
        (GOOD + "  - relu\n", "ops.yaml:6: relu is on line 4 too"),
        (GOOD + "autograf: []\n", "ops.yaml:6: .*did you mean autograd"),
        (GOOD + "cpp_namespace: a { b\n", "ops.yaml:6: cpp_namespace must be a C"),
        ("supported: relu\n", "ops.yaml:1: supported must be a list"),
        ("supported: [", "line 1"),
        ("", "lists no operators"),
    ],
)
def test_a_mistake_gets_its_line(text, message):
    Path("ops.yaml").write_text(text)
    with pytest.raises(UsageError, match=message):
        operators.read(Path("ops.yaml"), KNOWN)


def test_new_writes_one_file_per_operator_and_overwrites_nothing():
    root = npu_build.new("project", package="my_npu")
    listed = (root / "my_npu/csrc/aten/npu_native_functions.yaml").read_text().count("\n  - ")
    assert listed == len([*root.glob("my_npu/csrc/aten/ops/*.cpp")]) >= 24
    assert not [p for p in root.rglob("*") if p.is_file() and "@PACKAGE@" in p.read_text()]
    with pytest.raises(UsageError, match="nothing was written"):
        npu_build.new("project")
    with pytest.raises(UsageError, match="cannot name"):
        npu_build.new("other", package="my-npu")


def test_entries_may_be_mappings_and_custom_operators_have_schemas(caplog):
    more = "  - func: add.Scalar\n    op_api: true\ncustom:\n  - func: twice(Tensor x) -> Tensor\n"
    Path("ops.yaml").write_text(GOOD + more)
    values = operators.read(Path("ops.yaml"), KNOWN)
    assert values["supported"] == ["relu", "add.Tensor", "add.Scalar"]
    assert values["custom"] == [{"func": "twice(Tensor x) -> Tensor"}]
    assert "no use for op_api" in caplog.text
    Path("ops.yaml").write_text(GOOD + "custom:\n  - twice\n")
    with pytest.raises(UsageError, match=r"ops\.yaml:7: give a whole schema"):
        operators.read(Path("ops.yaml"), KNOWN)
