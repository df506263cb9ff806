"""Builds a wheel through the project's own back end, in a workspace of a fixed layout."""

import json
import shutil
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import build
from pyproject_hooks import BuildBackendWarning

from hotforge.core import HotforgeError, cache, files, process, progress
from hotforge.pgo import assets, interpreter, sources, variables, venvs, wheels, wrappers
from hotforge.pgo.plan import Plan
from hotforge.pgo.sources import Source
from hotforge.pgo.toolchains.base import Compilation
from hotforge.pgo.wrappers import Injection


@dataclass(frozen=True)
class Project:
    """A source and the tools that build it."""

    plan: Plan
    store: cache.Cache
    source: Source
    tools: Path

    def key(self) -> str:
        return cache.key(
            self.source.key,
            self.tools.name,
            self.plan.toolchain.compiler.identity(),
            variables.relevant(self.source.variables),
            files.file_digest(assets.FOLDER / "compiler_wrapper.py"),
        )


@dataclass(frozen=True)
class Built:
    key: str
    wheel: wheels.Wheel
    compilations: Sequence[Compilation]


def prepare(plan: Plan, store: cache.Cache, source: Source) -> Project:
    """Install the build requirements: those in pyproject.toml, and those the back end adds."""
    if plan.bundle:  # Another Cython or pybind11 would write other code.
        return Project(plan, store, source, venvs.template(plan, store, plan.bundle.build_tools))
    with _explained():
        listed = build.ProjectBuilder(source.tree / source.subdirectory).build_system_requires
    project = Project(plan, store, source, venvs.template(plan, store, sorted(listed)))

    def fill(folder: Path) -> None:
        log = store.new_log("requirements")
        with _workspace(project, Injection(), "asking the back end", log) as (builder, _):
            asked = builder.get_requires_for_build("wheel")
        (folder / "requires.json").write_text(json.dumps(sorted(asked | listed)))

    entry = store.entry("requirements", project.key(), fill)
    wanted = json.loads((entry / "requires.json").read_text())
    return replace(project, tools=venvs.template(plan, store, wanted))


def build_wheel(project: Project, stage: str, injection: Injection) -> Built:
    @progress.stage(f"{stage} build")
    def fill(folder: Path) -> None:
        log = project.store.new_log(stage)
        with _workspace(project, injection, f"the {stage} build", log) as (builder, root):
            wheel = Path(builder.build("wheel", root / "dist"))
            if not wheels.read(wheel).native:
                raise HotforgeError(
                    f"the {stage} build gave {wheel.name}, which has no native code",
                    f"if its extension is optional, see why it was left out: {log}",
                )
            shutil.move(wheel, folder)
            shutil.move(root / "notes", folder)
            if (root / "compilations.jsonl").exists():
                shutil.move(root / "compilations.jsonl", folder)

    toolchain = project.plan.toolchain
    key = cache.key(
        project.key(),
        injection.flags,
        injection.runtime and (injection.runtime.parent.name, toolchain.generate_flags()),
        injection.profile and toolchain.use_flags(Path()),
        injection.profile and {p.name: files.file_digest(p) for p in injection.profile.iterdir()},
    )
    entry = project.store.entry("wheel", key, fill)
    return Built(key, wheels.read(next(entry.glob("*.whl"))), wrappers.compilations(entry))


@contextmanager
def _workspace(
    project: Project, injection: Injection, what: str, log: Path
) -> Iterator[tuple[build.ProjectBuilder, Path]]:
    plan = project.plan
    # These are for the project's authors, and would bury hotforge's own warnings.
    warnings.filterwarnings("ignore", category=BuildBackendWarning)
    with project.store.scratch() as root:
        folder = sources.working_copy(project.source, root / "src")
        venv = venvs.clone(project.tools, root / "env")
        (root / "tmp").mkdir()
        if injection.profile:
            injection = replace(injection, profile=shutil.copytree(injection.profile, root / "use"))
        env = {
            "CMAKE_BUILD_PARALLEL_LEVEL": str(plan.jobs),
            **venvs.activated(venv, interpreter.clean_environment()),
            "TMPDIR": str(root / "tmp"),
            "GIT_CEILING_DIRECTORIES": str(root),
            "GIT_OPTIONAL_LOCKS": "0",
        }
        env = wrappers.install(root, plan.toolchain, plan.python, injection, env)

        def runner(
            cmd: Sequence[str],
            cwd: str | None = None,
            extra_environ: Mapping[str, str] | None = None,
        ) -> None:
            process.run(cmd, cwd=folder, env={**env, **(extra_environ or {})}, log=log).check(
                what, "read the log, and check that `pip wheel` can build this source"
            )

        with _explained():
            yield build.ProjectBuilder(folder, str(venv / "bin" / "python"), runner), root


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except build.BuildBackendException as error:
        if isinstance(error.exception, HotforgeError | OSError):
            raise error.exception from None
        raise HotforgeError(
            f"the project's build back end failed: {error}",
            "check [build-system] in its pyproject.toml",
        ) from None
    except (build.BuildException, UnicodeDecodeError) as error:
        raise HotforgeError(
            f"cannot read the project's pyproject.toml: {error}",
            "correct it, and save it as UTF-8 without a byte order mark, as pip needs too",
        ) from None
