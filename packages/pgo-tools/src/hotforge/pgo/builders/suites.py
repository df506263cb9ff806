"""A project's own tests: how they are found, and how their results are read."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from hotforge.core import process, settings
from hotforge.pgo.builders.system import Workspace

PYTEST = ("python", "-m", "pytest", "-p", "no:cacheprovider")

_PYTHON_TEST = re.compile(r"test.*\.py|.*_test\.py")
_TEST_GROUPS = ("test", "tests", "testing")
_RESULT_LINES = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r"Test +#\d+: (?P<name>.+?) \.+ *(?:(?P<passed>Passed)|\*\*\*(?!Skipped|Not Run))",  # ctest
        r"^ *\d+/\d+ (?P<name>.+?) +(?:(?P<passed>OK)|FAIL|ERROR|TIMEOUT) +[\d.]+s",  # Meson
        r"^(?:(?P<passed>PASS)|FAIL|ERROR): (?P<name>[\w./+-]+)$",  # Automake
        r"^ *\d+: (?P<name>.+?) +(?:(?P<passed>ok)$|FAILED)",  # Autotest
        r"^test (?P<name>\S+) .*\.\.\. (?:(?P<passed>ok)|FAILED)$",  # cargo
        r"^(?P<name>\S+::.+?) (?:(?P<passed>PASSED)|FAILED|ERROR)\b",  # pytest
    )
]


@dataclass(frozen=True)
class Results:
    passed: Sequence[str]
    failed: Sequence[str]
    succeeded: bool
    """Whether the whole command did."""
    timed_out: bool
    seconds: float
    ran_the_build: bool
    log: str

    @classmethod
    def of(cls, finished: process.Finished, *, ran_the_build: bool) -> "Results":
        lines = [each for pattern in _RESULT_LINES for each in pattern.finditer(finished.stdout)]
        failed = {each["name"] for each in lines if not each["passed"]}
        return cls(
            passed=sorted({each["name"] for each in lines} - failed),
            failed=sorted(failed),
            succeeded=finished.ok,
            timed_out=finished.timed_out,
            seconds=finished.wall,
            ran_the_build=ran_the_build,
            log=str(finished.log),
        )


def of_cmake(workspace: Workspace) -> list[str]:
    files = workspace.build.rglob("CTestTestfile.cmake")
    return ["ctest"] if any(b"add_test(" in path.read_bytes() for path in files) else []


def of_meson(workspace: Workspace) -> list[str]:
    listed = (workspace.build / "meson-info/intro-tests.json").read_bytes().strip()
    return ["meson", "test"] if listed != b"[]" else []


def of_make(workspace: Workspace, arguments: Sequence[str] = ()) -> list[str]:
    variables = [each for each in arguments if "=" in each]
    for goal in ("check", "test"):
        dry_run = workspace.try_install(["make", "--dry-run", "--silent", goal, *variables])
        if dry_run.stdout.strip() and "No rule to make target" not in dry_run.stderr[:200]:
            return ["make", "--keep-going", goal, *variables]
    return []


def is_python_test(name: str) -> bool:
    return bool(_PYTHON_TEST.fullmatch(os.path.basename(name)))


def pytest_command(names: Iterable[str], *options: str) -> list[str]:
    """For a Python project with these files. It is empty if the project has no tests."""
    paths = [Path(name) for name in names if is_python_test(name)]
    folders = [name for name in _TEST_GROUPS if any(path.parts[0] == name for path in paths)]
    places = folders or [str(path) for path in paths if len(path.parts) == 1]
    return [*PYTEST, *options, *places] if places else []


def pytest_requirements(folder: Path) -> list[str]:
    project = settings.pyproject(folder)
    tables = (
        project.get("dependency-groups", {}),
        project.get("project", {}).get("optional-dependencies", {}),
    )
    listed = [each for table in tables for name in _TEST_GROUPS for each in table.get(name, ())]
    return list(dict.fromkeys(["pytest", *(each for each in listed if isinstance(each, str))]))
