"""Builds PyTorch extensions and device back ends. Importing this does not import torch."""

from hotforge.npu_build.api import build, clean, codegen, new, wheel
from hotforge.npu_build.state import BuildResult

__all__ = ["BuildResult", "build", "clean", "codegen", "new", "wheel"]
