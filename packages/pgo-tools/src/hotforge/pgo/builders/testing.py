"""Runs a project's own tests on the binaries that are to be delivered."""

import json
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

from hotforge.core import cache, files, progress
from hotforge.pgo.artifacts import elf, install_tree
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.builders import suites
from hotforge.pgo.builders.suites import Results
from hotforge.pgo.builders.system import Workspace
from hotforge.pgo.builders.target import Built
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
        ):
            if before_tests:
                Monitor(store).run(before_tests, cwd=folder, env=env, log=log, timeout=timeout)
            if artifact.is_for_python:
                wanted = (*packages.requirements, *suites.pytest_requirements(folder))
                venv = artifact.venv(replace(packages, requirements=wanted), store)
                env = artifact.install(scratch, venv).environment(inputs.environment())
            env = {**env, **variables, "NO_COLOR": "1"}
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
