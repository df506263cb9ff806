"""The settings that `init` suggests after a look at a project."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hotforge.core import UsageError
from hotforge.core.credentials import without_credentials
from hotforge.core.errors import suggest
from hotforge.pgo import builders
from hotforge.pgo.builders import offers, suites
from hotforge.pgo.builders.system import System
from hotforge.pgo.pipeline import project
from hotforge.pgo.python import cibuildwheel
from hotforge.pgo.settings import BuildSettings
from hotforge.pgo.sources import listing
from hotforge.pgo.starting import trying
from hotforge.pgo.starting.trying import Training
from hotforge.pgo.wording import listed

_WORKLOAD = re.compile(r"(run[_-])?(pgo|train|bench|workload|perf)[\w-]*\.(py|sh)", re.IGNORECASE)
_HELD_OUT = re.compile(r"eval[\w-]*\.(py|sh)")
_BENCHMARK_SCRIPT = re.compile(r"(py/|python/)?bench(marks?)?/(?!_|conftest|setup)[^/]+\.py")
_RUNS_AS_SCRIPT = re.compile(r"(?m)^if __name__|^(\w+ = )?[\w.]+\(.*\n?\Z")
_WORKLOAD_FOLDERS = ("", "pgo", "bench", "benchmark", "benchmarks", "perf", "scripts", "tools")
_TRIAL_SECONDS, _LONG_SECONDS = 300.0, 20.0
_ENOUGH_SECONDS, _ENOUGH_SHARE = 0.05, 0.3
"""With less than this in the project's own code, a faster build cannot be told from noise."""
_ABOUT_TESTS = (
    "These are tests, which are a poor stand-in for real work: they favour errors and rare paths,",
    "so the build may be no faster on real input, or slower. Put a typical run in `train`.",
)
_ABOUT_BENCHMARKS = (
    'If a benchmark runs for a fixed time, name what it prints: metric = "NAME:higher"'
)


@dataclass(frozen=True)
class Suggestion:
    values: dict[str, object]
    remarks: list[str]


def system_of(folder: Path, build: str | None, name: str | None) -> System:
    if not folder.is_dir():
        raise UsageError(f"there is no folder {folder}", "give --project")
    builders.require_supported(folder)
    if name and (name == "command") != bool(build):
        raise UsageError("--build takes the place of --system", "give just --build CMD")
    if name and name not in builders.SYSTEMS:
        raise UsageError(f"there is no build system {name!r}", suggest(name, builders.SYSTEMS))
    named = "command" if build else name
    if not (system := builders.SYSTEMS[named] if named else builders.detect(folder)):
        cause = f"{folder} {builders.NO_BUILD_FILES}"
        raise UsageError(cause, "give its build command with --build")
    return system


def settings_for(folder: Path, given: BuildSettings) -> Suggestion:
    """Complete the `given` settings. A project without a script to train on is built for that."""
    system = system_of(folder, given.build, given.system)
    if given.build and given.option:
        raise UsageError("--build takes no --option", "put the options in the command")
    names, remarks = [*listing.source_files(folder)], list[str]()
    values: dict[str, object] = {"system": given.system, "build": given.build}
    values["option"] = [*given.option]
    of_pytest = _pytest_benchmarks(folder, names) if system.makes.is_for_python else []
    others = [name for name in names if name not in of_pytest]
    of_python = _python_benchmarks(folder, names) if system.makes.is_for_python else {}
    scripts = (
        [] if "pyperf" in of_python.get("requires", ()) else _scripts(folder, others, _WORKLOAD)
    )
    if train := [*given.train] or [*scripts][:1]:
        values["train"] = train
    elif of_python and not of_pytest:
        values |= of_python
    elif system.makes.is_for_python:
        values |= _with_pytest(folder, names, of_pytest)
        remarks += () if of_pytest else _ABOUT_TESTS
    else:
        found = _tried(folder, names, given)
        values["option"], values["also-build"] = [*found.offer.option], [*found.offer.also_build]
        values["train"] = [*found.offer.commands]
        remarks += map(_as_comment, _remarks_on(found))
    held_out = [*given.eval] or [*_scripts(folder, names, _HELD_OUT)][:1]
    values["eval"] = held_out[0] if len(held_out) == 1 else held_out
    if not held_out:
        remarks.append('For a fair figure, add other work than the training: eval = "..."')
    values["manylinux"], values["python"] = given.manylinux, [*given.python]
    if system.makes.is_for_python and not given.manylinux and cibuildwheel.Settings(folder).table:
        remarks.append('For the wheels that [tool.cibuildwheel] describes: manylinux = "auto"')
    if system.makes.is_for_python and any(folder.glob("*/csrc/**/npu_native_functions.yaml")):
        values |= {"no-isolation": True, "requires": None}  # Each venv's torch takes gigabytes.
    return Suggestion({key: value for key, value in values.items() if value}, remarks)


