"""Facts about the installed torch, read from its files: importing it takes seconds."""

import importlib.util
import re
from pathlib import Path
from typing import NamedTuple

from hotforge.core.errors import MissingError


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
        return [self.root / "version.py", self.lib / "libc10.so", self.lib / "libtorch_cpu.so"]

    def flags(self) -> list[str]:
        config = self.root / "share/cmake/Torch/TorchConfig.cmake"
        standard = re.search(r"CXX_STANDARD (\d+)", config.read_text() if config.exists() else "")
        new_abi = b"__cxx11" in (self.lib / "libc10.so").read_bytes()
        return [
            f"-std=c++{standard[1] if standard else 17}",
            f"-D_GLIBCXX_USE_CXX11_ABI={new_abi:d}",
        ]


def torch() -> Torch:
    spec = importlib.util.find_spec("torch")
    if spec and spec.origin and (root := Path(spec.origin).parent).joinpath("version.py").exists():
        text = (root / "version.py").read_text()
        if version := re.search(r"""^__version__\b.*?['"](.+?)['"]""", text, re.MULTILINE):
            return Torch(root, version[1])
    fix = "install the torch that the back end is for, in hotforge's own environment"
    extra = "" if importlib.util.find_spec("yaml") else ", and hotforge's extra `npu`"
    raise MissingError("torch is not installed for this Python", fix + extra)


def require_extra(*modules: str) -> None:
    if absent := [name for name in modules if not importlib.util.find_spec(name)]:
        raise MissingError(
            f"{', '.join(absent)} is not installed", "install hotforge's extra `npu`"
        )
