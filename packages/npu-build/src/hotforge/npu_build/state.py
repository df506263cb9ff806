"""What the last build saw, so that the next one knows at once whether there is work."""

import json
import os
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from hotforge.core.identity import file_identity
from hotforge.npu_build import installed
from hotforge.npu_build.project import Project, files_under

_VARIABLES = """CC CXX CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH CPLUS_INCLUDE_PATH LIBRARY_PATH
ASCEND_HOME_PATH ASCEND_TOOLKIT_HOME"""

Identity = list[int] | None


class BuildResult(NamedTuple):
    extension: Path
    compiled: tuple[Path, ...]
    """The source files that were compiled. Empty if nothing had changed."""
    torch: str


def identity(path: str | Path) -> Identity:
    """With the change time, which no tool can set back."""
    try:
        return list(file_identity(path))
    except OSError:
        return None


def identities(paths: Iterable[str | Path]) -> dict[str, Identity]:
    return {str(path): identity(path) for path in paths}


def circumstances(project: Project) -> Any:
    """All that decides a build, but for the content of files."""
    names = ["cc", "c++", *os.environ.get("CC", "").split(), *os.environ.get("CXX", "").split()]
    third_party = project.root / "third_party"
    folders = project.csrc, project.home / "lib", third_party / "acl", third_party / "hccl"
    facts = {
        "variables": {name: os.environ.get(name) for name in _VARIABLES.split()},
        "programs": identities(filter(None, map(shutil.which, names))),
        "torch": identities(installed.torch().identifying_files()),
        "hotforge": identity(__file__),
        "python": sys.version,
        "project": [str(project.root), project.extras, project.script.exists()],
        "files": files_under(*folders),
    }
    return json.loads(json.dumps(facts))


def load(project: Project) -> dict[str, Any]:
    try:
        return dict(json.loads((project.build_dir / "state.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def save(project: Project, state: dict[str, Any]) -> int:
    """Returns the file system's time."""
    from hotforge.core import files

    path = project.build_dir / "state.json"
    with files.replacing(path) as partial:
        partial.write_text(json.dumps(state))
    return path.stat().st_ctime_ns


def up_to_date(project: Project) -> BuildResult | None:
    state = load(project)
    if not state.get("extension") or state["circumstances"] != circumstances(project):
        return None
    for seen in (state["outputs"], state["inputs"], state["generator"]):
        if any(identity(path) != then for path, then in seen.items()):
            return None
    return BuildResult(Path(state["extension"]), (), state["torch"])
