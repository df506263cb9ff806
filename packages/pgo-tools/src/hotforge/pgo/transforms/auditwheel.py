"""Makes a wheel fit for PyPI, with auditwheel."""

import os
import re
import shutil
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

from hotforge.core import UsageError, progress
from hotforge.core.cache import key as cache_key
from hotforge.pgo.artifacts import licences
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.artifacts.wheel import Wheel
from hotforge.pgo.builders import target
from hotforge.pgo.monitor import inputs
from hotforge.pgo.monitor.inputs import Inputs
from hotforge.pgo.monitor.launcher import Monitor
from hotforge.pgo.python import interpreter, venvs
from hotforge.pgo.transforms.base import Context, Transform, Transformed

_UNLICENSED = "unlicensed.txt"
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
        store, packages = context.cache.store, context.workload.packages
        tools = replace(packages, requirements=("auditwheel", "patchelf"), inherited=False)
        venv = tools.venv(store)

        @progress.stage(self.stage)
        def fill(folder: Path) -> Inputs:
            with store.scratch() as scratch:
                env = interpreter.without_foreign_packages(inputs.environment())
                env = venvs.activated(venvs.clone(venv, scratch / "env"), env)
                argv = ["python", "-m", "auditwheel", "repair", "-w", str(scratch / "out")]
                monitor = Monitor(store)
                monitor.run(
                    [*argv, artifact.path],
                    cwd=scratch,
                    env=env | {"TMPDIR": str(scratch)},
                    log=store.new_log("repair"),
                ).check("auditwheel", "set AUDITWHEEL_PLAT, or build in a manylinux image")
                (folder / "artifact").mkdir()
                repaired = Wheel.read(next((scratch / "out").glob("*.whl")))
                copied = {*repaired.native} - {*artifact.files}
                texts, lacking = _licences(copied, monitor.usage.read)
                if texts:
                    repaired.with_files(repaired.as_licences(texts), folder / "artifact")
                else:
                    shutil.move(repaired.path, folder / "artifact")
                (folder / _UNLICENSED).write_text(", ".join(lacking))
                return inputs.collect(monitor.usage, [store.root, scratch])

        with store.heavy_work():
            entry = context.cache.entry("repaired", cache_key(artifact.path, venv), fill)
        lacking = (entry.folder / _UNLICENSED).read_text()
        note = f"the wheel has a copy of {lacking}, whose licence was not found: add it yourself"
        return Transformed(
            artifact.at(target.artifact_path(entry.folder)), notes=[note] if lacking else []
        )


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
