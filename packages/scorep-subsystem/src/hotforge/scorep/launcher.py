"""`python -m hotforge.scorep`: picks the sink, runs the program, and finishes the result."""

from __future__ import annotations

import atexit
import os
import sys
import time

from hotforge.core.errors import HotforgeError, MissingError, UsageError, require_linux
from hotforge.scorep import build_cache, extension, program, ranks, user
from hotforge.scorep.measurement import Measurement
from hotforge.scorep.options import Options

# Score-P's own limits suit C: one import in Python is often more than 30 calls deep.
_DEFAULTS = {"SCOREP_PROFILING_MAX_CALLPATH_DEPTH": "300", "SCOREP_TOTAL_MEMORY": "256M"}
_RELAUNCHED = "HOTFORGE_SCOREP_RELAUNCHED"
"""The descriptor of the preloaded library, a colon, and the user's own LD_PRELOAD after a =."""


def main() -> None:
    try:
        require_linux()
        options = Options(sys.argv[1:])
        run = program.load(options.program)
        measurement = _prepare(options)
        user.current = measurement
    except (HotforgeError, OSError) as error:
        _say(f"error: {error}")
        sys.exit(getattr(error, "exit_status", 1))
    run(measurement.hook)


def _say(text: str) -> None:
    os.write(2, text.encode(errors="backslashreplace") + b"\n")


def _output_folder(options: Options, size: int) -> str:
    given = options.values["--out"] or [os.environ.get("SCOREP_EXPERIMENT_DIRECTORY", "")]
    if not given[-1] and size > 1:
        raise UsageError("the ranks need one folder for their result", "give --out DIR")
    return os.path.abspath(given[-1] or time.strftime(f"scorep-%Y%m%d-%H%M%S-{os.getpid()}"))


def _prepare(options: Options) -> Measurement:
    rank, size = ranks.rank_and_size()
    out, spool, pid = _output_folder(options, size), None, os.getpid()
    if relaunched := os.environ.pop(_RELAUNCHED, None):
        out = os.environ["SCOREP_EXPERIMENT_DIRECTORY"]
        _restore_preload(relaunched)
    elif "--require-scorep" in options.switches or (
        "--builtin" not in options.switches and build_cache.which("scorep-config")
    ):
        _relaunch(options, out, size)
    else:
        _require_otf2()
    measurement = Measurement(options.values["--include"], options.values["--exclude"])
    if not relaunched:
        spool = ranks.claim_for_spool(out, rank, size)
    measurement.prepare(spool, "--auto-filter" in options.switches)
    if not rank:
        unused = " ".join(o for o in options.scorep if not o.startswith(("--mpp", "--thread")))
        sink = "the built-in recorder" if spool else "Score-P"
        why = "" if not spool or "--builtin" in options.switches else " (there is no Score-P)"
        _say(f"hotforge: measuring with {sink}{why} into {out}")
        if spool and unused:
            _say(f"warning: only Score-P can follow {unused}")
    path = sys.path[1:]

    def finish() -> None:
        if os.getpid() != pid:
            return
        error, dropped = measurement.stop()
        user.current, sys.path[:] = None, path
        from hotforge.scorep import finishing

        try:
            finishing.finish(measurement, out, spool, (rank, size), error, dropped)
        except (HotforgeError, OSError) as problem:
            _say(f"error: the result in {out} is not whole: {problem}")
            sys.stdout.flush()
            os._exit(1)

    atexit.register(finish)  # It runs last, when the program's threads and handlers are done.
    return measurement


def _require_otf2() -> None:
    if not any(finder.find_spec("otf2", None) for finder in sys.meta_path):
        raise MissingError(
            "the built-in recorder needs the otf2 package",
            "install hotforge's extra `scorep`, or put a Score-P on PATH",
        )


def _relaunch(options: Options, out: str, size: int) -> None:
    """Score-P must be loaded before MPI and the C library, to see their calls."""
    from hotforge.scorep import subsystem

    selected = options.scorep
    if size > 1 and not any(option.startswith("--mpp=") for option in selected):
        selected = [*selected, "--mpp=mpi"]
    try:
        library = subsystem.library(selected)
    except HotforgeError as error:
        error.fix += "" if "--require-scorep" in options.switches else "; or give --builtin"
        raise
    extension.path()
    ranks.claim_for_scorep(out)
    # LD_PRELOAD splits at spaces and colons, and cannot quote them.
    os.set_inheritable(fd := os.open(library, os.O_RDONLY), True)
    name = f"/proc/self/fd/{fd}" if {" ", ":", "$"} & set(library) else library
    own = os.environ.get("LD_PRELOAD")
    env = (
        _DEFAULTS
        | dict(os.environ)
        | {
            "LD_PRELOAD": f"{own}:{name}" if own else name,
            _RELAUNCHED: f"{fd}:" + ("" if own is None else f"={own}"),
            "SCOREP_EXPERIMENT_DIRECTORY": out,
            "SCOREP_OVERWRITE_EXPERIMENT_DIRECTORY": "false",
        }
    )
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], env)


def _restore_preload(saved: str) -> None:
    fd, _, own = saved.partition(":")
    os.set_inheritable(int(fd), False)
    os.environ.pop("LD_PRELOAD", None)
    if own:
        os.environ["LD_PRELOAD"] = own[1:]
