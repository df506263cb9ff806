"""The project's own tests run on the winner, as it is delivered."""

import socket
import sys

import pytest

import helpers
from hotforge import pgo
from hotforge.core import HotforgeError

pytestmark = [pytest.mark.requires("gcc"), pytest.mark.slow]

PROGRAM = """
#include <stdio.h>
#include <string.h>
#ifdef __clang__
#define COST 1
#define WRONG 1
#else
#define COST 2
#endif
#ifndef WRONG
#define WRONG 0
#endif
int main(int count, char **words) {
    if (count == 1) return printf("%d\\n", COST) < 0;
    if (!strcmp(words[1], "work")) return puts("worked") < 0;
    return !strcmp(words[1], "broken") || (!strcmp(words[1], "rare") && WRONG);
}
"""
CASES = "usual", "rare", "broken"
SYSTEMS = {
    "cmake": {
        "CMakeLists_txt": "cmake_minimum_required(VERSION 3.16)\nproject(t C)\nadd_executable(tool main.c)\ninstall(TARGETS tool)\nenable_testing()\n"
        + "".join(f"add_test(NAME {each} COMMAND tool {each})\n" for each in CASES)
    },
    "meson": {
        "meson_build": "project('t', 'c')\ntool = executable('tool', 'main.c', install: true)\n"
        + "".join(f"test('{each}', tool, args: ['{each}'])\n" for each in CASES)
    },
    "autoreconf": {
        "configure_ac": "AC_INIT([t], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
        "Makefile_am": "bin_PROGRAMS = tool\ntool_SOURCES = main.c\nLOG_COMPILER = sh\nTESTS = usual.sh rare.sh broken.sh\n",
    }
    | {f"{each}_sh": f"./tool {each}" for each in CASES},
}


def build(source, **flags):
    return pgo.build(
        source, **{"train": "tool work", "eval": "tool", "metric": "stdout", "budget": 0.01} | flags
    )


def with_make(check, code=PROGRAM):
    source = helpers.write("source", main_c=code)
    (source / "Makefile").write_text(
        f"tool: main.c\n\t$(CC) -O2 main.c -o tool\ncheck: tool\n\t{check}\n"
    )
    return source


def finding(result):
    return next((each for each in result.checks if each.name == "tests"), None)


@pytest.mark.requires("clang")
@pytest.mark.parametrize("program", SYSTEMS)
def test_a_winner_that_fails_gives_way_and_what_fails_anyway_does_not_count(program, monkeypatch):
    helpers.require_programs(program)
    monkeypatch.delenv("CC")
    result = build(helpers.write("source", main_c=PROGRAM, **SYSTEMS[program]), lto=False)
    assert result.compiler.startswith("gcc")
    assert any("clang" in note and "fail on this one: rare" in note for note in result.notes)
    assert finding(result).status == "passed"
    assert (
        "2 tests passed; failing on the plain build too, or flaky: broken" in finding(result).detail
    )


def test_they_can_be_replaced_or_skipped(caplog):
    source = with_make("./tool rare")
    with pytest.raises(HotforgeError, match="fail on this one: make") as caught:
        build(source, cflags="-DWRONG=1")
    assert "--no-tests" in caught.value.fix
    caplog.set_level("INFO")
    caplog.clear()
    for flag, given in (("--no-tests", {"tests": False}), ("--check", {"check": "tool usual"})):
        found = finding(build(source, cflags="-DWRONG=1", **given))
        assert found.detail.startswith(f"no tests ran: {flag} was given")
    assert finding(build(source)).status == "passed"
    assert caplog.messages.count("the project's tests ...") == 1


def test_they_run_on_the_program_with_its_remedy():
    code = '#include <malloc.h>\n#include <stdio.h>\nint main(int c, char **w) { return c > 1 ? malloc_usable_size(malloc(1)) != 24 : puts("1") < 0; }'
    with pytest.raises(HotforgeError, match="fail on this one"):
        build(with_make("./tool size", code), train="tool", allocator="slabs")


@pytest.mark.parametrize(
    ("check", "words"),
    [
        ("./tool usual; sleep 600", "stopped after 1 s"),
        ("./tool broken", "fails on the plain build too"),
        ("true", "ran none of the build's code"),
    ],
)
def test_tests_that_show_nothing_are_reported_as_such(check, words):
    found = finding(build(with_make(check), test_timeout=1))
    assert found.status == "unverified"
    assert words in found.detail


def test_a_hang_on_the_winner_alone_counts():
    with pytest.raises(HotforgeError, match="fail on this one"):
        build(
            with_make("./tool rare || sleep 600"), cflags="-DWRONG=1", test_timeout=1.5, lto=False
        )


def test_they_reach_a_loopback_of_their_own_and_no_server_of_this_machine():
    if helpers.status("unshare", "--user", "--map-root-user", "--net", "true"):
        pytest.skip("needs network namespaces")
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = f"import socket; s = socket.create_server({server.getsockname()}); socket.create_connection(s.getsockname())"
        assert (
            finding(build(with_make(f'./tool usual && {sys.executable} -c "{code}"'))).status
            == "passed"
        )


def test_pytest_runs_on_a_wheel(tiny):
    helpers.write(
        tiny, tests__test_mark_py="import tiny\n\ndef test_mark():\n    assert tiny.mark() == 1\n"
    )
    flags = {"train": helpers.TRAIN, "eval": helpers.EVAL}
    assert "1 test passed" in finding(build(tiny, **flags)).detail
    with pytest.raises(HotforgeError, match=r"fail on this one: tests/test_mark\.py::test_mark"):
        build(tiny, cflags="-DMARK=2", **flags)


def test_cibuildwheels_command_runs_where_it_is_not_pytest(tiny):
    helpers.write(tiny, ci__smoke_py="import tiny\nassert tiny.mark() == 1\n")
    with (tiny / "pyproject.toml").open("a") as file:
        file.write("\n[tool.cibuildwheel]\ntest-command = 'python {project}/ci/smoke.py'\n")
    with pytest.raises(HotforgeError, match=r"fail on this one: sh -c 'python \./ci/smoke"):
        build(tiny, cflags="-DMARK=2", train=helpers.TRAIN, eval=helpers.EVAL)


@pytest.mark.requires("rust.profdata")
def test_cargo_test_runs():
    code = 'fn main() { println!("1"); }\n#[test] fn is_plain() { assert!(!cfg!(other)); }\n'
    source = helpers.write(
        "source",
        src__main_rs=code,
        Cargo_toml='[package]\nname = "tool"\nversion = "1.0.0"\nedition = "2021"\n',
    )
    with pytest.raises(HotforgeError, match="fail on this one: is_plain"):
        build(source, cflags="--cfg other", lto=False)
