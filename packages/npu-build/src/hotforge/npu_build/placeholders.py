"""Fills in the names between @ signs that a project's settings may use."""

import re
from collections.abc import Callable

from hotforge.core import process
from hotforge.core.errors import UsageError, suggest
from hotforge.npu_build import metadata, toolchain
from hotforge.npu_build.project import Project


def fill(text: str, project: Project) -> str:
    target = project.target
    values: dict[str, Callable[[], object]] = {
        "ROOT": lambda: project.root,
        "VERSION": lambda: metadata.version(project),
        "GIT_COMMIT": lambda: _commit(project),
        "PYTHON": lambda: target.executable,
        "PYTHON_INCLUDE": lambda: target.include,
        "TORCH_DIR": lambda: target.torch.root,
        "TORCH_VERSION": lambda: target.torch.release,
        "CXX11_ABI": lambda: int("-D_GLIBCXX_USE_CXX11_ABI=1" in toolchain.torch_flags(target)),
    }

    def value(match: re.Match[str]) -> str:
        if match[1] not in values:
            raise UsageError(f"unknown placeholder {match[0]}", suggest(match[1], values))
        return str(values[match[1]]())

    return re.sub(r"@([A-Z][A-Z0-9_]+)@", value, text)


def _commit(project: Project) -> str:
    if not any((folder / ".git").exists() for folder in (project.root, *project.root.parents)):
        return "unknown"
    finished = process.run(["git", "rev-parse", "HEAD"], cwd=project.root)
    return finished.stdout.strip() if finished.ok else "unknown"
