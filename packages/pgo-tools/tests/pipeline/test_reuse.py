"""A result is reused only while all that went into it stands."""

import os
import random
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import helpers
from helpers import edit, output, python
from hotforge.core import HotforgeError, cache
from hotforge.pgo.monitor.launcher import Monitor

pytestmark = [pytest.mark.slow, pytest.mark.requires("gcc")]


def in_memory():
    return Path("/dev/shm", f"hotforge-test-{os.getpid()}.h")


@pytest.fixture(autouse=True)
def _nothing_stays_in_memory():
    yield
    in_memory().unlink(missing_ok=True)


def cost_of(result):
    return float(subprocess.check_output([result.artifact / "bin/counter"]))


@pytest.fixture
def counted(build, tmp_path):
    """Builds, and returns how often core.c was compiled and how often it was trained."""
    compiles, trainings = tmp_path / "compiles", tmp_path / "trainings"
    spy = helpers.script("spy/gcc", f'echo "$@" >> {compiles}; exec {shutil.which("gcc")} "$@"')
    Path("train.py").write_text(
        "import os, sys, tiny, sizes\n"
        "tiny.left(sizes.BASE + len(sys.stdin.read()) + len(os.listdir('corpus')))\n"
    )
    Path("sizes.py").write_text("BASE = 1000")
    Path("train.sh").write_text(f"cat data/* | python train.py; {helpers.COUNT_TRAININGS}")
    helpers.script("data/one", "")
    Path("corpus").mkdir()

    def call(runs=1, **changes):
        compiles.write_text("")
        trainings.write_text("")
        arguments = {"compiler": str(spy), "train": "sh train.sh"}
        with ThreadPoolExecutor(runs) as pool:
            for run in [pool.submit(build, **arguments | changes) for _ in range(runs)]:
                assert run.result().artifact.exists()
        return compiles.read_text().count(" core.c"), trainings.read_text().count("\n")

    return call


def test_a_repeated_run_compiles_nothing_and_fresh_does_it_all(counted, monkeypatch):
    assert counted(runs=2) == (3, 1)
    monkeypatch.setenv("SSH_TTY", "/dev/pts/9")
    assert counted() == (0, 0)
    assert counted(fresh=True) == (3, 1)


def test_fresh_does_it_all_without_isolation_too(counted):
    assert [counted(no_isolation=True, fresh=True) for _ in range(2)] == [(3, 1)] * 2


def test_training_is_repeated_when_anything_that_it_read_changes(counted):
    counted()
    for change in (
        lambda: edit(Path("train.py"), "BASE +", "BASE * 2 +"),
        lambda: Path("sizes.py").write_text("BASE = 50000"),
        lambda: Path("data/one").write_text("more"),
        lambda: Path("data/two").write_text("new"),
        lambda: Path("corpus/new").touch(),
    ):
        change()
        assert counted() == (1, 1)
    assert counted() == (0, 0)


def test_output_inside_the_source_is_not_source(counted, tiny):
    train = python("tiny.left(9)")
    counted(out=tiny / "wheels", train=train)
    assert counted(out=tiny / "wheels", train=train) == (0, 0)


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


def script_behind_a_link(cost, monkeypatch):
    helpers.script("outside/build.sh", f"$CC -O2 -DCOST={cost} main.c steps.c -o counter")
    return {"build": f'ln -s {Path.cwd()}/outside o && env -i CC="$CC" PATH="$PATH" sh o/build.sh'}


def header_in_memory(cost, monkeypatch):
    in_memory().write_text(f"#define COST {cost}\n")
    return {"build": f"$CC -O2 -include {in_memory()} main.c steps.c -o counter"}


def target_of_a_link(cost, monkeypatch):
    output("ln", "-sfn", str(cost), "current")
    return {"build": f"$CC -O2 -DCOST=$(readlink {Path.cwd()}/current) main.c steps.c -o counter"}


def size_of_a_file(cost, monkeypatch):
    Path("sized").write_bytes(bytes(cost))
    return {"build": f"$CC -O2 -DCOST=$(stat -c %s {Path.cwd()}/sized) main.c steps.c -o counter"}


def extended_attribute(cost, monkeypatch):
    Path("marked").touch()
    try:
        os.setxattr("marked", "user.cost", b"%d" % cost)
    except OSError:
        pytest.skip("needs extended attributes")
    code = f"import os; print(int(os.getxattr('{Path.cwd()}/marked', 'user.cost')))"
    return {
        "build": f'$CC -O2 -DCOST=$({sys.executable} -IS -c "{code}") main.c steps.c -o counter'
    }


def toolchain_file(cost, monkeypatch):
    Path("tools.cmake").write_text(f"add_compile_definitions(COST={cost})")
    return {"option": f"-DCMAKE_TOOLCHAIN_FILE={Path.cwd()}/tools.cmake"}


def variable_with_a_made_up_name(cost, monkeypatch):
    monkeypatch.setenv("my_cost", str(cost))
    return {
        "build": '$CC -O2 -DCOST=$(printenv "$(printf "my%s" _co)st") main.c steps.c -o counter'
    }


