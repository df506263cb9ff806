"""What a back end's last build saw, so that the next one knows at once whether there is work."""

import json
import os
import shutil
from pathlib import Path
from typing import Any, NamedTuple

from hotforge.npu_build.compiling import state as object_state
from hotforge.npu_build.compiling.state import identities, identity
from hotforge.npu_build.project import Project, files_under

_VARIABLES = """CC CXX CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH CPLUS_INCLUDE_PATH LIBRARY_PATH
ASCEND_HOME_PATH ASCEND_TOOLKIT_HOME"""
_ALWAYS_CHECKED = {"cmake", "generated", "sources", "library-sources", "include-dirs"}
"""Settings whose inputs may lie anywhere, so that only a full build can tell if they changed."""


class BuildResult(NamedTuple):
    extension: Path
    """The extension module. If a setup.py has several, the first."""
    compiled: tuple[Path, ...]
    """The source files that were compiled. Empty if nothing had changed."""
    torch: str


def configuration(project: Project) -> Any:
    """Return all that decides a build, other than the content of files."""
    names = ["cc", "c++", *os.environ.get("CC", "").split(), *os.environ.get("CXX", "").split()]
    third_party = project.root / "third_party"
    folders = project.csrc, project.lib_dir, third_party / "acl", third_party / "hccl"
    facts = {
        "variables": {name: os.environ.get(name) for name in _VARIABLES.split()},
        "programs": identities(filter(None, map(shutil.which, names))),
        "torch": identities(project.target.torch.identifying_files()),
        "hotforge": identity(__file__),
        "project": [project, project.script],
        "files": files_under(*folders),
    }
    return json.loads(json.dumps(facts, default=str))


def load(project: Project) -> dict[str, Any]:
    return object_state.load(project.build_dir / "state.json")


def save(project: Project, state: dict[str, Any]) -> None:
    project.build_dir.mkdir(parents=True, exist_ok=True)
    object_state.save(project.build_dir / "state.json", state)


def up_to_date(project: Project) -> BuildResult | None:
    """Return the last build's result if nothing has changed since."""
    state = load(project)
    if _ALWAYS_CHECKED & project.settings.keys() or not state.get("extension"):
        return None
    objects = object_state.load(project.build_dir / object_state.FILE)
    if not objects or state["configuration"] != configuration(project):
        return None
    for seen in (state["outputs"], state["generator"], objects["inputs"]):
        if any(identity(path) != then for path, then in seen.items()):
            return None
    return BuildResult(Path(state["extension"]), (), project.target.torch.version)
