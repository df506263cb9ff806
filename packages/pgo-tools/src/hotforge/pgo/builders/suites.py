"""A project's own tests: how they are found, and how their results are read."""

import configparser
import glob
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from hotforge.core import cache, process, settings
from hotforge.pgo.builders.system import Workspace
from hotforge.pgo.python import cibuildwheel
from hotforge.pgo.python.cibuildwheel import table_at, words_of

PYTEST = ("python", "-m", "pytest", "-p", "no:cacheprovider")

_PYTHON_TEST = re.compile(r"test.*\.py|.*_test\.py")
_TEST_GROUPS = ("test", "tests", "testing")
_PYTEST_CALL = re.compile(r"(?:python[\d.]* (?:[^;|&]* )?-m )?py\.?test(?P<rest>(?: [^;|<>$`]*)?)")
_RESULT_LINES = {
    "ctest": r"Test +#\d+: (?P<name>.+?) \.+ *(?:(?P<passed>Passed)|\*\*\*(?!Skipped|Not Run))",
    "Meson": r"^ *\d+/\d+ (?P<name>.+?) +(?:(?P<passed>OK)|FAIL|ERROR|TIMEOUT) +[\d.]+s",
    "Meson's TAP": r"^\S +\d+/\d+ (?:- )?(?P<name>.+?) +(?:(?P<passed>OK)|FAIL) *$",
    "Automake, also with TAP, and unittest": (
        r"^(?:(?P<passed>PASS)|FAIL|XPASS|ERROR): (?P<name>[\w./+-]+(?: [-\d(].*?)??)(?: # .*)?$"
    ),
    "Autotest": r"^ *\d+: (?P<name>.+?) +(?:(?P<passed>ok)$|FAILED)",
    "TAP": (
        r"^[ \t]*(?:(?P<passed>ok)|not ok) (?!.*#[ \t]*(?i:skip|todo))"
        r"(?=\d+\b|- )(?:- )?(?P<name>.+?)(?: +# .*)?$"
    ),
    "prove": r"^(?P<name>\S+) \.{2,} (?P<passed>ok)\b",
    "prove's summary": (
        r"^(?P<name>\S+ +\(Wstat: (?!0 Tests: \d+ Failed: 0\)\n +TODO).*\)"
        r"(?:\n +Failed tests?:.*(?:\n +\d[-\d, ]*$)*)?)"
    ),
    "GoogleTest": r"^\[ +(?:(?P<passed>OK)|FAILED) +\] (?P<name>[^\s,]+).* \(\d+ ms\)$",
    "cargo": r"^test (?P<name>\S+) .*\.\.\. (?:(?P<passed>ok)|FAILED)$",
    "pytest": r"^(?P<name>\S+::.+?) (?:(?P<passed>PASSED)|FAILED|ERROR)\b",
    "pytest-xdist": r"^\[gw\d+\] (?:\[.*?\] )?(?:(?P<passed>PASSED)|FAILED|ERROR) (?P<name>.+)",
}
_FAILED_RULE = re.compile(r"^\w*make(?:\[\d+\])?: \*\*\* (\[.+)", re.MULTILINE)


@dataclass(frozen=True)
class Results:
    passed: Sequence[str]
    """A name comes as often as a test of that name passed, since TAP numbers each file anew."""
    failed: Sequence[str]
    failed_rules: Sequence[str]
    """Where and how make stopped, which tells failures apart that name no test."""
    succeeded: bool
    """Whether the whole command did."""
    timed_out: bool
    seconds: float
    ran_the_build: bool
    log: str

    @classmethod
    def of(cls, finished: process.Finished, *, ran_the_build: bool) -> "Results":
        # Each build is made in a folder of its own.
        text = cache.RUN_SCRATCH_NAME.sub("hotforge", f"{finished.stdout}\n{finished.stderr}")
        found = [
            (" ".join(each["name"].split()), each.groupdict().get("passed"))
            for pattern in _RESULT_LINES.values()
            for each in re.finditer(pattern, text, re.MULTILINE)
        ]
        return cls(
            passed=sorted(name for name, passed in found if passed),
            failed=sorted(name for name, passed in found if not passed),
            failed_rules=_FAILED_RULE.findall(text),
            succeeded=finished.ok,
            timed_out=finished.timed_out,
            seconds=finished.wall,
            ran_the_build=ran_the_build,
            log=str(finished.log),
        )


