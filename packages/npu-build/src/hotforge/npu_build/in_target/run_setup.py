"""Builds the project in this folder, with `FastBuild` mixed into its `build_ext`.

run_setup.py wheel BACKEND FOLDER
run_setup.py commands ARGUMENT...
"""

from __future__ import annotations

import functools
import importlib
import os
import re
import runpy
import sys
from typing import Any

import setuptools


def install_mixin(mixin: type) -> None:
    """Hook into setuptools, so that the project itself still decides when torch is imported."""
    get_command_class = setuptools.Distribution.get_command_class

    @functools.lru_cache(maxsize=None)  # noqa: UP033
    def with_mixin(cls: type) -> type:
        has_it = mixin.__name__ in [base.__name__ for base in cls.__mro__]
        return cls if has_it else type(cls.__name__, (mixin, cls), {})

    def patched(self: Any, command: str) -> Any:
        cls: Any = get_command_class(self, command)
        return with_mixin(cls) if command == "build_ext" else cls

    setuptools.Distribution.get_command_class = patched  # type: ignore[method-assign]


def refuse_other_torch(release: str) -> None:
    """Stop before anything is compiled if the project pins a torch other than `release`."""
    run_commands = setuptools.Distribution.run_commands

    def patched(self: Any) -> None:
        pins = (re.fullmatch(r"torch *== *([\d.]+)(\+\w+)?", r) for r in self.install_requires)
        for pin in filter(None, pins):
            if f"{pin[1]}.0".split(".")[:3] != release.split(".")[:3]:
                sys.exit(
                    f"error: the project requires {pin[0]}, but torch {release} is installed. "
                    "Install that torch, or name a Python that has it with --python."
                )
        run_commands(self)

    setuptools.Distribution.run_commands = patched  # type: ignore[method-assign]


def main(task: str, *args: str) -> None:
    builder = importlib.import_module("builder")
    install_mixin(builder.FastBuild)
    del sys.modules["builder"]  # The project may have a module of that name.
    if builder.TORCH_RELEASE in os.environ:
        refuse_other_torch(os.environ[builder.TORCH_RELEASE])
    sys.path[0] = os.getcwd()
    if task == "wheel":
        module, _, attribute = args[0].partition(":")
        backend = importlib.import_module(module)
        (getattr(backend, attribute) if attribute else backend).build_wheel(args[1])
    else:
        sys.argv = ["setup.py", *args]
        runpy.run_path(os.path.abspath("setup.py"), run_name="__main__")


if __name__ == "__main__":
    main(*sys.argv[1:])
