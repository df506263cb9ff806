"""The settings that `init` suggests after a look at a project."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from hotforge.core import UsageError
from hotforge.pgo import builders
from hotforge.pgo.builders import suites
from hotforge.pgo.sources import listing

_WORKLOAD = re.compile(r"(run[_-])?(pgo|train|bench|workload|perf)[\w-]*\.(py|sh)", re.IGNORECASE)
_HELD_OUT = re.compile(r"eval[\w-]*\.(py|sh)")
_WORKLOAD_FOLDERS = ("", "pgo", "bench", "benchmark", "benchmarks", "perf", "scripts", "tools")


@dataclass(frozen=True)
class Suggestion:
    system: str
    values: dict[str, object]
    remarks: list[str]


def settings_for(
    folder: Path, train: Sequence[str], evaluate: str | None, build: str | None
) -> Suggestion:
    if not folder.is_dir():
        raise UsageError(f"there is no folder {folder}", "give --project")
    builders.require_supported(folder)
    if not (system := builders.SYSTEMS["command"] if build else builders.detect(folder)):
        cause = f"{folder} {builders.NO_BUILD_FILES}"
        raise UsageError(cause, "give its build command with --build")
    names, remarks, is_for_python = [*listing.source_files(folder)], [], system.makes.is_for_python
    is_npu = is_for_python and any(folder.glob("*/csrc/**/npu_native_functions.yaml"))
    tests = shlex.join(suites.pytest_command(names, "-q")) if is_for_python else None
    found = [*train] or [*_scripts(folder, names, _WORKLOAD)][:1]
    if not found and not tests:
        example = "python bench.py" if is_for_python else "PROGRAM typical-input"
        cause = f"{folder} has no script named like train.sh or bench.py to train on"
        raise UsageError(cause, f"give a command that does typical work: --train '{example}'")
    if not found:
        remarks.append("Tests are seldom typical work: a real workload in `train` gains more.")
    values: dict[str, object] = {"build": build, "train": found or [tests]}
    values["eval"] = evaluate or next(_scripts(folder, names, _HELD_OUT), None)
    if not values["eval"]:
        remarks.append('For a fair figure, add other work than the training: eval = "..."')
    if is_npu:
        values["no-isolation"] = True  # A torch for each venv would take gigabytes.
    elif tests and not found:
        values["requires"] = suites.pytest_requirements(folder)
    return Suggestion(system.name, {key: value for key, value in values.items() if value}, remarks)


def _scripts(folder: Path, names: Sequence[str], pattern: re.Pattern[str]) -> Iterator[str]:
    for place in _WORKLOAD_FOLDERS:
        for name in names:
            if os.path.dirname(name) == place and pattern.fullmatch(os.path.basename(name)):
                if name.endswith(".py"):
                    yield shlex.join(["python", name])
                else:
                    is_bash = b"bash" in (folder / name).read_bytes().partition(b"\n")[0]
                    yield shlex.join(["bash" if is_bash else "sh", name])
