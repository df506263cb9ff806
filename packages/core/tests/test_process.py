import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import alive, eventually, pid_in
from hotforge.core import CommandError
from hotforge.core.errors import DiskFullError
from hotforge.core.process import run, shell


def test_arguments_stay_text_and_output_need_not_be_utf8():
    finished = run(["printf", r"%s\377", "$HOME; `x`"])
    assert (finished.ok, finished.stdout) == (True, "$HOME; `x`\ufffd")


def test_large_output_is_whole():
    assert len(run(["head", "-c", "3000000", "/dev/zero"]).stdout) == 3_000_000


def test_the_end_of_the_output_is_kept_and_a_listener_gets_all():
    chunks = []
    finished = run(["seq", "1000000"], kept_bytes=15, on_stdout=chunks.append)
    assert finished.stdout == "999999\n1000000\n"
    assert b"".join(chunks) == subprocess.check_output(["seq", "1000000"])


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:secret@host/p@v1", "https://host/p@v1"),
        ("https://me:se@secret@host/p", "https://host/p"),
        ("git+https://secret@host/p", "git+https://host/p"),
        ("ssh://me:secret@host/p", "ssh://host/p"),
        ("https://host/p?private_token=secret", "https://host/p?private_token=***"),
        ("ssh://git@host:22/p@v1", "ssh://git@host:22/p@v1"),
    ],
)
def test_credentials_stay_out_of_errors_and_logs(url, shown):
    with pytest.raises(CommandError) as caught:
        run(shell(f"echo '{url}' >&2; false"), log=Path("log")).check()
    for text in (str(caught.value), Path("log").read_text()):
        assert (text.count(shown), "secret" in text) == (2, False)


def test_a_failure_shows_the_command_the_end_of_its_output_and_the_log(tmp_path):
    finished = run(shell("seq 100 >&2; exit 7"), cwd=tmp_path, log=Path("log"))
    with pytest.raises(CommandError) as caught:
        finished.check("counting", "count less")
    lines = str(caught.value).splitlines()
    assert lines[:2] == [
        "counting failed with exit status 7:",
        f"  cd {tmp_path} && seq 100 >&2; exit 7",
    ]
    assert lines[-3:] == ["  | 100", "Log: log", "Fix: count less"]
    assert "\n1\n2\n" in Path("log").read_text()


def test_an_error_that_later_output_buries_is_still_shown():
    with pytest.raises(CommandError, match=r"a.c:1: error: oh dear\n  \| \.\.\.\n"):
        run(shell("echo 'a.c:1: error: oh dear' >&2; seq 100 >&2; false")).check()


def test_a_missing_program_is_named():
    with pytest.raises(CommandError, match="cannot start no-such-program"):
        run(["no-such-program"])


@pytest.mark.parametrize("prefix", ["", "setsid", "trap '' TERM;"])
def test_a_timeout_leaves_no_grandchild(prefix):
    finished = run(shell(f"{prefix} sleep 600 & echo $! > pid; wait"), timeout=0.5, grace=0.1)
    assert finished.timed_out
    assert not alive(pid_in("pid"))


def test_what_a_finished_command_left_running_is_ended():
    assert run(shell("sleep 600 & echo $! > pid")).ok
    assert not alive(pid_in("pid"))


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_commands_end_with_the_process_that_started_them(number):
    code = (
        "import signal; signal.signal(2, signal.default_int_handler)\n"
        "from hotforge.core.process import *; run(shell('sleep 600 & echo $! > pid; wait'))"
    )
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.DEVNULL) as parent:
        pid = pid_in("pid")
        os.kill(parent.pid, number)
    assert eventually(lambda: not alive(pid))


def test_a_command_on_the_terminal_ends_with_the_process_that_started_it():
    line = "(trap '' TERM HUP; sleep 600 & echo $! > pid; wait) & wait"
    code = f"from hotforge.core.process import *; run(shell({line!r}), terminal=True)"
    terminal, theirs = os.openpty()
    with subprocess.Popen([sys.executable, "-c", code], stdin=theirs) as parent:
        pid = pid_in("pid")
        assert os.getpgid(pid) == os.getpgid(parent.pid)
        parent.kill()
    assert eventually(lambda: not alive(pid))
    os.close(terminal)
    os.close(theirs)


def test_a_child_that_leaves_the_session_and_clears_its_environment_is_ended():
    line = "setsid env -i sh -c 'echo $$ > pid; exec sleep 600' > /dev/null 2>&1 & until test -s pid; do :; done"
    run(shell(line)).check()
    assert not alive(pid_in("pid"))


def test_a_full_disk_is_an_error_of_its_own():
    with pytest.raises(DiskFullError):
        run(["dd", "if=/dev/zero", "of=/dev/full", "count=1"], env={"LC_ALL": "C"}).check()


SIGNALLED_AS_THE_COMMAND_STARTS = """
import os, signal, subprocess, sys, time
from hotforge.core import process

class Popen(subprocess.Popen):
    def __init__(self, *args, **more):
        super().__init__(*args, **more)
        while not os.path.exists("pid") or not os.path.getsize("pid"):
            time.sleep(0.01)
        signal.raise_signal(int(sys.argv[1]))

subprocess.Popen = Popen
signal.signal(signal.SIGINT, signal.default_int_handler)
process.run(process.shell("sleep 100 & echo $! > pid; wait"))
"""


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_command_ends_with_a_caller_that_has_not_yet_learnt_its_process_id(number):
    caller = [sys.executable, "-c", SIGNALLED_AS_THE_COMMAND_STARTS, str(number.value)]
    assert subprocess.run(caller, stderr=subprocess.DEVNULL).returncode == -number
    eventually(lambda: not alive(pid_in("pid")))
