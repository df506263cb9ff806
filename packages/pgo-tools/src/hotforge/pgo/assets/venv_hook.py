"""Runs at the start of every Python in a hotforge venv, from a .pth file.

It makes the venv's build win over a checkout in the working directory or on PYTHONPATH. During
training it also saves forked workers' counters and notes which files were read. It runs inside
timed commands, so it imports only what Python has loaded anyway.
"""

import _signal  # type: ignore[import-not-found]
import os
import sys
from _frozen_importlib_external import PathFinder

SITE = os.path.dirname(__file__)
TRAINING_EVENTS = os.environ.get("HOTFORGE_TRAINING_EVENTS")
SAVE_SIGNAL = _signal.SIGRTMAX - 3
IGNORED = tuple(
    each + "/" for each in (sys.prefix, sys.base_prefix + "/lib", "/proc", "/sys", "/dev")
)

_seen: set[tuple[str, str]] = set()


class OwnBuildFinder:
    def __init__(self, modules: list[str]) -> None:
        self.modules = modules

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if name not in self.modules:
            return None
        os.close(os.open(os.path.join(sys.prefix, "loaded"), os.O_WRONLY | os.O_CREAT, 0o600))
        return PathFinder.find_spec(name, [os.path.join(SITE, *name.split(".")[:-1])])


def note(event: str, subject: str) -> None:
    if TRAINING_EVENTS and (event, subject) not in _seen:
        _seen.add((event, subject))
        descriptor = os.open(TRAINING_EVENTS, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        os.write(descriptor, os.fsencode(f"{event} {subject}\0"))
        os.close(descriptor)


def audit(event: str, args: tuple[object, ...]) -> None:
    if event == "open":
        kind = "wrote" if isinstance(args[2], int) and args[2] & os.O_ACCMODE else "read"
    elif event == "sqlite3.connect":
        kind = "read"
    elif event in ("os.listdir", "os.scandir"):
        kind = "listed"
    else:
        return
    if not isinstance(args[0], str | bytes | os.PathLike) or args[0] == TRAINING_EVENTS:
        return
    try:
        # Imports list the working directory, where the output folder appears later.
        if kind == "listed" and "importlib" in sys._getframe(1).f_code.co_filename:
            return
        path = os.path.abspath(os.fsdecode(args[0]))
        if not (path + "/").startswith(IGNORED):
            note(kind, path)
    except (OSError, ValueError):
        pass  # An error here would become the error of the program's own call.


def save_before_exit() -> None:
    leave = os._exit

    def save_and_leave(status: int) -> None:
        _signal.raise_signal(SAVE_SIGNAL)
        leave(status)

    os._exit = save_and_leave  # type: ignore[assignment]
    note("forked", f"{os.getpid()} {os.getppid()}")


def install(modules: list[str]) -> None:
    if any(isinstance(finder, OwnBuildFinder) for finder in sys.meta_path):
        return  # site reads a venv's .pth files twice.
    sys.meta_path.insert(0, OwnBuildFinder(modules))  # type: ignore[arg-type]
    if TRAINING_EVENTS:
        _signal.signal(SAVE_SIGNAL, _signal.SIG_IGN)
        os.register_at_fork(after_in_child=save_before_exit)
        sys.addaudithook(audit)
