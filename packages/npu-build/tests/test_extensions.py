"""Projects with a setup.py, on the stand-in for torch's builder."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import helpers
import npu_samples
from hotforge import npu_build
from hotforge.core import CommandError

pytestmark = [pytest.mark.requires("gcc.cxx"), pytest.mark.usefixtures("torch")]

SETUP = """
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension

def extension(name, *sources, **options):
    return CppExtension(name, ["src/module.cpp", "src/common.cpp", *sources], **options)

setup(
    name="demo", version="2.0", packages=["demo"], cmdclass={"build_ext": BuildExtension},
    ext_modules=[
        extension("demo.one", "src/one.cpp", "src/helper.cpp"),
        extension("two", "src/two.cpp", "src/plain.c"),
        extension("demo.three", "src/one.cpp", "src/helper.cpp", define_macros=[("BASE", "7")]),
    ],
)
"""
FILES = {
    "setup.py": SETUP,
    "demo/__init__.py": "",
    "src/module.cpp": """#include <Python.h>
#define JOIN2(a, b) a##b
#define JOIN(a, b) JOIN2(a, b)
int value(), common();
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "module"};
PyMODINIT_FUNC JOIN(PyInit_, TORCH_EXTENSION_NAME)() {
  PyObject* module = PyModule_Create(&definition);
  PyModule_AddIntConstant(module, "value", value() + common());
  return module;
}
""",
    "src/common.cpp": "#include <ATen/ATen.h>\n#ifndef BASE\n#define BASE 0\n#endif\nint common() { return kTorch + BASE; }",
    "src/helper.h": "#pragma once\nint helper();",
    "src/one.cpp": '#include <ATen/ATen.h>\n#include "helper.h"\nint value() { return helper(); }',
    "src/helper.cpp": '#include <ATen/ATen.h>\n#include "helper.h"\nint helper() { return 1; }',
    "src/two.cpp": '#include <ATen/ATen.h>\nextern "C" int plain();\nint value() { return plain(); }',
    "src/plain.c": "int plain(void) { int class = 2; return class; }",
}


@pytest.fixture
def root(monkeypatch):
    monkeypatch.setenv("MAX_JOBS", "1")
    npu_samples.write(root := Path("it's 東京 $x #1").resolve(), FILES)
    return root


def values(folder):
    code = "import two, demo.one as a, demo.three as c; print(a.value, two.value, c.value)"
    return subprocess.check_output(
        [sys.executable, "-B", "-c", code], cwd=folder, text=True
    ).split()


def build(root):
    return {path.name for path in npu_build.build(root).compiled}


def setup_py(root, *args):
    helpers.edit(root / "setup.py", "torch.utils.cpp_ext", "hotforge.npu_build.cpp_ext")
    return subprocess.run(
        [sys.executable, "setup.py", *args], cwd=root, capture_output=True, text=True
    )


def test_extensions_share_their_work_and_rebuild_only_what_changed(root, own_cache):
    assert len(build(root)) == 6
    assert values(root) == ["101", "102", "108"]
    ninja = next(root.glob("build/*/hotforge/build.ninja")).read_text()
    # common.cpp is compiled once for two extensions, and again for the one with other flags.
    unity = "".join(path.read_text() for path in root.glob("build/*/hotforge/unity-*.cpp"))
    assert (ninja + unity).count("src/common.cpp") == 2
    assert ninja.count("src/module.cpp") + unity.count("src/module.cpp") == 3
    assert unity.count("src/helper.cpp") == 2
    assert len([*own_cache.glob("*/entries/precompiled/*")]) == 1
    assert build(root) == set()
    helpers.edit(root / "src/plain.c", "2", "3")
    os.utime(root / "src/plain.c", (0, 0))
    assert (build(root), values(root)) == ({"plain.c"}, ["101", "103", "108"])
    helpers.edit(root / "setup.py", '"7"', '"8"')
    assert "two.cpp" not in build(root)
    assert values(root) == ["101", "103", "109"]


def test_changing_the_import_is_enough(root):
    assert setup_py(root, "build_ext", "--inplace").returncode == 0
    assert values(root) == ["101", "102", "108"]
    assert [*root.glob("build/*/hotforge/unity-*.cpp")]


def test_a_subclass_finds_each_extension_built_when_it_expects_to(root):
    subclass = """class Mine(BuildExtension):
    def build_extension(self, ext):
        super().build_extension(ext)
        open(self.get_ext_fullpath(ext.name)).close()

setup("""
    helpers.edit(root / "setup.py", "setup(", subclass)
    helpers.edit(root / "setup.py", ": BuildExtension}", ": Mine}")
    build(root)
    assert values(root) == ["101", "102", "108"]


def test_an_optional_extension_may_fail(root):
    helpers.edit(
        root / "setup.py",
        "    ],",
        '        CppExtension("bad", ["bad.cpp"], optional=True),\n    ],',
    )
    (root / "bad.cpp").write_text("nonsense")
    assert setup_py(root, "build_ext", "--inplace").returncode == 0
    assert values(root) == ["101", "102", "108"]


def test_an_error_names_the_users_file_and_line(root):
    helpers.edit(root / "src/helper.cpp", "return 1", "return nonsense")
    with pytest.raises(CommandError, match=r"src/helper.cpp:3:\d+: error") as caught:
        build(root)
    assert "Traceback" not in str(caught.value)


def test_a_changed_static_library_is_linked_again(root):
    helpers.edit(root / "setup.py", '"src/plain.c"', 'libraries=["plain"], library_dirs=["."]')
    for number in "45":
        (root / "p.c").write_text(f"int plain(void) {{ return {number}; }}")
        subprocess.run("cc -fPIC -c p.c && ar rcs libplain.a p.o", shell=True, cwd=root, check=True)
        build(root)
        assert values(root)[1] == f"10{number}"


def test_a_wheel_from_an_unchanged_setup_py_has_no_file_that_was_removed(root):
    (root / "demo/old.py").touch()
    npu_build.wheel(root)
    (root / "demo/old.py").unlink()
    with zipfile.ZipFile(wheel := npu_build.wheel(root)) as archive:
        archive.extractall("site")
    assert wheel.name.startswith("demo-2.0-cp3")
    assert values("site") == ["101", "102", "108"]
    assert not Path("site/demo/old.py").exists()


def test_the_compilers_warnings_are_shown_and_those_about_the_manifest_are_not(root, caplog):
    (root / "MANIFEST.in").write_text("recursive-exclude gone *\ninclude absent\nprune old\n")
    helpers.edit(root / "src/plain.c", "int plain", "#warning look here\nint plain")
    npu_build.wheel(root)
    assert "look here" in caplog.text
    assert "matching" not in caplog.text


def test_a_wheel_with_an_undefined_symbol_is_not_delivered(root):
    helpers.edit(root / "setup.py", ', "src/plain.c"', "")
    with pytest.raises(CommandError, match="undefined symbol: plain"):
        npu_build.wheel(root)
    assert not Path("dist").exists()
