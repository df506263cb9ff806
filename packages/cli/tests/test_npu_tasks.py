import json
from pathlib import Path

import pytest

import npu_samples


def test_npu_new_and_clean(hotforge):
    hotforge("npu.new", "--project", "p", "--json")
    Path("p/compile_commands.json").touch()
    listed = hotforge("npu.clean", "--project", "p", "--dry-run").stdout
    assert listed.strip() == str(Path("p/compile_commands.json").resolve())
    assert json.loads(hotforge("npu.clean", "--project", "p", "--dry-run", "--json").stdout)[
        "files"
    ]
    assert hotforge("npu.clean", "--project", "p").stdout == "removed 1 files\n"
    assert "npu.new" in hotforge("npu.build", status=2).stderr


@pytest.mark.requires("gcc.cxx")
def test_npu_codegen_build_and_wheel(hotforge, tmp_path, monkeypatch):
    npu_samples.install_torch(tmp_path / "site", monkeypatch)
    root = npu_samples.Sample(tmp_path / "p").root
    (root / "scripts").mkdir()
    (root / "scripts/generate_code.sh").write_text("echo > torch_npu/csrc/Made.h")

    def result(task):
        return json.loads(hotforge(task, "--project", root, "--json").stdout)

    assert result("npu.codegen")["changed"] == [str(root / "torch_npu/csrc/Made.h")]
    assert len(result("npu.build")["compiled"]) == 7
    assert Path(result("npu.wheel")["wheel"]).is_file()
