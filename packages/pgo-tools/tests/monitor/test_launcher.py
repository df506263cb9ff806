import os
import signal
import socket
import sys
from pathlib import Path

import pytest

import helpers
from hotforge.core import cache, process
from hotforge.pgo.monitor import inputs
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


def test_reads_listings_and_writes_are_seen_in_static_programs_too(monitor):
    compile_program('int main(void) { return !fopen("by static", "r"); }', "-static", name="static")
    for name in ("by static", "log", "folder/a"):
        helpers.script(name, "")
    size = Path("log").stat().st_size
    run(
        monitor,
        "env -i ./static; test -e absent; ls folder; echo >> log; echo > t; mv t new; cat t2 > out; cat out",
    ).check()
    assert here(monitor.usage.read) >= {"static", "by static", "absent"}
    assert "out" not in here(monitor.usage.read)
    assert here(monitor.usage.listed) == {"folder"}
    assert here(monitor.usage.written) == {"log", "t", "new", "out"}
    assert monitor.usage.written[os.path.abspath("log")] == size
    assert monitor.usage.is_traced


def test_signals_and_exit_statuses_pass_through(monitor):
    assert run(monitor, "exit 7").status == 7
    assert run(monitor, "kill -SEGV $$").status == -signal.SIGSEGV
    assert run(monitor, "trap 'echo got' USR1; kill -USR1 $$").stdout == "got\n"


def test_a_daemon_outlives_the_command_and_can_still_open_files(monitor):
    run(
        monitor,
        "setsid sh -c 'echo > up; until test -e go; do sleep 0.01; done; echo > done' & until test -e up; do :; done",
    ).check()
    Path("go").touch()
    helpers.eventually(Path("done").exists)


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


def test_work_that_used_the_network_is_not_reused(monitor):
    run(monitor, "true")
    assert not inputs.collect(monitor.usage, []).first_change()
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = f"import socket; socket.create_connection({server.getsockname()})"
        monitor.run([sys.executable, "-c", code], cwd=None, env=os.environ, log=None).check()
    assert monitor.usage.used_network
    assert inputs.collect(monitor.usage, []).first_change()


def test_a_slowed_command_has_its_children_paused_again_and_again(monitor):
    compile_program("""
        static volatile sig_atomic_t resumed;
        static void count(int signal) { resumed++; }
        int main(void) { signal(SIGCONT, count); while (resumed < 20); puts("resumed"); }
    """)
    assert run(monitor, "./program | cat", slowed=True, timeout=10).stdout == "resumed\n"


def test_a_process_that_leaves_its_group_during_a_slowed_run_is_not_left_stopped(monitor):
    compile_program("""
        int main(void) {
            pid_t group = getpgrp();
            for (int round = 0; round < 300000; round++) setpgid(0, 0), setpgid(0, group);
            puts("ended");
        }
    """)
    assert run(monitor, "./program | cat", slowed=True, timeout=10).stdout == "ended\n"
