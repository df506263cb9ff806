"""Builds PyTorch device back ends. Nothing here imports torch."""

from hotforge.npu_build.api import build, clean, codegen, new, wheel
from hotforge.npu_build.state import BuildResult

__all__ = ["BuildResult", "build", "clean", "codegen", "new", "wheel"]
