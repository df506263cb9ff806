"""Builds the project in this folder, with `FastBuild` mixed into its `BuildExtension`.

run_setup.py wheel BACKEND FOLDER
run_setup.py in-place
"""

from __future__ import annotations

import functools
import importlib
import os
import runpy
import sys
from typing import Any

import setuptools


def install_mixin(mixin: type) -> None:
    """Hook into setuptools, so that the project itself still decides when torch is imported."""
    get_command_class = setuptools.Distribution.get_command_class

    @functools.lru_cache(maxsize=None)  # noqa: UP033
    def with_mixin(cls: type) -> type:
        names = [base.__name__ for base in cls.__mro__]
        is_torchs = any(base.__module__ == "torch.utils.cpp_extension" for base in cls.__mro__)
        if is_torchs and mixin.__name__ not in names:
            return type(cls.__name__, (mixin, cls), {})
        if not is_torchs:
            print("warning: setup.py does not use torch's BuildExtension, so it builds as usual")
        return cls

    def patched(self: Any, command: str) -> Any:
        cls: Any = get_command_class(self, command)
        return with_mixin(cls) if command == "build_ext" else cls

    setuptools.Distribution.get_command_class = patched  # type: ignore[method-assign]


def main(task: str, *args: str) -> None:
    install_mixin(importlib.import_module("builder").FastBuild)
    del sys.modules["builder"]  # The project may have a module of that name.
    sys.path[0] = os.getcwd()
    if task == "wheel":
        module, _, attribute = args[0].partition(":")
        backend = importlib.import_module(module)
        (getattr(backend, attribute) if attribute else backend).build_wheel(args[1])
    else:
        sys.argv = ["setup.py", "build_ext", "--inplace"]
        runpy.run_path(os.path.abspath("setup.py"), run_name="__main__")


if __name__ == "__main__":
    main(*sys.argv[1:])
