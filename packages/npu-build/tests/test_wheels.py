import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import helpers
from hotforge import npu_build
from hotforge.core import CommandError

pytestmark = pytest.mark.requires("gcc.cxx")
TOTAL = "import torch_npu; print(torch_npu._C.total)"


def library(path, code):
    path.parent.mkdir(parents=True, exist_ok=True)
    command = ["c++", "-shared", "-fPIC", "-x", "c++", "-", "-o", path]
    subprocess.run(command, input=code, text=True, check=True)


def python(code, *paths):
    env = os.environ | {"PYTHONPATH": ":".join([*map(str, paths), os.environ["PYTHONPATH"]])}
    return subprocess.run(
        [sys.executable, "-B", "-c", code], env=env, capture_output=True, text=True
    )


def unpacked(wheel, site="site"):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
        return archive.namelist()


def test_a_wheel_imports_pins_torch_and_names_both_versions_under_another(
    sample, torch, monkeypatch
):
    library(sample.root / "torch_npu/lib/libextra.so.1", "int extra() { return 7; }")
    monkeypatch.setenv("LDFLAGS", "-l:libextra.so.1")
    monkeypatch.setenv("TORCH_NPU_PACKAGE_NAME", "my-npu")
    sample.op(0, "return extra();", "int extra();")
    wheel = npu_build.wheel(sample.root)
    names = unpacked(wheel)
    assert wheel.name.startswith("my_npu-0.1.0-cp3")
    assert not [name for name in names if "csrc" in name or "entry_points" in name]
    assert (
        "Requires-Dist: torch==9.1.0\n" in Path("site/my_npu-0.1.0.dist-info/METADATA").read_text()
    )
    assert python(TOTAL).stdout == "512\n"
    assert str(torch).encode() not in next(Path("site/torch_npu").glob("_C*.so")).read_bytes()
    helpers.edit(torch / "version.py", "9.1.0", "9.20.0")
    assert "built for torch 9.1.0, but torch 9.20.0+cpu" in python(TOTAL).stderr


def test_a_wheel_that_imports_only_by_ld_library_path_is_not_delivered(sample, monkeypatch):
    library(Path("elsewhere/libextra.so").resolve(), "")
    monkeypatch.setenv("LDFLAGS", f"-L{Path.cwd()}/elsewhere -lextra")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{Path.cwd()}/elsewhere")
    with pytest.raises(CommandError, match=r"libextra\.so"):
        npu_build.wheel(sample.root)
    assert not Path("dist").exists()


@pytest.mark.parametrize("kind", ["built stub", "stub's source", "toolkit"])
def test_hccl_is_linked_and_no_stub_ships(sample, monkeypatch, kind):
    code, stubs = "int HcclRank() { return 3; }", sample.root / "third_party/acl/libs"
    sample.write({"../../third_party/hccl/inc/hccl/hccl.h": "int HcclRank();"})
    sample.op(0, "return HcclRank();", '#include "hccl/hccl.h"')
    if kind == "toolkit":
        library(Path("cann/lib64/libhccl.so"), code)
        monkeypatch.setenv("ASCEND_HOME_PATH", str(Path("cann").resolve()))
    elif kind == "built stub":
        library(stubs / "libhccl.so", code)
        library(sample.root / "torch_npu/lib/libhccl.so", code)
    else:
        sample.write({"../../third_party/acl/libs/hccl.cpp": code})
    assert not [name for name in unpacked(npu_build.wheel(sample.root)) if "hccl" in name]
    finished = python(TOTAL)
    assert finished.stdout == "508\n" if kind == "toolkit" else "libhccl.so" in finished.stderr


def test_a_stub_may_lack_one_of_canns_functions(sample, caplog):
    sample.write({"../../third_party/acl/libs/hccl.cpp": "int HcclRank() { return 3; }"})
    sample.write({"../kernels/for-the-device.so": "not for this machine's loader"})
    sample.op(0, "return HcclRank() + HcclSize();", "int HcclRank(), HcclSize();")
    assert npu_build.wheel(sample.root).is_file()
    assert "the stubs lack 1 of CANN's symbols" in caplog.text


@pytest.mark.parametrize("editable", [False, True])
def test_pip_installs_through_the_back_end(sample, editable):
    backend = '[build-system]\nrequires = []\nbuild-backend = "hotforge.npu_build.backend"\n'
    (sample.root / "pyproject.toml").write_text(backend)
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--target", "target", *["-e"] * editable, sample.root], check=True)
    code = f"import site; site.addsitedir('target'); {TOTAL}; print(torch_npu.__file__)"
    total, path = python(code).stdout.splitlines()
    assert (total, path.startswith(str(sample.root))) == ("606", editable)


SETUP = """
from setuptools import setup
from hotforge.npu_build.setup_commands import Build, Clean, CppExtension
setup(name="torch_npu", packages=["torch_npu"], cmdclass={"build_ext": Build, "clean": Clean},
      ext_modules=[CppExtension("torch_npu._C", define_macros=[("EXTRA", "4")])])
"""


def test_a_project_that_keeps_its_setup_py(sample):
    (sample.root / "setup.py").write_text(SETUP)
    (sample.root / ".gitignore").write_text("/build/\n# BEGIN NOT-CLEAN-FILES\n")
    sample.op(0, "return EXTRA;")
    subprocess.run([sys.executable, "setup.py", "-q", "build"], cwd=sample.root, check=True)
    finished = python(TOTAL, *sample.root.glob("build/lib*"))
    assert finished.stdout == "509\n", finished.stderr
    subprocess.run([sys.executable, "setup.py", "-q", "clean"], cwd=sample.root, check=True)
    assert not (sample.root / "build").exists()
