"""A run builds the project once, and from its inputs as they are now, whatever ran before it."""

import calendar
import os
import random
import re
import shutil
import signal
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest

import helpers
from helpers import output
from hotforge import pgo
from hotforge.core import HotforgeError
from hotforge.pgo.workloads import time_profile

pytestmark = [pytest.mark.slow, pytest.mark.requires("gcc")]


def cost_of(result):
    return float(subprocess.check_output([result.artifact / "bin/counter"]))


PROGRAMS = """all: tool extra selftest
tool extra selftest: %: %.o libparts.a
\t$(CC) $< -L. -lparts -o $@
libparts.a: other.o
\t{}
%.o: %.c
\t$(CC) -O2 -c $< -o $@
install:
\tinstall -D -t $(DESTDIR)/usr/bin tool extra
check:
\t./selftest
"""


@pytest.mark.parametrize(
    "archive", ["ar rc $@ $<", "ar rcT $@ $<", "ld -r $< -o p.o && ar rc $@ p.o"]
)
def test_the_project_is_built_once_and_only_what_feeds_a_trained_binary_is_compiled_again(
    archive, monkeypatch
):
    here, main = Path.cwd(), "int other(void);\nint main(void) { return other() - %d; }\n"
    source = helpers.write(
        "source",
        Makefile=PROGRAMS.format(f"echo >> {here}/builds; {archive}"),
        other_c="#ifndef MARK\n#define MARK 1\n#endif\nint other(void) { return MARK; }\n",
        tool_c="int other(void);\nint main(void) { return other() < 0; }\n",
        extra_c=main % 0,
        selftest_c=main % 1,
    )
    helpers.rig_gcc(monkeypatch, f'echo "$@" >> {here}/calls')
    flags = {"train": "tool; echo 1", "metric": "stdout", "budget": 0.01}
    result = pgo.build(source, **flags)
    compiled = Counter(re.findall(r"(?m)^.*? (\w+)\.c ", Path("calls").read_text()))
    assert (compiled["extra"], compiled["selftest"], Path("builds").read_text()) == (1, 1, "\n")
    assert {each.path for each in result.sources} == {"tool.c", "other.c"}
    assert {each.name: each.status for each in result.checks}["tests"] == "passed"
    with pytest.raises(HotforgeError, match="tests pass on the plain build and fail on this one"):
        pgo.build(source, cflags="-DMARK=2", **flags)
    extra = pgo.build(source, cflags="-DMARK=2", tests=False, **flags).artifact / "bin/extra"
    assert helpers.status(extra) == 1


def test_a_later_run_trains_on_the_new_input(build_program):
    source = helpers.program("make")
    for side, cold in (("left", "right"), ("right", "left")):
        Path("side").write_text(side)
        result = build_program(source, train='counter "$(cat side)" 100000')
        assert output(result.artifact / "bin/counter", "cold") == cold


def header(cost, monkeypatch):
    helpers.script("outside/cost.h", "").write_text(f"#define COST {cost}\n")
    return {"build": f"$CC -O2 -include {Path.cwd()}/outside/cost.h main.c steps.c -o counter"}


def header_that_now_comes_first(cost, monkeypatch):
    helpers.script(f"outside/{cost}/cost.h", "").write_text(f"#define COST {cost}\n")
    folders = f"-I{Path.cwd()}/outside/3 -I{Path.cwd()}/outside/2"
    return {"build": f"$CC -O2 {folders} -include cost.h main.c steps.c -o counter"}


def static_library(cost, monkeypatch):
    Path("value.c").write_text(f"double value = {cost};")
    subprocess.run("cc -c value.c && ar rc libvalue.a value.o", shell=True, check=True)
    flags = "'-DCOST=({ extern double value; value; })'"
    return {"build": f"$CC -O2 {flags} main.c steps.c -L{Path.cwd()} -lvalue -o counter"}


def variable_of_the_compiler(cost, monkeypatch):
    monkeypatch.setenv("CPATH", str(helpers.write(f"{cost}", cost_h=f"#define COST {cost}\n")))
    return {"build": "$CC -O2 -include cost.h main.c steps.c -o counter"}


