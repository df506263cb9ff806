"""Runs a project's own tests on the binaries that are to be delivered."""

import json
import shlex
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

from hotforge.core import cache, files, progress
from hotforge.pgo.artifacts import elf, install_tree
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.assets.compiler_wrapper import BEHIND_SCRIPT, RUNNER_SCRIPT, put_behind_script
from hotforge.pgo.builders import suites
from hotforge.pgo.builders.suites import Results
from hotforge.pgo.builders.system import Workspace
from hotforge.pgo.builders.target import Built
from hotforge.pgo.cross import Cross
from hotforge.pgo.monitor import inputs
from hotforge.pgo.monitor.inputs import Inputs
from hotforge.pgo.monitor.launcher import Monitor, Usage
from hotforge.pgo.monitor.reuse import RunCache
from hotforge.pgo.python.venvs import Packages

STAGE = "the project's tests"

_SURROUNDINGS = "surroundings.json"


class Surroundings(NamedTuple):
    """Where and how a build ran. Its tests may compile more, with the same wrappers."""

    folder: Path
    env: Mapping[str, str]
    before_tests: Sequence[str]


def save_surroundings(workspace: Workspace, before_tests: Sequence[str]) -> None:
    facts = [str(workspace.build_folder), workspace.env, before_tests]
    (workspace.root / _SURROUNDINGS).write_text(json.dumps(facts))


def surroundings(built: Built) -> Surroundings:
    folder, env, before_tests = json.loads(Path(built.workspace, _SURROUNDINGS).read_text())
    return Surroundings(Path(folder), env, before_tests)


def run(
    suite: Sequence[str],
    artifact: Artifact,
    in_workspace: Callable[[], Built],
    packages: Packages,
    timeout: float,
    run_cache: RunCache,
    key: object,
) -> Results:
    """`in_workspace` gives the build that `artifact` came from, and `key` covers its source."""
    store = run_cache.store

    def fill(entry: Path) -> Inputs:
        built, monitor, log = in_workspace(), Monitor(store), store.new_log("tests")
        (folder, env, before_tests), root = surroundings(built), Path(built.workspace)
        with (
            progress.stage(STAGE),
            store.scratch() as scratch,
            _delivered(artifact, built) as variables,
            _through_runner(artifact.cross, suite, folder) as for_runner,
        ):
            if before_tests:
                Monitor(store).run(before_tests, cwd=folder, env=env, log=log, timeout=timeout)
            if artifact.is_for_python:
                wanted = (*packages.requirements, *suites.pytest_requirements(folder))
                venv = artifact.venv(replace(packages, requirements=wanted), store)
                env = artifact.install(scratch, venv).environment(inputs.environment())
            env = {**env, **variables, **for_runner, "NO_COLOR": "1"}
            finished = monitor.run(
                suite, cwd=folder, env=env, log=log, timeout=timeout, options=["offline"]
            )
            own = f"{scratch if artifact.is_for_python else root}/", f"{artifact.path}/"
            ran = any(path.startswith(own) for path in _executed(monitor.usage, artifact))
        results = Results.of(finished, ran_the_build=ran or not monitor.usage.is_traced)
        (entry / "results.json").write_text(json.dumps(asdict(results)))
        return inputs.collect(monitor.usage, [store.root, root, scratch])

    with store.heavy_work():
        whole_key = cache.key(key, suite, artifact.content_key(), repr(packages), timeout)
        entry = run_cache.entry("tests", whole_key, fill)
    return Results(**json.loads((entry.folder / "results.json").read_text()))


def _executed(usage: Usage, artifact: Artifact) -> Iterable[str]:
    """A runner only reads the programs that it runs."""
    if not artifact.cross:
        return usage.loaded
    read = (path for path, learnt in usage.read.items() if "content" in learnt)
    return (path for path in read if elf.is_linked(Path(path)))


@contextmanager
def _through_runner(
    cross: Cross | None, suite: Sequence[str], folder: Path
) -> Iterator[dict[str, str]]:
    """CTest and Meson know of the runner. For make, a script stands in for each program.

    Yields the variable that has the compiler wrapper do the same for what the tests link.
    """
    if not cross or not cross.runner or "make" not in suite:
        yield {}
        return
    script = f'#!/bin/sh\nexec {shlex.join(cross.runner)} "$0{BEHIND_SCRIPT}" "$@"\n'
    for path in install_tree.linked_under(folder):
        if not elf.is_library(path.name) and cross.is_for_it(path.read_bytes()):
            put_behind_script(str(path), script)
    try:
        yield {RUNNER_SCRIPT: script}
    finally:
        for path in install_tree.linked_under(folder):
            if path.suffix == BEHIND_SCRIPT:
                path.replace(path.with_suffix(""))


@contextmanager
def _delivered(artifact: Artifact, built: Built) -> Iterator[dict[str, str]]:
    """Put in the workspace each binary that has changed since the build, as by a remedy.

    Yields the variables with which those find their libraries. Times stay, so make links nothing.
    """
    codes = {name: elf.code_digest(data) for name, data in built.artifact.binaries().items()}
    changed = {
        code: artifact.content(name)
        for name, code in codes.items()
        if not artifact.is_for_python and elf.code_digest(artifact.content(name)) != code
    }
    linked = install_tree.linked_under(Path(built.workspace)) if changed else []
    swapped = {
        path: changed[code]
        for path in linked
        if (code := elf.code_digest(path.read_bytes())) in changed
    }
    originals = {path: path.read_bytes() for path in swapped}

    def write(contents: Mapping[Path, bytes]) -> None:
        for path in filter(Path.exists, contents):
            with files.replacing(path) as partial:
                partial.write_bytes(contents[path])
                shutil.copystat(path, partial)

    write(swapped)
    try:
        paths = install_tree.with_search_paths(inputs.environment(), [artifact.path])
        yield {name: paths[name] for name in ("LD_LIBRARY_PATH",) if swapped and name in paths}
    finally:
        write(originals)