def of_cmake(workspace: Workspace) -> list[str]:
    files = workspace.build.rglob("CTestTestfile.cmake")
    has_tests = any(b"add_test(" in path.read_bytes() for path in files)
    # The output of a test that fails on both builds may hold results of its own.
    return ["ctest", "--output-on-failure"] if has_tests else []


def of_meson(workspace: Workspace) -> list[str]:
    listed = (workspace.build / "meson-info/intro-tests.json").read_bytes().strip()
    return ["meson", "test", "--print-errorlogs"] if listed != b"[]" else []


def of_make(workspace: Workspace, arguments: Sequence[str] = ()) -> list[str]:
    variables = [each for each in arguments if "=" in each]
    for goal in ("check", "test"):
        dry_run = workspace.try_install(["make", "--dry-run", "--silent", goal, *variables])
        if dry_run.stdout.strip() and "No rule to make target" not in dry_run.stderr[:200]:
            return ["make", "--keep-going", goal, *variables]
    return []


def is_python_test(name: str) -> bool:
    return bool(_PYTHON_TEST.fullmatch(os.path.basename(name)))


def _is_beside_bindings(test: Path) -> bool:
    """A library in another language often has its Python package and tests in such a folder."""
    return test.parts[0] in ("py", "python", "bindings") and test.parts[1] in _TEST_GROUPS


def pytest_command(folder: Path, names: Sequence[str], *options: str) -> list[str]:
    """For a Python project with these files. It is empty if pytest has nothing to run there."""
    paths = [Path(name) for name in names if is_python_test(name)]
    arguments = (
        _pytest_arguments(folder)
        or [each for each in _testpaths(folder) if _exists(folder, each)]
        or [name for name in _TEST_GROUPS if any(path.parts[0] == name for path in paths)]
        or [str(path) for path in paths if len(path.parts) == 1]
        or sorted({f"{p.parts[0]}/{p.parts[1]}" for p in paths if _is_beside_bindings(p)})
    )
    places = [place for each in arguments for place in _expanded(folder, each)]
    return [*PYTEST, *places, *options] if places else []


def pytest_requirements(folder: Path, python: str = "") -> list[str]:
    project, own = settings.pyproject(folder), cibuildwheel.Settings(folder, python)
    groups = {
        "test-groups": table_at(project, "dependency-groups"),
        "test-extras": table_at(project, "project", "optional-dependencies"),
    }
    listed = [
        each
        for key, table in groups.items()
        for name in (*_TEST_GROUPS, *own.words(key))
        for each in words_of(table.get(name))
    ]
    for word in own.words("test-requires"):
        path = folder / re.sub(r"^(-r *)?(\{\w+\}/)?", "", word)
        is_list = path.suffix == ".txt" and path.is_file()
        listed += path.read_text(errors="replace").splitlines() if is_list else [word]
    wanted = (each.partition(" #")[0].strip() for each in ("pytest", *listed))
    return list(dict.fromkeys(filter(_is_requirement, wanted)))


def _is_requirement(text: str) -> bool:
    with suppress(InvalidRequirement):
        return not Requirement(text).name.endswith(".txt")
    return False


def _pytest_arguments(folder: Path) -> list[str]:
    """Those in cibuildwheel's command, if they name tests that this copy of the source has."""
    for step in cibuildwheel.Settings(folder).command("test-command", ".").split("&&"):
        if step.split()[:1] == ["cd"] and step.split()[1:] != ["."]:
            break
        if call := _PYTEST_CALL.fullmatch(step.strip()):
            words = words_of(call["rest"])
            names_tests = "--pyargs" in words or any(_exists(folder, each) for each in words)
            return words if names_tests else []
    return []


def _testpaths(folder: Path) -> list[str]:
    """From the first file that has settings for pytest, in pytest's own order."""
    for name in ("pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg"):
        if name == "pyproject.toml":
            table = table_at(settings.pyproject(folder), "tool", "pytest")
            if table := table_at(table, "ini_options") or table:
                return words_of(table.get("testpaths"))
            continue
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        with suppress(configparser.Error, UnicodeError):
            parser.read(folder / name, encoding="utf-8")
            if (section := "tool:pytest" if name == "setup.cfg" else "pytest") in parser:
                return words_of(parser[section].get("testpaths"))
    return []


def _exists(folder: Path, pattern: str) -> bool:
    return bool(glob.glob(pattern.partition("::")[0], root_dir=folder, recursive=True))


def _expanded(folder: Path, word: str) -> list[str]:
    return sorted(glob.glob(word, root_dir=folder, recursive=True)) or [word]
