"""Finding a project's tests, and reading their results."""

import random
from pathlib import Path

import pytest

import helpers
from hotforge.core import process
from hotforge.pgo.builders import suites
from hotforge.pgo.checks import own_tests
from hotforge.pgo.checks.base import RejectedError


def tap(passes):
    return "".join(f"{'' if ok else 'not '}ok {n} - case\n" for n, ok in enumerate(passes, 1))


def prove(passes):
    failed = [str(n) for n, ok in enumerate(passes, 1) if not ok]
    summary = f"t/a.t  (Wstat: 256 (exited 1) Tests: {len(passes)} Failed: {len(failed)})"
    return (
        f"t/a.t .. \nt/b.t .. ok\n{summary}\n  Failed tests:  {', '.join(failed)}\nResult: FAIL\n"
    )


def lines(passed, failed):
    return lambda passes: "".join(
        f"{(passed if ok else failed).format(n)}\n" for n, ok in enumerate(passes, 1)
    )


FORMATS = {
    "TAP": tap,
    "TAP from many scripts": lambda passes: "".join(tap([ok]) for ok in passes),
    "nested TAP with times": lambda passes: "".join(
        f"    {line} # time={id(passes)}ms\n" for line in tap(passes).splitlines()
    ),
    "prove": prove,
    "Automake": lines("PASS: t{}.sh", "FAIL: t{}.sh"),
    "Automake's TAP": lines("PASS: a.test {} - case", "FAIL: a.test {} - case # why"),
    "Meson's TAP": lines("▶ 1/1 - case {} OK  ", "▶ 1/1 - case {} FAIL  "),
    "GoogleTest": lines("[       OK ] A.b{} (1 ms)", "[  FAILED  ] A.b{} (0 ms)"),
    "pytest": lines("t.py::test[{}] PASSED [ 9%]", "t.py::test[{}] FAILED [ 9%]"),
    "xdist": lines("[gw0] [ 9%] PASSED t.py::t{} ", "[gw1] [ 9%] FAILED t.py::t{} "),
}


def results(stdout, status=1, stderr=""):
    finished = process.Finished(("t",), None, None, status, False, stdout, stderr, 1, 1)
    return suites.Results.of(finished, ran_the_build=True)


def check(plain, own):
    return own_tests.check(["make", "check"], lambda _: own, lambda: plain)


@pytest.mark.parametrize("status", [0, 1])
@pytest.mark.parametrize("name", FORMATS)
def test_a_known_failure_passes_and_hides_no_other(name, status):
    dice = random.Random(name)
    for _ in range(30):
        known = dice.sample([True, False, *(dice.random() < 0.7 for _ in range(9))], 11)
        worse = known.copy()
        worse[dice.choice([n for n, ok in enumerate(known) if ok])] = False
        plain, same, other = (results(FORMATS[name](e), status) for e in (known, [*known], worse))
        assert check(plain, same).is_verified
        with pytest.raises(RejectedError):
            check(plain, other)


def test_what_tap_skips_or_expects_to_fail_is_no_result():
    found = results("ok 1 # SKIP no device\nnot ok 2 - x # TODO\nok 3\nok\nok  \tpkg\nokay 4\n")
    assert (found.passed, found.failed) == (["3"], [])


def test_a_crash_after_the_known_failure_counts_and_a_name_that_varies_does_not():
    with pytest.raises(RejectedError, match="3 - case"):
        check(results(tap([True, False, True])), results(tap([True, False])))
    assert check(*(results(f"ok 1 in {n} ms\nnot ok 2\n") for n in (4, 5))).is_verified


def test_a_suite_that_fails_without_naming_a_test_never_counts_as_passed():
    def stopped(line, stdout=""):
        return results(stdout, 2, f"make: *** [Makefile:{line}: check] Error 1\n")

    found = check(stopped(6), stopped(6))
    assert (found.is_verified, found.is_evidence) == (False, False)
    assert not check(stopped(6, "ok 1\n"), stopped(6, "ok 1\n")).is_verified
    with pytest.raises(RejectedError, match="Makefile:5"):
        check(stopped(6), stopped(5))


CIBW = "[tool.cibuildwheel]\ntest-command = "


@pytest.mark.parametrize(
    ("name", "text", "arguments"),
    [
        ("pyproject.toml", "[tool.pytest.ini_options]\ntestpaths = ['py/t', 'gone']", "py/t"),
        ("pyproject.toml", "[tool.pytest]\ntestpaths = ['*/t']", "py/t"),
        (
            "pytest.ini",
            "[pytest]\nlog_format = %(message)s\ntestpaths =\n  py/t\n  tests",
            "py/t tests",
        ),
        ("tox.ini", "[tox]\n[pytest]\ntestpaths = py/t", "py/t"),
        ("setup.cfg", "[tool:pytest]\ntestpaths = py/t", "py/t"),
        ("setup.cfg", "no section", "tests"),
        (
            "pyproject.toml",
            f"{CIBW}'python -m pytest {{package}}/py/t -m quick'",
            "./py/t -m quick",
        ),
        ("pyproject.toml", f"{CIBW}['python -V', 'pytest --pyargs pkg']", "--pyargs pkg"),
        ("pyproject.toml", f"{CIBW}'x'\nlinux.test-command = 'pytest {{project}}/py'", "./py"),
        ("pyproject.toml", f"{CIBW}'pytest {{project}}/gone'", "tests"),
        ("pyproject.toml", f"{CIBW}'cd py && pytest tests'", "tests"),
    ],
)
def test_tests_are_found_where_the_settings_name_them(name, text, arguments):
    folder = helpers.write("source", py__t__test_a_py="", tests__test_b_py="")
    (folder / name).write_text(text)
    command = suites.pytest_command(folder, ["py/t/test_a.py", "tests/test_b.py"])
    assert command == [*suites.PYTEST, *arguments.split()]


def test_what_cibuildwheel_installs_for_tests_is_required():
    folder = helpers.write(
        "source",
        more_txt="# none\nrich  # why\n-e .\n",
        pyproject_toml="[project.optional-dependencies]\nfast = ['numpy']\n[tool.cibuildwheel]\n"
        "test-extras = 'fast'\ntest-requires = 'pytest \"six>=1\" -r {project}/more.txt -r gone.txt'",
    )
    assert suites.pytest_requirements(folder) == ["pytest", "numpy", "six>=1", "rich"]


def test_settings_of_any_shape_can_be_read():
    dice = random.Random(1)
    values = [
        "1",
        "[]",
        "[1, {a = 2}]",
        "{}",
        "''",
        "'pytest \"'",
        "'pytest [ ** ::'",
        "['a', 'b']",
    ]
    keys = [
        *("tool.pytest", "tool.pytest.ini_options.testpaths", "tool.cibuildwheel.linux"),
        *(f"tool.cibuildwheel.test-{each}" for each in ("command", "requires", "extras", "groups")),
        *("tool", "project", "dependency-groups.test"),
    ]
    for _ in range(200):
        Path("pyproject.toml").write_text(f"{dice.choice(keys)} = {dice.choice(values)}")
        suites.pytest_command(Path(), [])
        assert suites.pytest_requirements(Path())[0] == "pytest"
