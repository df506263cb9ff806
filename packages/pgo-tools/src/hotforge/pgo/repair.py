"""Makes a wheel fit for PyPI, with auditwheel."""

from pathlib import Path

from hotforge.core import cache, files, process, progress
from hotforge.pgo import artifacts, interpreter, venvs
from hotforge.pgo.artifacts import Artifact
from hotforge.pgo.building import Project
from hotforge.pgo.variables import relevant


def repaired(project: Project, wheel: Artifact) -> Artifact:
    store = project.store
    tools = venvs.template(project.plan, store, ["auditwheel", "patchelf"])

    @progress.stage("repair")
    def fill(folder: Path) -> None:
        with store.scratch() as scratch:
            env = venvs.activated(
                venvs.clone(tools, scratch / "env"), interpreter.clean_environment()
            )
            argv = ["python", "-m", "auditwheel", "repair", "-w", str(folder), str(wheel.path)]
            process.run(argv, env=env, log=store.new_log("repair")).check(
                "auditwheel", "set AUDITWHEEL_PLAT, or build in a manylinux image"
            )

    key = cache.key(files.file_digest(wheel.path), tools.name, relevant(["AUDITWHEEL_"]))
    with store.heavy_work():
        return artifacts.read(store.entry("repaired", key, fill))