def date(cost, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", str(calendar.timegm((2000 + cost, 6, 1, 0, 0, 0))))
    return {"build": """$CC -O2 "-DCOST=(__DATE__[10] - '0')" main.c steps.c -o counter"""}


@pytest.mark.parametrize(
    "prepare", [header, header_that_now_comes_first, static_library, variable_of_the_compiler, date]
)
def test_a_change_outside_the_source_reaches_both_builds(build_program, monkeypatch, prepare):
    source = helpers.program("cmake")
    for cost in (2, 3):
        result = build_program(source, **prepare(cost, monkeypatch))
        assert (cost_of(result), result.comparison.baseline_samples[0]) == (cost, cost)


@pytest.mark.parametrize("when", ["true", "test -e trainings"], ids=["early", "in the training"])
def test_a_header_that_changes_in_the_middle_of_a_run_is_refused(build_program, when):
    change = f"{when} && sed -i s/2/3/ outside/cost.h"
    train = f"{helpers.COUNT_TRAININGS}; {change}; counter left 9"
    with pytest.raises(HotforgeError, match=r"cost\.h changed while"):
        build_program(helpers.program("cmake"), train=train, **header(2, None))
    assert not Path("dist").exists()


def test_new_times_and_links_of_a_header_are_no_change(build_program):
    touch = "chmod 700 outside/cost.h; ln -f outside/cost.h backup; touch outside/cost.h"
    options = {"train": f"counter left 9; {touch}", **header(2, None)}
    assert cost_of(build_program(helpers.program("cmake"), **options)) == 2


def test_only_the_last_run_is_kept_and_no_scratch_folder_stays(build_program, own_cache):
    source = helpers.program("make")
    (source / "large.dat").write_bytes(bytes(5_000_000))
    sizes = []
    for _ in range(2):
        build_program(source, train=f"counter left 9 >> {source}/log")
        sizes.append(sum(map(len, helpers.contents(own_cache).values())))
    assert sizes[1] - sizes[0] < 500_000
    assert not [*own_cache.glob("*/tmp/*")]


@pytest.mark.parametrize("seed", range(20 if os.environ.get("HOTFORGE_TEST_FULL") else 1))
def test_after_any_edits_and_kills_the_result_is_that_of_an_empty_cache(seed, monkeypatch):
    dice, source, here = random.Random(seed), helpers.program("cmake"), Path.cwd()
    pause = (
        f"if test -e {here}/pause-$1; then rm {here}/pause-$1; echo $$ > {here}/pid; sleep 600; fi"
    )
    helpers.script("pause", f"setsid sleep 600 > /dev/null 2>&1 &\n{pause}")
    texts = {
        Path("cost.h"): lambda n: f"#define BASE {n}\n",
        source / "extra.h": lambda n: (
            f"#define COST (BASE + {n}0 + LEVEL * 100 + VARIABLE + LINKED)\n"
        ),
        Path("build.sh"): lambda n: (
            f"{here}/pause build\n$CC -O2 -DLEVEL={n} -DVARIABLE=$variable -DLINKED=$(readlink {here}/current) -include {here}/cost.h -include extra.h main.c steps.c -o counter"
        ),
        Path("side"): lambda n: ["left", "right"][n % 2],
        Path("check.sh"): lambda n: f"counter; ./pause check; test {n} != 3",
    }
    flags = {
        "source": str(source),
        "build": f"sh {here}/build.sh",
        "train": 'counter "$(cat side)" 1000 && ./pause "${HOTFORGE_TRAINING_EVENTS:+training}"',
        "eval": f"counter; {helpers.IF_TIMED} ./pause comparison",
        "check": "sh check.sh",
        "metric": "stdout",
        "budget": 0.01,
    }
    command = [sys.executable, "-c", f"from hotforge import pgo; pgo.build(**{flags!r})"]

    def change():
        if (path := dice.choice([*texts, "variable", "link", "ctime"])) == "variable":
            monkeypatch.setenv("variable", str(dice.randrange(1, 9) * 1000))
        elif path == "link":
            output("ln", "-sfn", f"{dice.randrange(1, 9)}00000", "current")
        elif path == "ctime":
            dice.choice([*texts]).chmod(0o644)
        else:
            path.write_text(texts[path](dice.randrange(1, 9)))

    def result(folder):
        shutil.rmtree("dist", ignore_errors=True)
        env = os.environ | {"HOTFORGE_CACHE_DIR": str(here / folder)}
        status = subprocess.run(command, env=env, capture_output=True).returncode
        plain = [
            line.split("|")[2]
            for path in here.glob("dist/*.md")
            for line in path.read_text().splitlines()
            if line.startswith("| plain")
        ]
        return status, plain, helpers.contents("dist/counter")

    monkeypatch.setenv("variable", "0")
    Path("current").symlink_to("0")
    monkeypatch.setenv("HOTFORGE_CACHE_DIR", str(here / "kept"))
    for path, text in texts.items():
        path.write_text(text(1))
    outcomes = []
    for turn, stage in enumerate(dice.sample(["build", "training", "check", "comparison"], 3)):
        Path(f"pause-{stage}").touch()
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as run:
            helpers.eventually(lambda: Path("pid").exists() or run.poll() is not None)
            run.send_signal(dice.choice([signal.SIGKILL, signal.SIGTERM]))
        helpers.eventually(lambda: not helpers.processes_in(here))
        for name in ("pid", f"pause-{stage}"):
            Path(name).unlink(missing_ok=True)
        for _ in range(dice.randrange(1, 4)):
            change()
        outcomes.append(result("kept"))
        assert outcomes[-1] == result(f"empty-{turn}")
    assert any(status == 0 and files for status, _, files in outcomes), outcomes


HANG_WHEN_TIMED = f"counter; {helpers.IF_TIMED} test -e go || {{ echo $$ > pid; sleep 600; }}"


def kill_at_pid(source, options):
    """Start a run, and kill it once one of its commands has written the file `pid`."""
    code = f"from hotforge import pgo; pgo.build({str(source)!r}, **{options!r})"
    with subprocess.Popen([sys.executable, "-c", code]) as first:
        pid = helpers.pid_in("pid")
        first.kill()
    helpers.eventually(lambda: not helpers.alive(pid))


def test_a_resumed_run_runs_the_changed_check(build_program):
    source = helpers.program("make")
    Path("check.sh").write_text("counter")
    options = {
        "train": "counter left 9",
        "check": "sh check.sh",
        "metric": "stdout",
        "budget": 0.01,
    }
    options["eval"] = HANG_WHEN_TIMED
    kill_at_pid(source, options)
    Path("go").touch()
    Path("check.sh").write_text("false")
    with pytest.raises(HotforgeError, match="check of the optimised build failed"):
        build_program(source, **options)


def test_what_a_killed_run_has_left_is_not_used_once_an_input_is_another(build_program):
    """The run is killed in its comparison, and so leaves a finished training and its objects."""
    source, options = helpers.program("cmake"), header(2, None)
    options["train"] = f'counter "$(cat side)" 1000; {helpers.COUNT_TRAININGS}'
    options["eval"] = HANG_WHEN_TIMED
    options |= {"metric": "stdout", "budget": 0.01}

    def after_a_kill(change, **more):
        for name in ("go", "pid", "trainings"):
            Path(name).unlink(missing_ok=True)
        kill_at_pid(source, options)
        Path("go").touch()
        change()
        result = build_program(source, **options, **more)
        trainings = len(Path("trainings").read_text())
        return trainings, cost_of(result), output(result.artifact / "bin/counter", "cold")

    Path("side").write_text("left")
    assert after_a_kill(lambda: None) == (1, 2, "right")
    assert after_a_kill(lambda: None, fresh=True) == (2, 2, "right")
    assert after_a_kill(lambda: header(3, None)) == (2, 3, "right")
    assert after_a_kill(lambda: Path("side").write_text("right")) == (2, 3, "left")


def test_a_resumed_run_keeps_the_choices_that_it_made_from_the_time_profile(build_program):
    """A brief training gets a quicker instrumented build, and here a new profile is not brief."""
    source = helpers.program("make")
    options = {"eval": HANG_WHEN_TIMED, "metric": "stdout", "budget": 0.01}
    options["train"] = f"counter left 1000; {helpers.COUNT_TRAININGS}"
    kill_at_pid(source, options)
    Path("go").touch()
    take = time_profile.take
    with mock.patch.object(time_profile, "take", lambda *a, **k: replace(take(*a, **k), seconds=9)):
        build_program(source, **options)
    assert len(Path("trainings").read_text()) == 1
