"""Prints facts about this Python as JSON, and with `flags` those that torch's builder passes."""

from __future__ import annotations

import importlib
import importlib.util
import json
import os
import sys
import sysconfig
from typing import Any


def interpreter() -> dict[str, Any]:
    spec = importlib.util.find_spec("torch")
    python = "cp{}{}".format(*sys.version_info)
    platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
    return {
        "executable": sys.executable,
        "include": sysconfig.get_path("include"),
        "suffix": sysconfig.get_config_var("EXT_SUFFIX"),
        "tag": f"{python}-{python}{sys.abiflags}-{platform}",
        "torch_folder": os.path.dirname(spec.origin) if spec and spec.origin else None,
    }


def torch_flags() -> list[str]:
    """Have torch's builder start on an empty extension, and return the flags that it adds."""
    setuptools = importlib.import_module("setuptools")
    torch_builder = importlib.import_module("torch.utils.cpp_extension")
    intercepting_commands = importlib.import_module("builder").intercepting_commands
    commands: list[list[str]] = []

    class Recorder(torch_builder.BuildExtension):  # type: ignore[misc, name-defined]
        def build_extension(self, ext: Any) -> None:
            with intercepting_commands(self.compiler, lambda _, argv, **__: commands.append(argv)):
                self.compiler.compile(ext.sources, extra_postargs=ext.extra_compile_args)

    extension = torch_builder.CppExtension("empty", ["empty.cpp"])
    builder = Recorder(setuptools.Distribution({"ext_modules": [extension]}), use_ninja=False)
    builder.ensure_finalized()
    builder.run()
    added = commands[0][commands[0].index("-o") + 2 :]
    flags = [flag for flag in added if not flag.startswith("-DTORCH_EXTENSION_NAME=")]
    abi = f"-D_GLIBCXX_USE_CXX11_ABI={sys.modules['torch'].compiled_with_cxx11_abi():d}"
    return flags if abi in flags else [*flags, abi]


if __name__ == "__main__":
    print(json.dumps(torch_flags() if sys.argv[1:] == ["flags"] else interpreter()))
