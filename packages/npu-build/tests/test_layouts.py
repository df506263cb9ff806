"""Back ends that describe their layout and metadata."""

import importlib.util
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import helpers
import npu_samples
from hotforge import npu_build
from hotforge.core import MissingError, UsageError
from hotforge.npu_build import metadata
from hotforge.npu_build.project import Project

pytestmark = pytest.mark.requires("gcc.cxx")

LAYOUT = """[npu]
sources = "torch_npu/csrc/Module.cpp"
library = "core"
library-sources = "torch_npu/csrc/**/*.cpp"
cmake = "extra"
cmake-options = ["-DNUMBER=@CXX11_ABI@"]
libraries = ["extra"]
cann-libraries = ["hccl", "graph"]
generated = { "torch_npu/version.py" = "__version__ = '@VERSION@ for @TORCH_VERSION@'" }
wheel-files = { "torch_npu/csrc/**/*.h" = "torch_npu/include", "tools/gen/*.py" = "gen" }
"""
CMAKE = """cmake_minimum_required(VERSION 3.18)
project(extra CXX)
add_library(extra SHARED extra.cpp)
target_compile_definitions(extra PRIVATE NUMBER=${NUMBER})
"""


def test_a_library_a_cmake_build_generated_files_and_more_wheel_files(sample):
    stubs = "c++ -shared -fPIC -o libhccl.so empty.cpp\nc++ -shared -fPIC -o libgraph.so g.cpp"
    files = {
        "hotforge.toml": LAYOUT,
        "version.txt": "3.1",
        "extra/CMakeLists.txt": CMAKE,
        "extra/extra.cpp": "int extra() { return NUMBER; }",
        "tools/gen/main.py": "",
        "third_party/acl/libs/build_stub.sh": stubs,
        "third_party/acl/libs/empty.cpp": "",
        "third_party/acl/libs/g.cpp": "int graph() { return 20; }",
    }
    npu_samples.write(sample.root, files)
    sample.op(0, "return extra() + graph();", "int extra(), graph();")

    def unpack():
        with zipfile.ZipFile(npu_build.wheel(sample.root)) as archive:
            archive.extractall("site")
            names = {name for name in archive.namelist() if "dist-info" not in name}
        code = "import torch_npu.version; print(torch_npu._C.total, torch_npu.version.__version__)"
        loader = ["env", f"LD_LIBRARY_PATH={sample.root}/third_party/acl/libs"]
        return names, subprocess.check_output(
            [*loader, sys.executable, "-B", "-c", code], cwd="site"
        )

    names, output = unpack()
    assert output == b"526 3.1 for 9.1.0\n"
    assert {name for name in names if "/lib/" in name} == {
        "torch_npu/lib/libcore.so",
        "torch_npu/lib/libextra.so",
    }
    assert {"torch_npu/include/aten/Common.h", "gen/main.py"} <= names
    helpers.edit(sample.root / "extra/extra.cpp", "NUMBER", "NUMBER + 1")
    assert unpack()[1].startswith(b"527 ")
    assert sample.build() == set()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ('sources = "nowhere/*.cpp"', "matches no file"),
        ('library = "core"', "need each other"),
        ('cmake = "nowhere"', "no CMakeLists.txt"),
        ('generated = { "../x" = "" }', "leads outside"),
        ('generated = { "x" = "@VERSOIN@" }', "did you mean VERSION"),
        ('generated = ["x"]', "a table of text"),
    ],
)
def test_a_wrong_setting_is_explained(sample, setting, message):
    (sample.root / "hotforge.toml").write_text(f"[npu]\n{setting}")
    with pytest.raises(UsageError, match=message):
        sample.build()


def test_a_submodule_that_the_generator_removes_is_not_missed_next_time(sample):
    files = {
        ".gitmodules": '[submodule "headers"]\npath = headers\n',
        ".git/modules/headers/HEAD": "",
        "headers/a.h": "",
        "generate_code.sh": "rm -rf headers; echo ran >> runs",
    }
    npu_samples.write(sample.root, files)
    npu_build.codegen(sample.root)
    npu_build.codegen(sample.root)
    assert (sample.root / "runs").read_text() == "ran\nran\n"
    (sample.root / "headers").mkdir()  # As `git submodule deinit` leaves it.
    with pytest.raises(MissingError, match="out:\n  headers"):
        npu_build.codegen(sample.root)


