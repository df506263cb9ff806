"""Builds a project with the exported files, and sees what the profile reached."""

import os
import platform
import shutil
from pathlib import Path

from hotforge import probes
from hotforge.core import HotforgeError, UsageError, cache, process, progress
from hotforge.pgo import builders
from hotforge.pgo.builders import distributions, environment
from hotforge.pgo.builders.system import Workspace
from hotforge.pgo.exporting import profile_files, wheels
from hotforge.pgo.monitor.launcher import Monitor
from hotforge.pgo.profiles import functions
from hotforge.pgo.profiles.bundle import Bundle
from hotforge.pgo.profiles.functions import Staleness
from hotforge.pgo.python import interpreter, venvs
from hotforge.pgo.python.venvs import Packages
from hotforge.pgo.settings import ExportSettings
from hotforge.pgo.sources import fetching, location, snapshot
from hotforge.pgo.toolchains.base import Listing
from hotforge.pgo.toolchains.recipe import Recipe


def build_once(settings: ExportSettings, bundle: Bundle, recipe: Recipe, export: Path) -> Staleness:
    """The build runs in another layout than the training's."""
    assert settings.source
    where, python = location.parse(settings.source), interpreter.find(None)
    if bundle.python_abi not in (None, python.abi):
        python = interpreter.find(f"3.{interpreter.tag_of(bundle.python_abi or '')[3:]}")
    system = builders.SYSTEMS["command" if settings.build else bundle.system]
    if bundle.machine != platform.machine():
        cause = (
            f"the profile is from a build for {bundle.machine}, which --source cannot repeat here"
        )
        raise UsageError(cause, "leave out --source, or run this on such a machine")
    if system.name == "command" and not settings.build:
        raise HotforgeError("the profile is of a build by a command", "give that as --build")
    with (
        cache.opened() as store,
        store.scratch() as root,
        fetching.fetched(where, python, store, fresh=False) as top,
        progress.stage("build with the exported files"),
        store.heavy_work(),
    ):
        (log := root / "log").mkdir()
        source = snapshot.take(top, where, root / "elsewhere/project", store, export).folder
        copy = shutil.copytree(export, root / "export")
        env, options = dict(os.environ) | {"PGO_LOG": str(log)}, list(settings.option)
        if system.makes.is_for_python:
            tools = Packages(python, bundle.build_tools).venv(store)
            env = venvs.activated(venvs.clone(tools, root / "env"), env)
        if bundle.toolchain_pins and (for_c := recipe.toolchain.for_c):
            path = environment.with_compiler(env, for_c, root / "bin", (), sets_all=False)["PATH"]
            env |= {"PATH": path, "PGO_CC": for_c.compiler.cc, "PGO_CXX": str(for_c.compiler.cxx)}
        if system.makes.is_for_python:
            values = wheels.variables([bundle], str(copy))
            env = _after(" ".join(["export", *(f'{n}="{v}"' for n, v in values.items())]), env)
        elif system.name == "cmake":
            options.append(f"-DCMAKE_PROJECT_INCLUDE={copy}/hotforge.cmake")
            compiler = recipe.toolchain.compiler
            env |= {"CC": compiler.cc, "CXX": compiler.cxx or "c++"}
        elif system.name == "meson":
            options.append(f"--native-file={copy}/hotforge.ini")
        else:
            env = _after('. "$PGO_DIR/env.sh"', env | {"PGO_DIR": str(copy)})
        system.build(
            Workspace(
                root=root,
                source=source,
                env=env,
                jobs=probes.probe("cpus").value or 1,
                options=options,
                command=settings.build,
                also_build=settings.also_build,
                prefix=settings.prefix and distributions.checked(settings.prefix, settings.option),
                monitor=Monitor(store, traces=False),
                build_name="elsewhere",
                log=store.new_log("export"),
                name="the build with the exported files",
                fix="give the --option and --build that pgo.build had",
            )
        )
        return _staleness(bundle, recipe, log)


def _after(line: str, env: dict[str, str]) -> dict[str, str]:
    """The environment that a line for the shell leaves."""
    chunks: list[bytes] = []
    process.run(process.shell(f"{line} && env -0"), env=env, on_stdout=chunks.append).check()
    pairs = (each.partition("=") for each in os.fsdecode(b"".join(chunks)).split("\0") if each)
    return {name: value for name, _, value in pairs}


def _staleness(bundle: Bundle, recipe: Recipe, log: Path) -> Staleness:
    tools, said = (
        recipe.toolchain.profiles,
        [os.fsdecode(path.read_bytes()) for path in log.glob("*.log")],
    )
    if not tools.llvm_profdata:  # gcc's notes list the functions as this build identifies them.
        ran = functions.trained(functions.read(bundle.profile))
        unused = ran
        for path in log.glob("*.gcno"):
            unused = tools.unused(unused, Listing({f"{path.stem.rpartition('@')[0]}.gcda": path}))
        return functions.staleness(ran, unused)
    counts = profile_files.for_compiler(bundle, recipe)
    ran = functions.trained(functions.read(counts, tools.llvm_profdata))
    lines = [line for text in said for line in text.splitlines()]
    missed = {
        functions.llvm_key(m[1], int(m[2])) for m in map(functions.WARNED_OF.search, lines) if m
    }
    left = {*tools.unused(ran, Listing(messages=lines)), *(e for e in ran if e.key in missed)}
    return functions.staleness(ran, left if said else ran)
