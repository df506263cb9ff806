"""A default run loses and changes nothing of the user's, also on a machine that allows little."""

import ctypes
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

import helpers
from debugging import source_of
from helpers import contents, git, output

pytestmark = [pytest.mark.requires("gcc"), pytest.mark.slow]

AS_ANOTHER_USER = ["unshare", "--user", "--map-user=1000", "--map-group=1000"]
"""That user has no privileges, and owns what root does, such as this Python and these files."""
COMMANDS = (
    "--train",
    "counter left 100000",
    "--eval",
    "counter",
    "--metric=stdout",
    "--budget=0.01",
)
RULE = "counter: main.c steps.c\n\t$(CC) -O2 $(MORE) -o $@ main.c steps.c\n"


@pytest.fixture(scope="module")
def without(tmp_path_factory):
    if helpers.status(*AS_ANOTHER_USER, "true"):
        helpers.lacking("user namespaces")
    program = tmp_path_factory.mktemp("without") / "without"
    output("cc", helpers.PROJECTS.with_name("without.c"), "-o", program)
    return program


@pytest.fixture
def home(monkeypatch):
    folder = helpers.write("home", settings__counter_ini="mine")
    monkeypatch.setenv("HOME", str(folder))
    return folder


@pytest.fixture(params=["root", "user"] if os.geteuid() == 0 else ["user"])
def run(request, without, home):
    """Runs a task on a machine that lacks the features in `lacking`."""
    user = AS_ANOTHER_USER if request.param == "user" else []

    def call(*args, lacking="", status=0):
        command = [*user, without, *lacking.split(), "--", sys.executable, "-m", "hotforge.cli"]
        finished = subprocess.run([*command, *args], capture_output=True, text=True)
        assert (finished.returncode, "Traceback" in finished.stderr) == (status, False), (
            finished.stderr
        )
        return finished

    return call


@pytest.fixture
def build(run):
    def call(source, *flags, lacking=""):
        finished = run(
            "pgo.build", "--source", source, *COMMANDS, *flags, "--json", lacking=lacking
        )
        return json.loads(finished.stdout)

    return call


def with_makefile(text, folder="counter"):
    return helpers.write(helpers.program("make", folder), Makefile=text)


def counter(result, *arguments):
    return output(f"{result['artifact']}/bin/counter", *arguments)


def check_of_tests(result):
    return next(each for each in result["checks"] if each["name"] == "tests")


def require_landlock():
    create_ruleset, version = 444, 1
    if ctypes.CDLL(None).syscall(create_ruleset, None, 0, version) < 2:
        pytest.skip("needs Landlock")


@pytest.mark.parametrize("lacking", ["", "namespaces"])
def test_the_build_and_its_tests_get_pwd_and_the_whole_environment(build, lacking, monkeypatch):
    monkeypatch.setenv("SSH_TTY", "4")
    check = 'check: counter\n\ttest "$(PWD)" = "$(CURDIR)" && test "$(SSH_TTY)" && ./counter\n'
    source = with_makefile(f"-include $(PWD)/config.mk\n{RULE}{check}")
    helpers.write(source, config_mk="MORE = -DCOST=$(SSH_TTY)")
    result = build(source, lacking=lacking)
    assert (counter(result), check_of_tests(result)["status"]) == ("4", "passed")


def careless_tests(home):
    """They pass only with a home that is empty, and in which they can write."""
    lines = [
        "test ! -e $$HOME/settings && mkdir $$HOME/settings",
        "./counter left 9 > $$HOME/settings/counter.ini && grep -q 9 $$HOME/settings/counter.ini",
        "rm -r $$HOME/settings && rm `mktemp`",
        f"-echo theirs > {home}/settings/counter.ini",
        f"-rm -r {home}/settings",
    ]
    return "check: counter\n" + "".join(f"\t{line}\n" for line in lines)


@pytest.mark.parametrize("lacking", ["", "namespaces landlock", "ptrace"])
def test_the_projects_tests_are_confined_and_have_their_own_home(build, home, lacking):
    if lacking == "ptrace":
        require_landlock()
    source = with_makefile(RULE + careless_tests(home))
    before = contents(home), contents(source)
    assert check_of_tests(build(source, lacking=lacking))["status"] == "passed"
    assert (contents(home), contents(source)) == before


@pytest.mark.parametrize("lacking", ["", "namespaces"])
def test_so_is_what_init_tries(run, home, lacking):
    source = with_makefile(RULE + careless_tests(home))
    before = contents(home), contents(source)
    run("init", "--project", source, lacking=lacking)
    assert "check" in (source / "hotforge.toml").read_text()
    assert contents(home) == before[0]
    assert before[1].items() <= contents(source).items()
    assert not (source / "counter").exists()


def test_where_nothing_can_confine_them_tests_run_only_when_asked(run, build):
    source = with_makefile(f"{RULE}check: counter\n\t./counter >> {Path.cwd()}/ran\n")
    nothing = {"lacking": "namespaces ptrace landlock"}
    unasked = build(source, "--build=make", **nothing)
    assert check_of_tests(unasked)["status"] == "unverified"
    assert any("no tests ran" in note and "--tests" in note for note in unasked["notes"])
    assert "--train" in run("init", "--project", source, status=3, **nothing).stderr
    assert not Path("ran").exists()
    assert check_of_tests(build(source, "--build=make", "--tests", **nothing))["status"] == "passed"
    assert Path("ran").exists()


