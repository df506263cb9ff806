"""A stand-in for torch, of a header, empty libraries and a builder, and a back end to build against it.

That shows what is compiled and linked, and when. tests/with_torch covers the real one.
"""

import subprocess
import sys

TORCH_INIT = """import ctypes, glob
from .version import __version__
libraries = [*map(ctypes.CDLL, glob.glob(__path__[0] + "/lib/*.so"))]
def compiled_with_cxx11_abi(): return True
"""
TORCH_BUILDER = """import os, setuptools, torch
from setuptools.command.build_ext import build_ext

def CppExtension(name, sources, include_dirs=(), **options):
    include_dirs = [*include_dirs, os.path.join(torch.__path__[0], "include")]
    return setuptools.Extension(name, sources, include_dirs=include_dirs, language="c++", **options)

class BuildExtension(build_ext):
    use_ninja = False

    def build_extensions(self):
        for ext in self.extensions:
            name = "-DTORCH_EXTENSION_NAME=" + ext.name.rpartition(".")[2]
            ext.extra_compile_args = [*ext.extra_compile_args, "-DFROM_THE_BUILDER", name, "-std=c++20"]
        super().build_extensions()
"""
MODULE = """#include <Python.h>
int op0(), op1(), op2(), op3(), op4(), op5();
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_C"};
PyMODINIT_FUNC PyInit__C() {
  PyObject* module = PyModule_Create(&definition);
  PyModule_AddIntConstant(module, "total", op0() + op1() + op2() + op3() + op4() + op5());
  return module;
}
"""


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def install_torch(site, monkeypatch):
    root = site / "torch"
    write(
        root,
        {
            "__init__.py": TORCH_INIT,
            "version.py": "__version__ = '9.1.0+cpu'",
            "include/ATen/ATen.h": "#pragma once\nconstexpr int kTorch = 100;\n",
            "utils/__init__.py": "",
            "utils/cpp_extension.py": TORCH_BUILDER,
            "lib/empty.c": "",
        },
    )
    for name in ("c10", "torch", "torch_cpu", "torch_python"):
        subprocess.run(
            [
                "cc",
                "-shared",
                "-fPIC",
                "empty.c",
                "-o",
                f"lib{name}.so",
                f"-Wl,-soname,lib{name}.so",
            ],
            cwd=root / "lib",
            check=True,
        )
    monkeypatch.setenv("PYTHONPATH", str(root.parent))
    monkeypatch.syspath_prepend(root.parent)
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    return root


class Sample:
    def __init__(self, root):
        self.root, self.csrc = root, root / "torch_npu/csrc"
        self.csrc.mkdir(parents=True)
        self.write(
            {"../__init__.py": '"""Doc."""\nfrom __future__ import annotations\nfrom . import _C'}
        )
        self.write(
            {
                "Module.cpp": MODULE,
                "aten/Common.h": "#pragma once\n#include <ATen/ATen.h>\nconstexpr int kOwn = 1;\n",
            }
        )
        for number in range(6):
            self.op(number, "return kTorch + kOwn;")

    def write(self, files):
        write(self.csrc, files)

    def op(self, number, body, before=""):
        self.write(
            {
                f"ops/op{number}.cpp": f'#include "Common.h"\n{before}\nint op{number}() {{ {body} }}\n'
            }
        )

    def build(self):
        from hotforge import npu_build

        return {path.stem for path in npu_build.build(self.root).compiled}

    def total(self):
        code = "import torch_npu; print(torch_npu._C.total)"
        return int(subprocess.check_output([sys.executable, "-B", "-c", code], cwd=self.root))
