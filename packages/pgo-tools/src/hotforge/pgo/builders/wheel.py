"""Python projects, through their own PEP 517 back end."""

import os
import shlex
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import pyproject_hooks
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from hotforge.core import HotforgeError, UsageError, process, settings
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.artifacts.wheel import Wheel
from hotforge.pgo.builders import suites
from hotforge.pgo.builders.system import System, Workspace
from hotforge.pgo.python import cibuildwheel
from hotforge.pgo.sources import listing

OWN_BACKEND = "hotforge.pgo.backend"
_OWN_NAMES = ("hotforge", "hotforge-pgo-tools")
_LEGACY = {"requires": ["setuptools>=40.8.0"], "build-backend": "setuptools.build_meta:__legacy__"}


@dataclass(frozen=True)
class Backend:
    name: str
    path: Sequence[str]
    requires: Sequence[str]


def _name(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)


def backend_of(folder: Path) -> Backend:
    """The project's real back end, also where hotforge's own wraps it."""
    project = settings.pyproject(folder)
    try:
        table = _LEGACY | project.get("build-system", {})
        name, path = table["build-backend"], table.get("backend-path", ())
        requires = [str(Requirement(each)) for each in table["requires"]]
    except (TypeError, ValueError) as problem:
        cause = f"cannot read [build-system] in the project's pyproject.toml: {problem}"
        raise HotforgeError(cause, "make `requires` a list of requirements") from None
    if name != OWN_BACKEND:
        return Backend(name, path, requires)
    own = settings.read_file(folder)[1].get("pgo", {})
    if own.get("backend", OWN_BACKEND) == OWN_BACKEND:
        fix = 'name it under [tool.hotforge.pgo], such as backend = "setuptools.build_meta"'
        raise UsageError(f"{OWN_BACKEND} needs the project's real back end", fix)
    requires = [each for each in requires if _name(each) not in _OWN_NAMES]
    name = settings.convert(settings.text, own["backend"], "pgo.backend")
    path = settings.convert(settings.texts, own.get("backend-path", ()), "pgo.backend-path")
    return Backend(name, path, requires)


def _config_settings(options: Sequence[str]) -> dict[str, str | list[str]] | None:
    values: dict[str, list[str]] = {}
    for option in options:
        key, _, value = option.partition("=")
        values.setdefault(key, []).append(value)
    return {key: each if len(each) > 1 else each[0] for key, each in values.items()} or None


@contextmanager
def _hooks(workspace: Workspace) -> Iterator[pyproject_hooks.BuildBackendHookCaller]:
    def runner(
        cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None
    ) -> None:
        workspace.run(cmd, **extra_environ or {})

    backend, python = backend_of(workspace.source), f"{workspace.env['VIRTUAL_ENV']}/bin/python"
    # These are for the project's authors, and would bury hotforge's own warnings.
    warnings.filterwarnings("ignore", category=pyproject_hooks.BuildBackendWarning)
    try:
        yield pyproject_hooks.BuildBackendHookCaller(
            str(workspace.source), backend.name, backend.path, runner, python
        )
    except (pyproject_hooks.BackendUnavailable, pyproject_hooks.HookMissing, ValueError) as error:
        raise HotforgeError(
            f"the project's build back end {backend.name} failed: {error}",
            "check [build-system] in its pyproject.toml",
        ) from None


def _as_for_cibuildwheel(workspace: Workspace) -> Workspace:
    """Apply the project's `environment` and `config-settings`, and run its `before-build`."""
    if not workspace.manylinux_python:
        return workspace
    own = cibuildwheel.Settings(workspace.source, workspace.manylinux_python)
    project, variables = workspace.monitor.view.seen(workspace.source), {"CIBUILDWHEEL": "1"}
    # Python's own commands would add a run path to this machine's copy of it.
    for name, compiler in (("LDSHARED", "CC"), ("LDCXXSHARED", "CXX")):
        variables[name] = f"{workspace.env[compiler]} -shared"
    workspace = replace(workspace, env={**workspace.env, **variables})
    if assignments := own.assignments(project):
        listed = workspace.root / "tmp/environment"
        workspace.run(process.shell(f"export {assignments} && env -0 >{shlex.quote(str(listed))}"))
        pairs = (each.partition("=") for each in os.fsdecode(listed.read_bytes()).split("\0"))
        workspace = replace(workspace, env={name: value for name, _, value in pairs if name})
    if command := own.command("before-build", project):
        fix = "let it write only in the project, since there is no container here"
        replace(workspace, is_confined=True, name="before-build", fix=fix).run(
            process.shell(command)
        )
    return replace(workspace, options=[*own.config_settings(project), *workspace.options])


def _more_requirements(workspace: Workspace) -> Sequence[str]:
    with _hooks(workspace := _as_for_cibuildwheel(workspace)) as hooks:
        return hooks.get_requires_for_build_wheel(_config_settings(workspace.options))


def _build(workspace: Workspace) -> Path:
    workspace.destination.mkdir()
    with _hooks(workspace := _as_for_cibuildwheel(workspace)) as hooks:
        name = hooks.build_wheel(str(workspace.destination), _config_settings(workspace.options))
    return workspace.destination / name


def _suite(workspace: Workspace, artifact: Artifact) -> list[str]:
    """The tests beside the package, or those that the wheel installs, or cibuildwheel's command.

    For a manylinux wheel that command comes first, and runs outside the project as it does there.
    """
    own = cibuildwheel.Settings(workspace.source, workspace.manylinux_python)
    if workspace.manylinux_python and own.skips_tests:
        return []
    project = workspace.monitor.view.seen(workspace.source)
    if workspace.manylinux_python and (command := own.command("test-command", project)):
        copies = (f'cp -r --parents {shlex.quote(n)} "$to"' for n in own.words("test-sources"))
        steps = ["to=$(mktemp -d)", *copies, 'cd "$to"', "export PYTEST_ADDOPTS=-v", command]
        return ["sh", "-c", " && ".join(steps)]
    # These come last, and so override a -q or an -x in the project's settings.
    options = ("--verbosity=1", "--maxfail=0", "--continue-on-collection-errors")
    names = [*listing.source_files(workspace.source)]
    if beside := suites.pytest_command(workspace.source, names, *options):
        return beside
    # pytest finds a module by its name even where its folder has no __init__.py.
    inside = sorted(filter(suites.is_python_test, artifact.files))
    if modules := [name.removesuffix(".py").replace("/", ".") for name in inside]:
        return [*suites.PYTEST, *options, "--pyargs", *modules]
    command = own.command("test-command", ".")
    return ["sh", "-c", command] if command else []


def _detect(folder: Path) -> bool:
    """Projects in other languages keep their Python tools' settings in a pyproject.toml too."""
    return (folder / "setup.py").is_file() or bool(
        {"build-system", "project"} & {*settings.pyproject(folder)}
    )


def _compiler(folder: Path) -> str | None:
    names = map(_name, backend_of(folder).requires)
    return "rustc" if {"maturin", "setuptools-rust"} & {*names} else None


SYSTEM = System(
    name="wheel",
    detect=_detect,
    programs=lambda _: {},
    build=_build,
    makes=Wheel,
    suite=_suite,
    compiler=_compiler,
    requirements=lambda folder: backend_of(folder).requires,
    more_requirements=_more_requirements,
)
