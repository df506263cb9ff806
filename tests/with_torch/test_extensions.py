"""hotforge's BuildExtension beside torch's own, on sources that are quick to compile."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import helpers
import npu_samples
from hotforge import npu_build
from hotforge.npu_build import target

SETUP = """
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension

common = ["module.cpp", "report.cpp", "threads.cpp"]
setup(
    name="demo",
    packages=["demo"],
    ext_modules=[
        CppExtension("top", [*common, "plain.c"], extra_compile_args=["-DLABEL=\\"a b\\""]),
        CppExtension(
            "demo.limited",
            [*common, "plain.c"],
            extra_compile_args={"cxx": ["-fopenmp", '-DLABEL="c"'], "nvcc": ["--nonsense"]},
            extra_link_args=["-fopenmp"],
            py_limited_api=True,
        ),
    ],
    cmdclass={"build_ext": BuildExtension.with_options(OPTIONS)},
)
"""
FILES = {
    "demo/__init__.py": "",
    "module.cpp": """#include <Python.h>
#include <string>
#define JOIN2(a, b) a##b
#define JOIN(a, b) JOIN2(a, b)
std::string report();
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "module"};
PyMODINIT_FUNC JOIN(PyInit_, TORCH_EXTENSION_NAME)() {
  PyObject* module = PyModule_Create(&definition);
  PyModule_AddStringConstant(module, "report", report().c_str());
  return module;
}
""",
    "report.cpp": """#include <string>
extern "C" int is_cxx();
int threads();
std::string report() {
  long facts = __cplusplus * 1000 + TORCH_API_INCLUDE_EXTENSION_H * 100 + is_cxx() * 10 + threads();
  return LABEL + std::to_string(facts) + __FILE__
#ifdef Py_LIMITED_API
  + " limited"
#endif
  ;
}
""",
    "threads.cpp": """#include <string>
int threads() {
  int count = 0;
#pragma omp parallel num_threads(3) reduction(+ : count)
  count++;
  return count;
}
""",
    "plain.c": '#ifdef __cplusplus\nextern "C" int is_cxx() { return 1; }\n#else\nint is_cxx(void) { return 0; }\n#endif\n',
}


def built(root):
    env = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "MAX_JOBS": "2",
    }
    subprocess.run(
        [sys.executable, "setup.py", "-q", "build_ext", "-i"], cwd=root, env=env, check=True
    )
    code = "import top, demo.limited as l; print(top.report, l.report)"
    env["LD_LIBRARY_PATH"] = str(target.find().torch.lib)
    found = {
        "output": subprocess.check_output(
            [sys.executable, "-c", code], cwd=root, env=env, text=True
        )
    }
    for library in (*root.glob("*.so"), *root.glob("demo/*.so")):
        symbols = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
        found[library.name] = {line.split()[2] for line in symbols.splitlines() if " T " in line}
        library.unlink()
    return found


@pytest.mark.parametrize(
    "options", ["use_ninja=True", "use_ninja=False, no_python_abi_suffix=True"]
)
def test_the_extensions_are_those_that_torchs_builder_makes(options):
    root = Path("project").resolve()
    npu_samples.write(root, FILES | {"setup.py": SETUP.replace("OPTIONS", options)})
    theirs = built(root)
    shutil.rmtree(root / "build")
    helpers.edit(root / "setup.py", "torch.utils.cpp_ext", "hotforge.npu_build.cpp_ext")
    assert built(root) == theirs
    assert len(theirs) == 3
    assert theirs["output"].endswith(" limited\n")
    assert len([*root.glob("build/*/hotforge/unity-*.cpp")]) == 2


WITH_A_DEVICE_SOURCE = {
    "setup.py": """
import os, torch.utils.cpp_extension
from setuptools import setup
from hotforge.npu_build.cpp_extension import BuildExtension, CppExtension

torch.version.cuda, torch.utils.cpp_extension.CUDA_HOME = "99.0", os.path.abspath("cuda")
flags = {"cxx": ["-DHOST=40"], "nvcc": ["-DDEVICE=2"]}
extension = CppExtension("mixed", ["host.cpp", "kernel.cu"], extra_compile_args=flags)
setup(name="mixed", ext_modules=[extension], cmdclass={"build_ext": BuildExtension})
""",
    "host.cpp": 'int kernel();\nextern "C" int answer() { return HOST + kernel(); }\n',
    "kernel.cu": "int kernel() { return DEVICE * BY_NVCC; }\n",
    "cuda/bin/nvcc": """#!/bin/bash
[ "$1" = --version ] && exec echo "Cuda compilation tools, release 99.0, V99.0.0"
while [ $# -gt 0 ]; do
  case $1 in -D*) words+=("$1") ;; -c | -o) words+=("$1" "$2") ;; esac
  shift
done
exec c++ -fPIC -DBY_NVCC=1 -x c++ "${words[@]}"
""",
}


def test_torch_compiles_a_cuda_source_and_hotforge_the_rest(monkeypatch):
    npu_samples.write(root := Path("project").resolve(), WITH_A_DEVICE_SOURCE)
    (root / "cuda/bin/nvcc").chmod(0o755)
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "8.0")
    result = npu_build.build(root)
    assert result.compiled == (root / "host.cpp",)
    code = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).answer())"
    monkeypatch.setenv("LD_LIBRARY_PATH", str(target.find().torch.lib))
    assert subprocess.check_output([sys.executable, "-c", code, result.extension]) == b"42\n"
