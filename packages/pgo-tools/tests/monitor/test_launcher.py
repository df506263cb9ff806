import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import helpers
from hotforge.core import MissingError, cache, process
from hotforge.pgo.monitor.launcher import Monitor


@pytest.fixture
def monitor():
    with cache.opened() as store:
        yield Monitor(store)


def run(monitor, line, **options):
    return monitor.run(process.shell(line), cwd=None, env=os.environ, log=None, **options)


def here(paths):
    return {os.path.relpath(path) for path in paths if path.startswith(f"{Path.cwd()}/")}


def compile_program(source, *flags, name="program"):
    headers = "#include <signal.h>\n#include <stdio.h>\n#include <unistd.h>\n"
    Path(f"{name}.c").write_text(headers + source)
    helpers.output("cc", *flags, f"{name}.c", "-o", name)


def test_reads_and_writes_are_seen_in_static_programs_too(monitor):
    compile_program('int main(void) { return !fopen("by static", "r"); }', "-static", name="static")
    for name in ("by static", "log"):
        helpers.script(name, "")
    size = Path("log").stat().st_size
    run(
        monitor,
        "env -i ./static; test -e absent; echo >> log; echo > t; mv t new; cat t2 > out; cat out",
    ).check()
    assert here(monitor.usage.opened) >= {"static", "by static"}
    assert "absent" in here(monitor.usage.sought)
    assert here(monitor.usage.written) == {"log", "t", "new", "out"}
    assert monitor.usage.written[os.path.abspath("log")] == size
    assert monitor.usage.is_traced


def test_signals_and_exit_statuses_pass_through(monitor):
    assert run(monitor, "exit 7").status == 7
    assert run(monitor, "kill -SEGV $$").status == -signal.SIGSEGV
    assert run(monitor, "trap 'echo got' USR1; kill -USR1 $$").stdout == "got\n"


def test_a_daemon_gets_sigterm_when_its_command_ends_and_can_still_open_files(monitor):
    daemon = "trap 'echo > done; exit' TERM; echo > up; while :; do sleep 0.01; done"
    run(monitor, f'setsid sh -c "{daemon}" & until test -e up; do :; done').check()
    assert Path("done").exists()


def test_a_command_that_traces_others_runs_untraced(monitor):
    code = "import ctypes; print('once'); exit(ctypes.CDLL(None).ptrace(0, 0, 0, 0) != 0)"
    assert monitor.run([sys.executable, "-c", code], cwd=None, env=os.environ, log=None).ok
    assert not monitor.usage.is_traced


def test_peak_memory_is_the_commands_own(monitor):
    ballast = b"x" * 100_000_000
    run(monitor, "true")
    assert monitor.usage.peak_memory < len(ballast) / 10
    run(monitor, f"{sys.executable} -c 'x = b\"x\" * 50_000_000'")
    assert 50_000_000 < monitor.usage.peak_memory < len(ballast)


def test_a_slowed_command_has_its_children_paused_again_and_again(monitor):
    compile_program("""
        static volatile sig_atomic_t resumed;
        static void count(int signal) { resumed++; }
        int main(void) { signal(SIGCONT, count); while (resumed < 20); puts("resumed"); }
    """)
    assert run(monitor, "./program | cat", options=["slow"], timeout=10).stdout == "resumed\n"


def test_a_process_that_leaves_its_group_during_a_slowed_run_is_not_left_stopped(monitor):
    compile_program("""
        int main(void) {
            pid_t group = getpgrp();
            for (int round = 0; round < 300000; round++) setpgid(0, 0), setpgid(0, group);
            puts("ended");
        }
    """)
    assert run(monitor, "./program | cat", options=["slow"], timeout=10).stdout == "ended\n"


def test_a_confined_command_that_cannot_be_traced_is_still_confined_or_does_not_run(monitor):
    (inside := Path("inside").resolve()).mkdir()
    monitor.traces = False
    with suppress(MissingError):
        run(monitor, "echo > inside/file; echo > outside", options=["confine", str(inside)])
        assert (inside / "file").exists()
    assert not Path("outside").exists()


def test_waiting_for_a_processor_is_not_idle(monitor):
    """Three loops share one processor, so each is in the run queue for most of the time."""
    compile_program("int main(void) { for (volatile long i = 0; i < 100000000; i++); }")
    pinned = f"taskset -c {min(os.sched_getaffinity(0))} ./program"
    with subprocess.Popen(f"{pinned} & {pinned}; wait", shell=True):
        run(monitor, pinned, options=["idle"]).check()
    assert monitor.usage.idle_seconds < 0.2 * monitor.usage.user_seconds
    run(monitor, "sleep 0.3", options=["idle"]).check()
    assert monitor.usage.idle_seconds > 0.1
