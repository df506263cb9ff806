"""CANN's libraries for a project that uses them: the toolkit's, or the project's stubs."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from hotforge import probes
from hotforge.core import MissingError, process
from hotforge.npu_build.compiling import state
from hotforge.npu_build.project import Project, files_under

_LIBRARIES = ("hccl", "ascendcl", "acl_op_compiler", "ge_runner", "graph")
STUB_SCRIPT = "build_stub.sh"


@dataclass(frozen=True)
class Cann:
    libraries: list[str] = field(default_factory=list)
    includes: list[Path] = field(default_factory=list)
    toolkit_lib: Path | None = None
    stub_sources: dict[str, Path] = field(default_factory=dict)
    """The source of each stub that must be compiled, by its library's name."""


def toolkit_lib() -> Path | None:
    """Return the folder of the installed toolkit's libraries, if there is one."""
    toolkit = getattr(probes.probe("ascend").value, "path", None)
    return Path(toolkit, "lib64") if toolkit and Path(toolkit, "lib64").is_dir() else None


def find(project: Project, included: Iterable[str]) -> Cann:
    """`included` names the headers of the project's sources that the project does not have."""
    folders = {part for name in included for part in name.split("/")[:-1]}
    has_stubs = any(project.stubs.glob("*hccl*"))
    named = project.settings.get("cann-libraries")
    if not named and not folders & {"acl", "hccl"} and not has_stubs:
        return Cann()
    wanted, required = named or _LIBRARIES, named or ["hccl"]
    if (lib := toolkit_lib()) and (lib / f"lib{required[0]}.so").exists():
        names = [name for name in wanted if name in required or (lib / f"lib{name}.so").exists()]
        return Cann(names, [lib.parent / "include"], lib)
    names, sources = [], {}
    for name in wanted:
        source = project.stubs / f"{'acl' if name == 'ascendcl' else name}.cpp"
        if any((folder / f"lib{name}.so").exists() for folder in (project.stubs, project.lib_dir)):
            names.append(name)
        elif source.exists():
            names.append(name)
            sources[name] = source
    if absent := [f"lib{name}.so" for name in required if name not in names]:
        raise MissingError(
            f"the project uses CANN, but there is no toolkit and no stub of {', '.join(absent)}",
            f"source CANN's set_env.sh, or put the stubs or their sources in {project.stubs}",
        )
    return Cann(names, stub_sources=sources)


def run_stub_script(project: Project) -> None:
    """Run the project's script that builds its stubs, if there is one and its folder changed."""
    if not (script := project.stubs / STUB_SCRIPT).is_file():
        return
    record = project.build_dir / "stubs.json"
    if state.load(record).get("files") != state.identities(files_under(project.stubs.parent)):
        finished = process.run(["bash", "-e", script], cwd=project.stubs)
        finished.check("building CANN's stubs", "make the script succeed")
        state.save(record, {"files": state.identities(files_under(project.stubs.parent))})