def test_a_submodule_that_is_not_checked_out_is_named_before_any_work(sample):
    entries = {"here": "", "gone": "", "skipped": "\tupdate = none\r\n", "a b": ""}
    text = "".join(
        f'[submodule "{n}"]\r\n\tpath = third_party/{n}\r\n{more}' for n, more in entries.items()
    )
    files = {".gitmodules": text, "third_party/here/file": "", "generate_code.sh": "touch ran"}
    npu_samples.write(sample.root, files)
    for call in (npu_build.codegen, npu_build.build, npu_build.wheel):
        with pytest.raises(MissingError, match="out:\n  third_party/gone\n  third_party/a b\n"):
            call(sample.root)
    assert not (sample.root / "ran").exists()
    optional = '[npu]\noptional-submodules = ["third_party/gone", "third_party/a b"]'
    (sample.root / "hotforge.toml").write_text(optional)
    npu_build.codegen(sample.root)
    assert (sample.root / "ran").exists()


@pytest.mark.parametrize(
    ("files", "version"),
    [
        ({"pyproject.toml": '[project]\nversion = "1"', "version.txt": "2"}, "1"),
        ({"setup.py": "V = '1.8.1rc1'\nsetup(version=V)"}, "1.8.1rc1"),
        ({"setup.cfg": "[metadata]\nversion = 4"}, "4"),
        ({"setup.py": "V = '1'\nV += '.dev'\nsetup(version=V)", "version.txt": "\ufeff2\r\n"}, "2"),
        ({"version.txt": "# For each torch:\n9.2.0\n9.1.0.post1\n"}, "9.1.0.post1"),
        ({"torch_npu/version.py": "__version__ = '5'"}, "5"),
    ],
)
def test_the_version_is_the_projects(sample, files, version):
    npu_samples.write(sample.root, files)
    assert metadata.describe(Project.at(sample.root)).stem == f"torch_npu-{version}"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"setup.py": "setup(version=compute())"}, "computes its version"),
        ({"version.txt": "1.0\n2.0"}, "none is for torch 9.1.0"),
    ],
)
def test_a_version_that_cannot_be_read_is_not_invented(sample, files, message):
    npu_samples.write(sample.root, files)
    with pytest.raises(UsageError, match=message):
        metadata.describe(Project.at(sample.root))


def test_metadata_comes_from_setup_py_and_what_is_lacking_is_named(sample, caplog):
    (sample.root / "setup.py").write_text(
        "needs = ['a']\nneeds.append('b')\n"
        "setup(name=os.environ.get('UNSET', 'mine'), description='Text', author='A', install_requires=needs,"
        " entry_points={'console_scripts': ['go = m:go'], 'torch.backends': ['x = m:load']})"
    )
    files = metadata.describe(Project.at(sample.root)).files
    assert all(
        line in files["METADATA"] for line in (b"Name: mine", b"Summary: Text", b"Author: A")
    )
    assert (
        files["entry_points.txt"] == b"[console_scripts]\ngo = m:go\n[torch.backends]\nx = m:load\n"
    )
    assert "states no version" in caplog.text
    assert "states them: dependencies" in caplog.text


def test_a_computed_value_is_named_by_the_key_that_would_state_it(sample, caplog):
    (sample.root / "setup.py").write_text("setup(version='1', long_description=read(), url=u())")
    (sample.root / "pyproject.toml").write_text("[project]\nurls = { Home = 'page' }")
    assert (
        b"Project-URL: Home, page" in metadata.describe(Project.at(sample.root)).files["METADATA"]
    )
    assert caplog.text.endswith("states them: readme\n")


def test_a_wheel_for_another_interpreter(sample, torch, monkeypatch):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "other"], check=True)
    site = next(Path("other").resolve().glob("lib/*/site-packages"))
    torch.rename(site / "torch")
    helpers.edit(site / "torch/version.py", "9.1.0", "1.8.1")
    for name in ("setuptools", "_distutils_hack"):
        (site / name).symlink_to(Path(importlib.util.find_spec(name).origin).parent)
    monkeypatch.delenv("PYTHONPATH")
    with zipfile.ZipFile(npu_build.wheel(sample.root, python="other/bin/python")) as archive:
        assert b"torch==1.8.1" in archive.read("torch_npu-0.1.0.dist-info/METADATA")
    with pytest.raises(UsageError, match="there is no Python"):
        npu_build.build(sample.root, python="nowhere/python")


@pytest.mark.parametrize(
    ("files", "packed"),
    [
        ({}, ["LICENSE", "NOTICE.txt"]),
        ({"setup_py": "setup(license_files=['legal/*'])"}, ["legal/terms.txt"]),
        (
            {"setup_cfg": "[metadata]\nlicense_files = LICENSE, legal/*"},
            ["LICENSE", "legal/terms.txt"],
        ),
        ({"pyproject_toml": "[project]\nlicense-files = ['LICENSE']"}, ["LICENSE"]),
    ],
)
def test_a_wheel_has_the_licence_files_that_setuptools_would_pack(sample, files, packed):
    helpers.write(sample.root, LICENSE="", NOTICE_txt="", legal__terms_txt="", **files)
    names = metadata.describe(Project.at(sample.root)).files
    assert [name.removeprefix("licenses/") for name in names if "/" in name] == packed
