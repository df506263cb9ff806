"""Back ends whose own setup.py runs CMake, as torch_npu's does."""

import os
import random
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import helpers
import npu_samples
from hotforge import npu_build
from hotforge.core import CommandError, MissingError
from hotforge.npu_build.compiling import depfiles
from hotforge.npu_build.under_cmake import wrapper

pytestmark = pytest.mark.requires("gcc.cxx")

SETUP = """import os, pathlib, subprocess, sys
import setuptools, torch
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py
from setuptools.command.install import install

ROOT = pathlib.Path(__file__).parent
STAGE = ROOT / "build/stage"
(STAGE / "torch_npu").mkdir(parents=True, exist_ok=True)
subprocess.check_call(["sh", "build_stub.sh"], cwd="third_party/acl/libs")

class Gather(build_py):
    def run(self):
        for path in pathlib.Path("torch_npu").rglob("*.py"):
            (STAGE / path).parent.mkdir(exist_ok=True)
            self.copy_file(str(path), str(STAGE / path))

class Compile(build_ext):
    def run(self):
        options = ["-G", os.environ.get("GENERATOR", "Unix Makefiles"), f"-DTORCH={torch.__path__[0]}"]
        subprocess.check_call(["cmake", str(ROOT), *options], cwd="build")
        subprocess.check_call(["ninja" if "GENERATOR" in os.environ else "make"], cwd="build")
        self.build_lib = str(STAGE)
        super().run()

class Install(install):
    def finalize_options(self):
        self.build_lib = str(STAGE)
        super().finalize_options()

module = setuptools.Extension(
    "torch_npu._C", ["torch_npu/csrc/Module.cpp"], libraries=["core"],
    library_dirs=[str(STAGE / "torch_npu/lib")], runtime_library_dirs=["$ORIGIN/lib"],
)
setuptools.setup(
    name="torch_npu", version=".".join(["3", "1"]), packages=["torch_npu"], ext_modules=[module],
    package_dir={"": "build/stage"}, install_requires=["torch==9.1.0+cpu"],
    cmdclass={"build_py": Gather, "build_ext": Compile, "install": Install},
    entry_points={"torch.backends": ["torch_npu = torch_npu:load"]},
)
"""
CMAKE = """cmake_minimum_required(VERSION 3.18)
set(CMAKE_CXX_COMPILER_LAUNCHER env CACHE PATH "")
project(core CXX)
set(CMAKE_CXX_FLAGS "-Wl,-z,now -DNAME=\\\\\\"core\\\\\\"")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stage/torch_npu/lib)
set(CMAKE_SKIP_RPATH ON)
file(GLOB sources torch_npu/csrc/ops/*.cpp)
add_library(core SHARED ${sources})
target_include_directories(core PRIVATE torch_npu/csrc/aten ${TORCH}/include ${PROJECT_BINARY_DIR})
target_link_libraries(core ${PROJECT_SOURCE_DIR}/third_party/acl/libs/libhccl.so)
"""
STUB = "c++ -shared -fPIC -Wl,-soname,libhccl.so -o libhccl.so hccl.cpp"
ATEN = """#pragma once
#ifndef TORCH_NUMBER
#define TORCH_NUMBER 100
#endif
constexpr int kTorch = TORCH_NUMBER;
"""
SPY = """echo "$*" >> '{log}'
exec "$@"
"""


class BackEnd(npu_samples.Sample):
    def wheel(self):
        """Build and unpack the wheel. Return its total, and the files that used a header."""
        Path("commands").write_text("")
        shutil.rmtree("wheel", ignore_errors=True)
        with zipfile.ZipFile(npu_build.wheel(self.root)) as archive:
            archive.extractall("wheel")
        env = os.environ | {"LD_LIBRARY_PATH": f"{self.root}/third_party/acl/libs"}
        code = "import torch_npu; print(torch_npu._C.total)"
        total = helpers.output(sys.executable, "-B", "-c", code, cwd="wheel", env=env)
        lines = [each for each in Path("commands").read_text().splitlines() if "/ops/" in each]
        self.compiled = {each.partition(".cpp")[0][-3:] for each in lines}
        return int(total), {each.partition(".cpp")[0][-3:] for each in lines if "/torch.h" in each}