def _tried(folder: Path, names: Sequence[str], given: BuildSettings) -> Training:
    settings = BuildSettings(
        source=str(folder),
        out=str(folder / "dist"),
        system=given.system,
        build=given.build,
        option=given.option,
        train=("true",),  # Each trial puts its own command here.
        timeout=_TRIAL_SECONDS,
    )
    return project.with_work(settings, partial(trying.find, folder, names))


def _remarks_on(found: Training) -> Iterator[str]:
    for refusal in found.refusals[:5]:
        yield f"Not used: {refusal}"
    if unreached := [name for name in found.unreached if not offers.TEST.search(name)]:
        yield f"This never runs {listed(unreached)}, which will be delivered as a plain build."
    yield from _ABOUT_TESTS if found.kind == "tests" else [_ABOUT_BENCHMARKS]
    seconds, share = found.profile.seconds, found.profile.of_kind("own")
    if seconds * share < _ENOUGH_SECONDS or share < _ENOUGH_SHARE:
        yield (
            f"Only {seconds * share * 1000:,.0f} of their {seconds * 1000:,.0f} ms are in the "
            "project's code, which is too little to show a gain."
        )
    elif seconds > _LONG_SECONDS:
        yield f"They take {seconds:,.0f} s, and pgo.build runs them some thirty times."


def _as_comment(text: str) -> str:
    """A command's output may hold line breaks and secrets."""
    return "".join(each if each.isprintable() else " " for each in without_credentials(text))


def _pytest_benchmarks(folder: Path, names: Sequence[str]) -> list[str]:
    """The files whose tests take the fixture of pytest-benchmark."""
    return [
        name
        for name in names
        if name.endswith(".py") and offers.BENCHMARK.search(name) and (folder / name).is_file()
        if re.search(rb"def test\w*\([^)]*\bbenchmark\b", (folder / name).read_bytes())
    ]


def _python_benchmarks(folder: Path, names: Sequence[str]) -> dict[str, list[str]]:
    """The training and its requirements, from asv's settings or from the scripts in benchmarks/."""
    if config := next((name for name in names if os.path.basename(name) == "asv.conf.json"), None):
        run = f"asv run --config {shlex.quote(config)} --python=same --quick --dry-run"
        return {
            "train": [f'export HOME="$VIRTUAL_ENV"; asv machine --yes && {run}'],
            "requires": ["asv"],
        }
    train, requires = [], set[str]()
    for name in filter(_BENCHMARK_SCRIPT.fullmatch, names):
        text = (folder / name).read_text(errors="replace") if (folder / name).is_file() else ""
        if _RUNS_AS_SCRIPT.search(text.rstrip()):
            imported = re.findall(r"(?m)^(?:import|from) (numpy|pyperf)\b", text)
            # pyperf's own workers would drop the variables that say where the counts go.
            in_process = ["--worker", "--loops=20", "--values=1", "--warmups=0"] * (
                "pyperf" in imported
            )
            train.append(shlex.join(["python", name, *in_process]))
            requires.update(imported)
    return {"train": train, "requires": sorted(requires)} if train else {}


def _with_pytest(folder: Path, names: Sequence[str], benchmarks: list[str]) -> dict[str, object]:
    requires = suites.pytest_requirements(folder)
    if benchmarks:  # Each then runs once. Otherwise it would run for a fixed time.
        command = [*suites.PYTEST, "-q", "--benchmark-disable", *benchmarks]
        requires = list(dict.fromkeys([*requires, "pytest-benchmark"]))
    elif not (command := suites.pytest_command(folder, names, "-q")):
        raise UsageError(
            f"{folder} has no benchmark, test or script like bench.py to train on",
            "give a command that does typical work: --train 'python bench.py'",
        )
    return {"train": [shlex.join(command)], "requires": requires}


def _scripts(folder: Path, names: Sequence[str], pattern: re.Pattern[str]) -> Iterator[str]:
    for place in _WORKLOAD_FOLDERS:
        for name in names:
            if os.path.dirname(name) == place and pattern.fullmatch(os.path.basename(name)):
                if name.endswith(".py"):
                    yield shlex.join(["python", name])
                else:
                    is_bash = b"bash" in (folder / name).read_bytes().partition(b"\n")[0]
                    yield shlex.join(["bash" if is_bash else "sh", name])