@pytest.mark.parametrize(
    "prepare",
    [
        header,
        header_that_now_comes_first,
        static_library,
        script_behind_a_link,
        header_in_memory,
        target_of_a_link,
        size_of_a_file,
        extended_attribute,
        toolchain_file,
        variable_with_a_made_up_name,
    ],
)
def test_a_change_outside_the_source_reaches_both_builds(
    build_program, monkeypatch, prepare, caplog
):
    caplog.set_level("INFO")
    source = helpers.program("cmake")
    for cost in (2, 3):
        result = build_program(source, **prepare(cost, monkeypatch))
        assert (cost_of(result), result.comparison.baseline_samples[0]) == (cost, cost)
    assert "an earlier build is not reused: " in caplog.text


def test_after_a_change_in_the_middle_of_a_run_both_builds_have_the_new_content(build_program):
    options = header(2, None)
    train = f"{helpers.COUNT_TRAININGS}; test ! -e trainings || sed -i s/2/3/ outside/cost.h; counter left 9"
    result = build_program(helpers.program("cmake"), train=train, **options)
    assert (cost_of(result), result.comparison.baseline_samples[0]) == (3, 3)


def test_an_input_that_keeps_changing_is_refused(build_program):
    options = header(2, None)
    with pytest.raises(HotforgeError, match=r"cost\.h changed while"):
        build_program(
            helpers.program("cmake"), train="echo // >> outside/cost.h; counter left 9", **options
        )


def test_new_times_and_links_of_an_input_lose_nothing(build_program):
    options, source = header(2, None), helpers.program("cmake")
    options["build"] += f" && echo >> {Path.cwd()}/builds"
    build_program(source, **options)
    before = Path("builds").read_text()
    output("sh", "-c", "chmod 700 outside/cost.h; ln outside/cost.h backup; touch outside/cost.h")
    build_program(source, train="counter left 100000; chmod 755 outside/cost.h", **options)
    assert Path("builds").read_text() == before


def test_where_nothing_can_be_traced_nothing_is_reused(build_program, monkeypatch):
    """A process that is traced already cannot be traced again."""
    source, options = helpers.program("cmake"), header(2, None)
    options["build"] += f" && echo >> {Path.cwd()}/builds"
    options |= {"train": "counter left 9", "eval": "counter", "metric": "stdout", "budget": 0.01}
    code = f"from hotforge import pgo; print(pgo.build({str(source)!r}, **{options!r}).checks)"
    with cache.opened() as store:
        outer = Monitor(store)
        for _ in range(2):
            finished = outer.run([sys.executable, "-c", code], cwd=None, env=os.environ, log=None)
            assert finished.check().stdout.count("unverified") == 2
    assert Path("builds").read_text() == "\n" * 6


def test_a_log_in_the_source_adds_no_snapshot_and_no_scratch_folder_stays(build_program, own_cache):
    source = helpers.program("make")
    (source / "large.dat").write_bytes(bytes(5_000_000))
    for _ in range(2):
        build_program(source, train=f"counter left 9 >> {source}/log")
    assert sum(map(len, helpers.contents(own_cache).values())) < 2_000_000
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
            f"#define COST (BASE + {n}0 + LEVEL * 100 + VARIABLE + SHARED + LINKED)\n"
        ),
        Path("build.sh"): lambda n: (
            f"{here}/pause $(test -d ../use && echo optimised || echo build)\n$CC -O2 -DLEVEL={n} -DVARIABLE=$variable -DLINKED=$(readlink {here}/current) -include {in_memory()} -include {here}/cost.h -include extra.h main.c steps.c -o counter"
        ),
        in_memory(): lambda n: f"#define SHARED {n}0000\n",
        Path("side"): lambda n: ["left", "right"][n % 2],
        Path("check.sh"): lambda n: f"counter; ./pause check; test {n} != 3",
    }
    flags = {
        "source": str(source),
        "build": f"sh {here}/build.sh",
        "train": 'counter "$(cat side)" 1000 && ./pause training',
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
    for turn in range(4):
        stage = dice.choice(["build", "training", "optimised", "check", "comparison"])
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


def test_a_resumed_run_runs_the_changed_check(build_program):
    source = helpers.program("make")
    Path("check.sh").write_text("counter")
    options = {
        "train": "counter left 9",
        "check": "sh check.sh",
        "metric": "stdout",
        "budget": 0.01,
    }
    options["eval"] = f"counter; test -e go || {helpers.IF_TIMED} {{ echo $$ > pid; sleep 600; }}"
    code = f"from hotforge import pgo; pgo.build({str(source)!r}, **{options!r})"
    with subprocess.Popen([sys.executable, "-c", code]) as first:
        pid = helpers.pid_in("pid")
        first.kill()
    helpers.eventually(lambda: not helpers.alive(pid))
    Path("go").touch()
    Path("check.sh").write_text("false")
    with pytest.raises(HotforgeError, match="check of the optimised build failed"):
        build_program(source, **options)
