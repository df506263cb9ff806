"""The module that loads torch before the extension, and refuses another version of it."""

import ast
from pathlib import Path

from hotforge.npu_build import writing
from hotforge.npu_build.project import GUARD, Project

MODULE = GUARD.removesuffix(".py")


def write(project: Project) -> Path:
    text = Path(__file__).with_name("guard.py.in").read_text()
    writing.if_changed(
        project.package_dir / GUARD, text.replace('"@TORCH@"', repr(project.target.torch.release))
    )
    return project.package_dir / GUARD


def guarded(init: bytes) -> bytes:
    """Return a package's __init__.py, changed to import the guard first if it does not."""
    if MODULE.encode() in init:
        return init
    init = init.removeprefix(b"\xef\xbb\xbf")
    lines = init.splitlines(keepends=True)
    tree = ast.parse(init)
    for index, node in enumerate(tree.body):
        is_docstring = index == 0 and ast.get_docstring(tree) is not None
        if not is_docstring and getattr(node, "module", None) != "__future__":
            first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
            lines.insert(first - 1, f"from . import {MODULE}\n".encode())
            return b"".join(lines)
    return init + f"\nfrom . import {MODULE}\n".encode()
