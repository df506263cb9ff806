"""The setup.py of the NPU benchmark's peers, at hotforge's optimisation level."""

import importlib
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import setuptools
from setuptools.command.build_ext import build_ext

torch_tools: Any = importlib.import_module("torch.utils.cpp_extension")
os.chdir(Path(__file__).parent)


class Threaded(build_ext):
    def build_extensions(self) -> None:
        compiler: Any = self.compiler
        one_by_one = compiler.compile

        def side_by_side(sources: list[str], **options: Any) -> list[str]:
            with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
                return [*pool.map(lambda source: one_by_one([source], **options)[0], sources)]

        compiler.compile = side_by_side
        super().build_extensions()


extension = torch_tools.CppExtension(
    "torch_npu._C",
    sorted(map(str, Path("torch_npu/csrc").rglob("*.cpp"))),
    include_dirs=[os.getcwd(), os.path.abspath("torch_npu/csrc/aten")],
    extra_compile_args=["-std=c++20", "-O2", "-g0", "-DNDEBUG", "-w"],
)
os.environ["MAX_JOBS"] = str(len(os.sched_getaffinity(0)))
builder = Threaded if os.environ["NPU_PEER"] == "setuptools" else torch_tools.BuildExtension
setuptools.setup(
    name="torch_npu",
    packages=["torch_npu"],
    ext_modules=[extension],
    cmdclass={"build_ext": builder},
)
