"""Runs a project's own tests on the binaries that are to be delivered."""

import os
import shlex
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from hotforge.core import progress
from hotforge.pgo.artifacts import elf, install_tree
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.builders import suites
from hotforge.pgo.builders.suites import Results
from hotforge.pgo.builders.target import Built
from hotforge.pgo.cross import Cross
from hotforge.pgo.monitor.launcher import Monitor, Usage, confined_to, with_private_home
from hotforge.pgo.python.venvs import Packages

STAGE = "the project's tests"

_BEHIND_SCRIPT = ".target"
"""The suffix of a program for another processor, also in `assets/behind_runner.sh`."""


def run(
    built: Built, artifact: Artifact, packages: Packages, timeout: float, *, is_confined: bool
) -> Results:
    """They run in a copy of the build folder, which has the `artifact` that came from `built`."""
    recorded = built.assembly.recorded
    store, suite, root = recorded.record.store, recorded.suite, recorded.record.root
    with store.heavy_work(), progress.stage(STAGE), store.scratch() as scratch:
        folder = recorded.folder
        if not artifact.is_for_python:
            folder = built.assembly.folder_for_tests(with_objects="make" in suite)
        assert folder
        folder.copy_to(copy := scratch / "src", artifact.content)
        env, log = dict(recorded.env), store.new_log("tests")
        if artifact.is_for_python:
            for_tests = suites.pytest_requirements(copy / folder.name, packages.python.tag)
            wanted = (*packages.requirements, *for_tests)
            venv = artifact.venv(replace(packages, requirements=wanted), store)
            env = artifact.install(scratch, venv).environment(os.environ)
        elif paths := install_tree.with_search_paths({}, [artifact.path]).get("LD_LIBRARY_PATH"):
            # An installed binary has another run path than the one that it replaces here.
            env["LD_LIBRARY_PATH"] = ":".join(filter(None, [paths, env.get("LD_LIBRARY_PATH")]))
        if artifact.cross and artifact.cross.runner and "make" in suite:
            env["HOTFORGE_RUNNER_SCRIPT"] = _put_behind_scripts(artifact.cross, copy)
        with folder.showing(copy) as view:
            cwd, monitor = (
                (copy if view.mounts else folder.tree) / folder.name,
                Monitor(store, view),
            )
            if recorded.before_tests:
                Monitor(store, view).run(
                    recorded.before_tests, cwd=cwd, env=env, log=log, timeout=timeout
                )
            own = [*confined_to(scratch, view), *confined_to(root, view)]
            finished = monitor.run(
                suite,
                cwd=cwd,
                env=with_private_home(env, scratch) | {"NO_COLOR": "1"},
                log=log,
                timeout=timeout,
                options=["offline", "private-memory", *own * is_confined],
            )
        places = f"{scratch}/", f"{artifact.path}/"
        ran = any(path.startswith(places) for path in _executed(monitor.usage, artifact))
    return Results.of(finished, ran_the_build=ran or not monitor.usage.is_traced)


def _executed(usage: Usage, artifact: Artifact) -> Iterable[str]:
    """A runner only reads the programs that it runs."""
    return (p for p in usage.opened if elf.is_linked(Path(p))) if artifact.cross else usage.loaded


def _put_behind_scripts(cross: Cross, folder: Path) -> str:
    """CTest and Meson know of the runner. For make, a script stands in for each program."""
    script = f'#!/bin/sh\nexec {shlex.join(cross.runner)} "$0{_BEHIND_SCRIPT}" "$@"\n'
    for path in install_tree.linked_under(folder):
        if not elf.is_library(path.name) and cross.is_for_it(path.read_bytes()):
            status = path.rename(f"{path}{_BEHIND_SCRIPT}").stat()
            path.write_bytes(os.fsencode(script))
            path.chmod(0o755)
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    return script
