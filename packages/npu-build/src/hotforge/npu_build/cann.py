"""CANN's libraries for a project that uses them: the toolkit's, or the project's stubs."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from hotforge import probes
from hotforge.core import MissingError
from hotforge.npu_build.project import Project

_LIBRARIES = {"hccl": "hccl", "ascendcl": "acl"}
"""Each with the name of its headers' folder, which is also that of its stub's source."""


@dataclass(frozen=True)
class Cann:
    libraries: list[str] = field(default_factory=list)
    includes: list[Path] = field(default_factory=list)
    toolkit_lib: Path | None = None
    stubs: dict[str, Path] = field(default_factory=dict)
    """Each library's file name, with the stub or the stub's source."""


def find(project: Project, included: Iterable[str]) -> Cann:
    folders = {part for name in included for part in name.split("/")[:-1]}
    has_stubs = any(project.stubs.glob("*hccl*"))
    if not folders & {"acl", "hccl"} and not has_stubs:
        return Cann()
    toolkit = getattr(probes.probe("ascend").value, "path", None)
    if toolkit and (lib := Path(toolkit, "lib64")).joinpath("libhccl.so").exists():
        names = [name for name in _LIBRARIES if (lib / f"lib{name}.so").exists()]
        return Cann(names, [Path(toolkit, "include")], lib)
    names, stubs = [], {}
    for name, part in _LIBRARIES.items():
        places = project.stubs / f"lib{name}.so", project.stubs / f"{part}.cpp"
        if stub := next(filter(Path.exists, places), None):
            stubs[f"lib{name}.so"] = stub
        if stub or (project.home / f"lib/lib{name}.so").exists():
            names.append(name)
    if "hccl" not in names:
        raise MissingError(
            "the project uses CANN, but there is no toolkit and no stub of libhccl.so",
            f"source CANN's set_env.sh, or put libhccl.so or hccl.cpp in {project.stubs}",
        )
    return Cann(names, stubs=stubs)
