import logging
import os
import pty
import sys

import pytest

from hotforge.core import progress


def work():
    with progress.displayed(), progress.stage("build"):
        progress.update("build", "3 of 4")
        logging.getLogger("hotforge.test").warning("careful")


def test_a_pipe_gets_plain_lines(capsys):
    work()
    captured = capsys.readouterr()
    assert captured.out == ""
    assert captured.err.startswith("build ...\nwarning: careful\nbuild: done in ")


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_a_live_line_and_colour_unless_refused(monkeypatch, no_color):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("NO_COLOR", no_color)
    screen, terminal = pty.openpty()
    with open(terminal, "w") as stream, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stream)
        work()
        shown = b""
        while b"done" not in shown:
            shown += os.read(screen, 4096)
    os.close(screen)
    assert b" s] 3 of 4" in shown
    assert (b"\x1b[33m" in shown) == (not no_color)
