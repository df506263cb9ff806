"""Runs at the start of every Python in a hotforge venv, from a .pth file.

It makes the venv's build win over a checkout in the working directory or on PYTHONPATH. During
training it also saves forked workers' counters. It runs inside timed commands, so it imports only
what Python has loaded anyway.
"""

import _signal  # type: ignore[import-not-found]
import os
import sys
from _frozen_importlib_external import PathFinder

SITE = os.path.dirname(__file__)
TRAINING_EVENTS = os.environ.get("HOTFORGE_TRAINING_EVENTS")
SAVE_SIGNAL = _signal.SIGRTMAX - 3


class OwnBuildFinder:
    def __init__(self, modules: list[str]) -> None:
        self.modules = modules

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if name not in self.modules:
            return None
        os.close(os.open(os.path.join(sys.prefix, "loaded"), os.O_WRONLY | os.O_CREAT, 0o600))
        return PathFinder.find_spec(name, [os.path.join(SITE, *name.split(".")[:-1])])


def note(event: str) -> None:
    assert TRAINING_EVENTS
    descriptor = os.open(TRAINING_EVENTS, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    os.write(descriptor, f"{event}\0".encode())
    os.close(descriptor)


def save_before_exit() -> None:
    leave = os._exit

    def save_and_leave(status: int) -> None:
        _signal.raise_signal(SAVE_SIGNAL)
        leave(status)

    os._exit = save_and_leave  # type: ignore[assignment]
    note(f"forked {os.getpid()} {os.getppid()}")


def install(modules: list[str]) -> None:
    if any(isinstance(finder, OwnBuildFinder) for finder in sys.meta_path):
        return  # site reads a venv's .pth files twice.
    sys.meta_path.insert(0, OwnBuildFinder(modules))  # type: ignore[arg-type]
    if TRAINING_EVENTS:
        _signal.signal(SAVE_SIGNAL, _signal.SIG_IGN)
        os.register_at_fork(after_in_child=save_before_exit)