@pytest.mark.parametrize("lacking", ["", "namespaces"])
@pytest.mark.parametrize("kind", ["submodule", "worktree"])
def test_git_in_the_build_answers_and_never_reaches_the_users_repository(build, kind, lacking):
    rule = RULE.replace("\t", "\tgit checkout -- notes.txt && git add -A && git tag built\n\t")
    origin = with_makefile(f"MORE = -DCOST=$(shell git describe --tags)\n{rule}", "user/origin")
    helpers.commit_all(helpers.write(origin, notes_txt="committed"))
    git(origin, "tag", "7")
    if kind == "worktree":
        git(origin, "worktree", "add", "../top/counter")
    else:
        helpers.commit_all(top := helpers.write("user/top", README=""))
        git(top, "-c", "protocol.file.allow=always", "submodule", "add", origin, "counter")
    source = helpers.write("user/top/counter", notes_txt="not committed", new_txt="not added")
    before = contents("user")
    assert counter(build(source, lacking=lacking)) == "7"
    assert contents("user") == before


def test_no_file_is_left_out_for_its_name(build):
    names = ["weekly.report.md", "a.report.html", "a.hfprofile", "dist/a.whl", "main.o", "a.gcda"]
    names += [
        "a.abi3.so",
        "build/lib/a.txt",
        "target/a.txt",
        "a.egg-info/a",
        "CMakeFiles/a",
        "a.log",
    ]
    source = with_makefile(f"MORE = -DCOST=$(words $(wildcard {' '.join(names)}))\n{RULE}")
    for name in names:
        helpers.script(source / name, "")
    assert counter(build(source)) == str(len(names))


def test_a_path_in_the_result_names_the_source_or_is_refused(run, build):
    source = with_makefile(f"""MORE = -DDATA='"$(CURDIR)/cost.txt"'\n{RULE}""")
    reading = 'double read = 0; fscanf(fopen(DATA, "r"), "%lf", &read); return read;'
    helpers.edit(source / "steps.c", "return COST;", reading)
    helpers.edit(source / "steps.c", "#include", "#include <stdio.h>\n#include")
    helpers.write(source, cost_txt="3")
    refused = run("pgo.build", "--source", source, *COMMANDS, lacking="namespaces", status=1)
    assert "cost.txt in it, which is in hotforge's workspace" in refused.stderr
    assert "allows no user namespaces" in refused.stderr
    assert not Path("dist").exists()
    assert counter(build(source)) == "3"


def test_gdb_finds_the_source_of_a_build_in_a_subfolder(build):
    with_makefile(f"MORE = -g\n{RULE}", "counter/src")
    source = helpers.write("counter", Makefile="all:\n\t$(MAKE) -C src\n")
    program = f"{build(source)['artifact']}/bin/counter"
    assert source_of("left_step", program, source) == source / "src/steps.c"
    assert any(
        "set substitute-path" in each for each in build(source, lacking="namespaces")["notes"]
    )


def test_data_that_a_new_binary_generates_is_compared_with_the_plain_builds(run, build):
    """Since the build edits the program after its link, it runs again with the new one."""
    command = (
        "--build=make && mkdir $PREFIX/bin && ./counter > $PREFIX/table && "
        "echo payload | cat counter - > $PREFIX/bin/counter && chmod +x $PREFIX/bin/counter"
    )
    source = with_makefile(RULE)
    result = build(source, command)
    assert (Path(result["artifact"], "table").read_text(), counter(result, "cold")) == (
        "1\n",
        "right",
    )
    flags = *COMMANDS, command, "--cflags=-DCOST=0.5", "--no-lto"
    refused = run("pgo.build", "--source", source, *flags, status=1)
    assert "table differs from the plain build's" in refused.stderr


def test_an_allocator_is_announced_for_a_program_and_never_for_a_library(run):
    def said(installed):
        command = f"--build=make && cp -r {installed} $PREFIX"
        commands = "--train", "churn churn; churn mix", "--eval", "churn", *COMMANDS[-2:]
        progress = run("pgo.build", "--source", source, command, *commands).stderr
        return progress + Path("dist/churn.report.md").read_text()

    source = helpers.churn()
    assert "tries a faster allocator" in said("bin lib")
    assert not re.search("faster allocator|slab|in allocation", said("lib"))


def test_a_run_removes_what_has_long_been_unused_from_the_cache(build, own_cache):
    own_cache.mkdir(mode=0o700)
    (entries := own_cache / "hotforge-v1/entries").parent.mkdir(mode=0o700)
    for name, days in (("venv/old", 31), ("runs/killed", 31), ("venv/recent", 2), ("npu/old", 31)):
        (entries / name).mkdir(parents=True)
        os.utime(entries / name, (time.time() - days * 24 * 60 * 60,) * 2)
    build(with_makefile(RULE))
    left = {str(each.relative_to(entries)) for each in entries.glob("*/*")}
    assert {each for each in left if each.startswith(("venv", "runs", "npu"))} == {
        "venv/recent",
        "npu/old",
    }


@pytest.mark.parametrize(
    ("system", "lacking"), [("make", "ptrace namespaces"), ("cmake", "ptrace")]
)
def test_a_build_is_recorded_without_ptrace(build, system, lacking):
    require_landlock()
    result = build(helpers.program(system), lacking=lacking)
    assert counter(result, "cold") == "right"
    assert sorted(each["path"] for each in result["sources"]) == ["main.c", "steps.c"]


def test_without_ptrace_a_compiler_that_is_called_by_its_whole_path_is_loud(run):
    flags = "--source", with_makefile(RULE), *COMMANDS, "--build=make CC=/usr/bin/gcc"
    assert "saw no compiler" in run("pgo.build", *flags, lacking="ptrace", status=1).stderr
