"""Makes a wheel fit for PyPI, with auditwheel."""

import os
import re
from collections.abc import Collection, Iterable
from dataclasses import replace

from hotforge.core import UsageError, progress
from hotforge.pgo.artifacts import licences
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.artifacts.wheel import Wheel
from hotforge.pgo.monitor.launcher import Monitor
from hotforge.pgo.python import interpreter, venvs
from hotforge.pgo.transforms.base import Context, Transform, Transformed

_ADDED_HASH = re.compile(r"-[0-9a-f]{8}(?=\.)")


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
        store, packages = context.store, context.workload.packages
        tools = replace(packages, requirements=("auditwheel", "patchelf"), inherited=False)
        venv, folder = tools.venv(store), context.steps.new_folder()
        with store.heavy_work(), progress.stage(self.stage), store.scratch() as scratch:
            env = interpreter.without_foreign_packages(os.environ)
            env = venvs.activated(venvs.clone(venv, scratch / "env"), env)
            monitor = Monitor(store)
            monitor.run(
                ["python", "-m", "auditwheel", "repair", "-w", folder / "repaired", artifact.path],
                cwd=scratch,
                env=env | {"TMPDIR": str(scratch)},
                log=store.new_log("repair"),
            ).check("auditwheel", "set AUDITWHEEL_PLAT, or build in a manylinux image")
        repaired = artifact.at(next((folder / "repaired").glob("*.whl")))
        assert isinstance(repaired, Wheel)
        texts, unlicensed = _licences({*repaired.native} - {*artifact.files}, monitor.usage.opened)
        repaired = repaired.with_files(repaired.as_licences(texts), folder) if texts else repaired
        lacking = ", ".join(unlicensed)
        note = f"the wheel has a copy of {lacking}, whose licence was not found: add it yourself"
        return Transformed(repaired, notes=[note] if lacking else [])


def _licences(copies: Iterable[str], read: Collection[str]) -> tuple[dict[str, bytes], list[str]]:
    """The licences of the libraries that auditwheel copied, and the libraries without any.

    `read` has the files that it read, the originals among them.
    """
    texts, lacking = dict[str, bytes](), []
    originals = {os.path.basename(path): path for path in map(os.path.realpath, read)}
    for copy in sorted(copies):
        name = _ADDED_HASH.sub("", os.path.basename(copy), count=1)
        found = licences.of_installed(originals[name]) if name in originals else {}
        texts |= {f"{name.partition('.so')[0]}/{file}": text for file, text in found.items()}
        lacking += [] if found else [name]
    return texts, lacking
