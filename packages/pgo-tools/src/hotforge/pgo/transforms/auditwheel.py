"""Makes a wheel fit for PyPI, with auditwheel."""

import json
import os
import platform
import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

from hotforge.core import HotforgeError, UsageError, progress
from hotforge.pgo.artifacts import elf, licences
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.artifacts.wheel import Wheel
from hotforge.pgo.monitor.launcher import Monitor
from hotforge.pgo.python import interpreter, venvs
from hotforge.pgo.toolchains import installing
from hotforge.pgo.transforms.base import Context, Transform, Transformed
from hotforge.pgo.wording import listed
from hotforge.probes.internal_api import numbers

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
            if (level := context.baseline.manylinux) and (gcc := context.baseline.for_c):
                env["AUDITWHEEL_PLAT"] = f"manylinux_{level}_{platform.machine()}"
                own = [str(installing.libraries_of(gcc)), env.get("AUDITWHEEL_LD_LIBRARY_PATH")]
                env["AUDITWHEEL_LD_LIBRARY_PATH"] = ":".join(filter(None, own))
            monitor = Monitor(store)
            finished = monitor.run(
                ["python", "-m", "auditwheel", "repair", "-w", folder / "repaired", artifact.path],
                cwd=scratch,
                env=env | {"TMPDIR": str(scratch)},
                log=store.new_log("repair"),
            )
        if not finished.ok and (tag := env.get("AUDITWHEEL_PLAT")):
            read = (Path(p) for p in monitor.usage.opened if elf.is_library(p))
            needed = {
                n for each in artifact.binaries().values() for n in elf.interface(each).needed
            }
            foreign = {p.name for p in read if p.is_file()} & needed
            _refuse_newer_symbols(artifact, venv, tag, foreign, has_toolchain=bool(level))
        finished.check("auditwheel", "give --manylinux 2_28, or another level")
        repaired = artifact.at(next((folder / "repaired").glob("*.whl")))
        assert isinstance(repaired, Wheel)
        texts, unlicensed = _licences({*repaired.native} - {*artifact.files}, monitor.usage.opened)
        repaired = repaired.with_files(repaired.as_licences(texts), folder) if texts else repaired
        lacking = ", ".join(unlicensed)
        note = f"the wheel has a copy of {lacking}, whose licence was not found: add it yourself"
        return Transformed(repaired, notes=[note] if lacking else [])


def _refuse_newer_symbols(
    wheel: Artifact, venv: Path, tag: str, libraries: Collection[str], *, has_toolchain: bool
) -> None:
    """auditwheel only says that some symbols are too recent. Its policies tell which."""
    policies = json.loads(next(venv.rglob("manylinux-policy.json")).read_bytes())
    name = tag.removesuffix(f"_{platform.machine()}")
    for policy in (each for each in policies if name in (each["name"], *each["aliases"])):
        allowed = policy["symbol_versions"].get(platform.machine(), {})
        newer = {
            f"{symbol}@{version}"
            for content in wheel.binaries().values()
            for symbol, version in elf.interface(content).import_versions.items()
            for family, _, number in [version.partition("_")]
            if family in allowed and number not in allowed[family]
        }
        if newer:
            levels = (
                n for n in installing.LEVELS if numbers(n.replace("_", ".")) <= _glibc(policy)
            )
            raise HotforgeError(
                f"the wheel cannot have the tag {tag}, since it needs {listed(newer)}",
                "let the build use $CC and $CXX, and link none of this machine's libraries"
                if has_toolchain
                else f"give --manylinux {max(levels, default='2_17')}, for an older toolchain",
            )
        if copied := {*libraries} - {*policy["lib_whitelist"]}:
            raise HotforgeError(
                f"the wheel cannot have the tag {tag} with this machine's {listed(copied)} in it",
                "give that library's source as --dependency, with --manylinux",
            )


def _glibc(policy: dict[str, str]) -> tuple[int, ...]:
    return numbers(policy["name"].removeprefix("manylinux_").replace("_", "."))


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
