"""Starts the measurement in a Python that a measured program has started."""

from __future__ import annotations

import os
import sys

from hotforge.scorep import children, compat_finder, endings, program, spool
from hotforge.scorep.measurement import Measurement
from hotforge.scorep.settings import Settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_FORK_SERVER = "multiprocessing.forkserver import main"
_RESOURCE_TRACKER = ".resource_tracker import main"


def join(rank_folder: str) -> Callable[[], None]:
    """Join the run that has this folder, if it is still going on. Return what begins recording."""
    if "hotforge.scorep" in sys.orig_argv:  # It is a run of its own.
        return lambda: None
    compat_finder.install()
    if not os.path.isdir(rank_folder):
        return lambda: None
    settings = Settings.load(rank_folder)
    command = " ".join(sys.orig_argv)
    is_helper = _FORK_SERVER in command or _RESOURCE_TRACKER in command
    # The programs that may compile the instrumenter must not try to join in turn.
    del os.environ[children.VARIABLE]
    try:
        measurement = Measurement(settings, rank_folder, spool.HELPER if is_helper else spool.CHILD)
    finally:
        os.environ[children.VARIABLE] = rank_folder
    endings.Ending(measurement, None)
    measurement.native.catch_sigterm([], [])
    children.Children(measurement)

    def begin() -> None:
        is_worker = "--multiprocessing-fork" in sys.orig_argv or _FORK_SERVER in command
        if settings.instrumenter_file and is_worker:
            sys.path.insert(0, settings.program_folder)
            try:
                program.run_instrumenter_file(settings.instrumenter_file)
            finally:
                sys.path.remove(settings.program_folder)
        measurement.begin()

    return begin
