"""Makes a wheel fit for PyPI, with auditwheel."""

from dataclasses import replace
from pathlib import Path

from hotforge.core import UsageError, progress
from hotforge.core.cache import key as cache_key
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.builders import target
from hotforge.pgo.monitor import inputs
from hotforge.pgo.monitor.inputs import Inputs
from hotforge.pgo.monitor.launcher import Monitor
from hotforge.pgo.python import interpreter, venvs
from hotforge.pgo.transforms.base import Context, Transform, Transformed


class Auditwheel(Transform):
    name = "repair"
    stage = "repair"
    description = "auditwheel copies the libraries that the wheel needs into it"

    def require_fitting(self, kind: type[Artifact]) -> None:
        if not kind.is_for_python:
            raise UsageError(
                f"--repair is for wheels, and this build is a {kind.kind}", "leave it out"
            )

    def apply(self, artifact: Artifact, context: Context) -> Transformed:
        store, packages = context.cache.store, context.workload.packages
        tools = replace(packages, requirements=("auditwheel", "patchelf"), inherited=False)
        venv = tools.venv(store)

        @progress.stage(self.stage)
        def fill(folder: Path) -> Inputs:
            with store.scratch() as scratch:
                env = interpreter.without_foreign_packages(inputs.environment())
                env = venvs.activated(venvs.clone(venv, scratch / "env"), env)
                argv = ["python", "-m", "auditwheel", "repair", "-w", str(folder / "artifact")]
                monitor = Monitor(store)
                monitor.run(
                    [*argv, artifact.path],
                    cwd=scratch,
                    env=env | {"TMPDIR": str(scratch)},
                    log=store.new_log("repair"),
                ).check("auditwheel", "set AUDITWHEEL_PLAT, or build in a manylinux image")
                return inputs.collect(monitor.usage, [store.root, scratch])

        with store.heavy_work():
            entry = context.cache.entry("repaired", cache_key(artifact.path, venv), fill)
        return Transformed(artifact.at(target.artifact_path(entry.folder)))
