"""The Python that a build is for, and its torch, which is not imported as that takes seconds."""

import importlib.util
import json
import os
import re
import shutil
from pathlib import Path
from typing import NamedTuple

from hotforge.core.errors import MissingError, UsageError
from hotforge.npu_build.in_target import describe


class Torch(NamedTuple):
    root: Path
    version: str

    @property
    def lib(self) -> Path:
        return self.root / "lib"

    @property
    def release(self) -> str:
        return self.version.partition("+")[0]

    def include_dirs(self) -> list[Path]:
        return [self.root / "include", self.root / "include/torch/csrc/api/include"]

    def identifying_files(self) -> list[Path]:
        names = ("version.py", "utils/cpp_extension.py", "lib/libc10.so", "lib/libtorch_cpu.so")
        return [self.root / name for name in names]


class Target(NamedTuple):
    executable: str
    include: str
    """The folder of Python.h."""
    suffix: str
    """The end of an extension module's file name."""
    tag: str
    """The tag of a wheel."""
    torch: Torch
    is_running: bool
    """Whether this is the Python that runs hotforge."""

    def header_dirs(self) -> list[str]:
        """List the folders of torch's and Python's headers."""
        return [str(self.torch.root), self.include]

    def environment(self) -> dict[str, str]:
        """Return the variables for a script that must find this Python and its tools first."""
        path = f"{os.path.dirname(self.executable)}:{os.environ.get('PATH', os.defpath)}"
        # A code generator that walks a set would otherwise write other files in every build.
        env = {"PYTHONHASHSEED": "0", **os.environ}
        # An installed back end, which may be broken or out of date, must not load with torch.
        return env | {"PATH": path, "TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}


def script(name: str) -> str:
    """Return the path of one of the scripts that run in the target's Python."""
    return os.path.join(os.path.dirname(describe.__file__), name)


def find(python: "str | os.PathLike[str] | None" = None) -> Target:
    """Describe the interpreter of that name or path, or the running one."""
    facts = describe.interpreter() if python is None else _ask(os.path.expanduser(python))
    root = Path(facts.pop("torch_folder") or os.devnull)
    text = (root / "version.py").read_text() if (root / "version.py").exists() else ""
    if version := re.search(r"""^__version__\b.*?['"](.+?)['"]""", text, re.MULTILINE):
        return Target(**facts, torch=Torch(root, version[1]), is_running=python is None)
    fix = "install the torch to build for there, or name another interpreter with --python"
    extra = "" if importlib.util.find_spec("yaml") else "; also install hotforge's extra `npu`"
    raise MissingError(f"torch is not installed for {facts['executable']}", fix + extra)


def _ask(python: str) -> dict[str, str]:
    from hotforge.core import process

    fix = "give --python the name or path of an interpreter of version 3.7 or later"
    if not (path := shutil.which(python)):
        raise UsageError(f"there is no Python {python!r}", fix)
    argv = [os.path.abspath(path), script("describe.py")]
    output = process.run(argv, timeout=60).check(f"asking {python} about itself", fix).stdout
    try:
        return dict(json.loads(output.splitlines()[-1]))
    except (ValueError, IndexError, TypeError):
        raise UsageError(f"{python} is not a Python interpreter", fix) from None


def require_extra(*modules: str) -> None:
    if absent := [name for name in modules if not importlib.util.find_spec(name)]:
        raise MissingError(
            f"{', '.join(absent)} is not installed", "install hotforge's extra `npu`"
        )