@pytest.fixture
def back_end(torch, monkeypatch):
    (torch / "include/ATen/ATen.h").write_text(ATEN)
    spy = helpers.script("spy", SPY.format(log=Path("commands").absolute()))
    monkeypatch.setenv("CMAKE_CXX_COMPILER_LAUNCHER", str(spy))
    project = BackEnd(Path("東京 1").resolve())
    files = {
        "setup.py": SETUP,
        "CMakeLists.txt": CMAKE,
        "LICENSE": "",
        "generate_code.sh": "exit 1",
        "third_party/acl/libs/build_stub.sh": STUB,
        "third_party/acl/libs/hccl.cpp": "int hccl() { return 1; }",
    }
    npu_samples.write(project.root, files)
    project.op(0, "return kTorch + hccl();", "int hccl();")
    return project


ALL = {f"op{number}" for number in range(6)}


@pytest.mark.parametrize("generator", [None, "Ninja"])
def test_the_wheel_is_setup_pys_own_and_its_files_share_a_header(
    back_end, generator, monkeypatch, caplog
):
    if generator:
        monkeypatch.setenv("GENERATOR", generator)
    assert back_end.wheel() == (606, ALL)
    assert "could not be loaded" not in caplog.text
    assert [path.name for path in Path("wheel/torch_npu/lib").iterdir()] == ["libcore.so"]
    info = Path("wheel/torch_npu-3.1.dist-info")
    assert "torch_npu = torch_npu:load" in (info / "entry_points.txt").read_text()
    assert any(info.rglob("LICENSE"))
    back_end.op(3, "return 0;")
    assert back_end.wheel() == (505, {"op3"})
    assert back_end.compiled == {"op3"}


def test_a_change_to_torch_is_built_whatever_its_date(back_end, torch):
    back_end.wheel()
    header = torch / "include/ATen/ATen.h"
    helpers.edit(header, "100", "200")
    assert back_end.wheel() == (1206, ALL)
    helpers.edit(header, "200", "300")
    helpers.edit(torch / "version.py", "+cpu", "")
    os.utime(header, (1, 1))
    assert back_end.wheel() == (1806, ALL)


def test_a_file_that_sets_a_macro_for_torch_gets_no_header_even_from_a_generated_one(back_end):
    body = '#include "Common.h"\nint op{}() {{ return kTorch; }}\n'
    back_end.write({"ops/op1.cpp": "#define TORCH_NUMBER 10\n" + body.format(1)})
    back_end.write({"ops/op2.cpp": "#include <late.h>\n" + body.format(2)})
    (back_end.root / "late.in").write_text("#define TORCH_NUMBER 20\n")
    late = "add_custom_target(late cp ${PROJECT_SOURCE_DIR}/late.in late.h)\n"
    (back_end.root / "CMakeLists.txt").write_text(f"{CMAKE}{late}add_dependencies(core late)\n")
    assert back_end.wheel() == (434, ALL - {"op1", "op2"})


def test_flags_that_only_make_can_expand(back_end):
    flags = """set(CMAKE_CXX_FLAGS "-DBASE='\\"$(notdir $@)\\"'")\n"""
    back_end.root = back_end.root.rename("plain").resolve()  # make splits a path at a space.
    back_end.csrc = back_end.root / "torch_npu/csrc"
    (back_end.root / "CMakeLists.txt").write_text(CMAKE + flags)
    back_end.op(1, "return BASE[2] - '0';")
    assert back_end.wheel() == (506, set())


def test_the_module_follows_its_headers_and_old_copies_leave_the_wheel(back_end):
    back_end.write({"more.h": "#define MORE 0", "../old/__init__.py": "", "../a.py": "new"})
    back_end.write({"../kept/__init__.py": ""})
    module = '#include "more.h"\n' + npu_samples.MODULE.replace("op0() +", "MORE + op0() +")
    back_end.write({"Module.cpp": module})
    back_end.wheel()
    back_end.write({"more.h": "#define MORE 1", "../a.py": "older"})
    os.utime(back_end.root / "torch_npu/a.py", (1, 1))
    shutil.rmtree(back_end.root / "torch_npu/old")
    assert back_end.wheel() == (607, set())
    assert Path("wheel/torch_npu/a.py").read_text() == "older"
    assert [path.parent.name for path in Path("wheel").glob("*/*/__init__.py")] == ["kept"]


def test_the_build_folder_still_works_without_hotforge(back_end):
    extension = npu_build.build(back_end.root).extension
    assert extension.parent == back_end.root / "build/stage/torch_npu"
    assert extension.stat().st_size
    assert (extension.parent / "__init__.py").exists()
    back_end.op(1, "return 0;")
    Path("commands").write_text("")
    subprocess.run(["make", "-s", "-C", back_end.root / "build"], check=True)
    assert Path("commands").read_text().endswith("op1.cpp\n")


GENERATOR = """
table = pathlib.Path("torch_npu/csrc/aten/Table.h")
text = "".join(f"int {name}();" for name in {f"f{number}" for number in range(50)})
if not table.exists() or table.read_text() != text:
    table.write_text(text)
"""


