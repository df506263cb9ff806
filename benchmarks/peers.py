"""A venv with this checkout, installed as users get it, and the tools to compare it with."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def python_with(name: str, *requirements: str, base: str = sys.executable) -> str:
    """The venv stays in build/, so that the peers are fetched once."""
    venv = ROOT / "build" / "benchmarks" / name
    python = str(venv / "bin" / "python")
    pip = [python, "-m", "pip", "install", "-qq", "--disable-pip-version-check"]
    subprocess.run([base, "-m", "venv", venv], check=True)
    subprocess.run([*pip, ROOT, *requirements], check=True)
    # setuptools' .pth file would slow the bare interpreter that some figures are measured against.
    for path in venv.glob("lib/*/site-packages/distutils-precedence.pth"):
        path.unlink()
    return python
