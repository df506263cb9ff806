"""A faster `torch.utils.cpp_extension` for a setup.py. Change the import and nothing else:

    from hotforge.npu_build.cpp_extension import BuildExtension, CppExtension

Every other name of torch's module, such as `CUDAExtension` or `CUDA_HOME`, is here unchanged.
"""

import importlib
from typing import Any

from hotforge.npu_build.in_target.builder import FastBuild

__all__ = ["BuildExtension", "CppExtension"]

_torch_builder: Any = importlib.import_module("torch.utils.cpp_extension")


class BuildExtension(FastBuild, _torch_builder.BuildExtension):  # type: ignore[misc]
    """torch's `BuildExtension`, with all extensions sharing precompiled headers and jobs."""


def CppExtension(name: str, sources: Any, *args: Any, **kwargs: Any) -> Any:
    """Return a `setuptools.Extension` that links to torch. It takes what torch's function does."""
    return _torch_builder.CppExtension(name, sources, *args, **kwargs)


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(_torch_builder, name)