def test_a_generator_that_walks_a_set_causes_no_rebuild(back_end, monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    helpers.edit(back_end.root / "setup.py", "\nclass Gather", f"{GENERATOR}\nclass Gather")
    back_end.op(1, "return 0;", '#include "Table.h"')
    back_end.wheel()
    assert back_end.compiled == ALL
    back_end.wheel()
    assert back_end.compiled == set()


NOT_IN_THE_STUBS = """extern "C" int aclrtMemset();
extern "C" int rtKernelLaunch();
namespace ge { struct Tensor { int GetFormat() const; }; }
int all() { return aclrtMemset() + rtKernelLaunch() + ge::Tensor().GetFormat(); }
"""


@pytest.mark.parametrize("declaration", ["int rtree();", 'extern "C" int rtree();'])
def test_stubs_may_lack_canns_symbols_but_the_wheel_none_of_its_own(back_end, declaration, caplog):
    hidden = back_end.root / "third_party/rpc/third_party/acl/libs"  # The project's come first.
    npu_samples.write(
        hidden, {"build_stub.sh": STUB, "hccl.cpp": 'extern "C" void aclrtMemset() {}'}
    )
    helpers.output("sh", "build_stub.sh", cwd=hidden)
    back_end.op(1, "return all() + rtree();", NOT_IN_THE_STUBS + declaration)
    with pytest.raises(CommandError, match=r"was not delivered.*rtree"):
        npu_build.wheel(back_end.root)
    assert not Path("dist").exists()
    caplog.clear()
    back_end.op(1, "return all();", NOT_IN_THE_STUBS)
    with zipfile.ZipFile(npu_build.wheel(back_end.root)) as archive:
        assert not [name for name in archive.namelist() if "stub" in name]
    assert "the stubs lack 3 of CANN's symbols" in caplog.text
    assert "could not be loaded" not in caplog.text


def test_an_installed_toolkit_must_have_every_symbol(back_end, monkeypatch):
    Path("cann/lib64").mkdir(parents=True)
    source = back_end.root / "third_party/acl/libs/hccl.cpp"
    helpers.output("c++", "-shared", "-fPIC", "-o", "cann/lib64/libhccl.so", source)
    monkeypatch.setenv("ASCEND_HOME_PATH", str(Path("cann").resolve()))
    back_end.op(1, "return aclrtMemset();", 'extern "C" int aclrtMemset();')
    with pytest.raises(CommandError, match=r"was not delivered.*aclrtMemset"):
        npu_build.wheel(back_end.root)


def test_another_torch_and_a_missing_submodule_stop_it_before_it_compiles(back_end):
    helpers.edit(back_end.root / "setup.py", "9.1.0", "9.2.0")
    (back_end.root / ".gitmodules").write_text('[submodule "rpc"]\npath = rpc\n')
    with pytest.raises(MissingError, match="out:\n  rpc"):
        back_end.wheel()
    (back_end.root / "hotforge.toml").write_text('[npu]\noptional-submodules = ["rpc"]')
    with pytest.raises(CommandError, match=r"requires torch==9\.2\.0\+cpu, but torch 9\.1\.0"):
        back_end.wheel()
    assert not (back_end.root / "build/CMakeCache.txt").exists()


@pytest.mark.parametrize(
    ("line", "folder"),
    [
        ("..", "."),
        ("-D A=configured -G Ninja ..", "."),
        ("configured -DA=1", "configured"),
        ("-S configured", "."),
        ("-S . -B out", "out"),
        ("-H. -Bout", "out"),
        ("-B=out", "out"),
        ("", None),
        ("--version", None),
        ("--help-command set", None),
        ("-E make_directory out", None),
        ("-DA=1 -P script.cmake", None),
        ("--build configured", None),
        ("--install configured", None),
        ("--preset=release .", None),
    ],
)
def test_the_folder_that_cmake_configures(line, folder):
    npu_samples.write(Path(), {"configured/CMakeCache.txt": ""})
    assert wrapper.build_folder(line.split()) == (folder and Path(folder).resolve())


def test_a_rewritten_depfile_reads_back():
    dice, depfile = random.Random(0), Path("deps")
    depfile.write_text("a\\ b.o: old\n")
    for _ in range(200):
        names = ["".join(dice.choices("a/ #$é'.", k=dice.randint(1, 9))) for _ in range(4)]
        depfiles.replace(depfile, names)
        assert depfiles.read(depfile) == names
    assert depfile.read_text().startswith("a\\ b.o: ")
