"""Starts this Python again with Score-P loaded ahead of MPI and libc, to see their calls."""

from __future__ import annotations

import os
import sys

from hotforge.core.errors import HotforgeError, MissingError
from hotforge.scorep import extension, messages, output_folder, subsystem

TYPE_CHECKING = False
if TYPE_CHECKING:
    from hotforge.scorep.options import Options
    from hotforge.scorep.ranks import Launch

_MARK = "HOTFORGE_SCOREP_RELAUNCHED"
"""The descriptors of preloaded libraries, a colon, and the user's own LD_PRELOAD after a =."""

# Score-P's own limits suit C: one import in Python is often more than 30 calls deep.
_DEFAULTS = {"SCOREP_PROFILING_MAX_CALLPATH_DEPTH": "300", "SCOREP_TOTAL_MEMORY": "256M"}
_TRUE = ("true", "yes", "on", "1")


def _scorep_options(options: Options, launch: Launch) -> list[str]:
    selected = list(options.scorep)
    given = {option.partition("=")[0] for option in selected}
    if launch.size != 1 and launch.may_use_mpi and "--mpp" not in given:
        selected.append("--mpp=mpi")
    if os.environ.get("SCOREP_IO_POSIX", "").lower() in _TRUE and not given & {"--io", "--noio"}:
        selected.append("--io=posix")
    return selected


def relaunch(options: Options, out: str, launch: Launch) -> None:
    """Replace this process. The new one runs the same command, and `was_relaunched` there."""
    selected = _scorep_options(options, launch)
    if launch.size != 1 and "--mpp=none" in subsystem.with_defaults(selected):
        out = f"{out}/{output_folder.OF_RANK}{launch.rank}"  # Nothing would join their results.
    try:
        library = subsystem.library(selected)
    except HotforgeError as error:
        error.fix += "" if "--require-scorep" in options.switches else "; or give --builtin"
        raise
    if not os.access(library, os.X_OK):
        fix = "set HOTFORGE_CACHE_DIR to a folder on a file system that is not mounted noexec"
        raise MissingError(f"{library} may not be executed, so it cannot be preloaded", fix)
    extension.path()
    output_folder.claim_for_scorep(out)
    own = os.environ.get("LD_PRELOAD")
    names, descriptors = [own] if own else [], []
    for path in subsystem.libraries_to_preload(library):
        if {" ", ":", "$"} & set(path):  # LD_PRELOAD cannot quote these.
            descriptors.append(os.open(path, os.O_RDONLY))
            os.set_inheritable(descriptors[-1], True)
            path = f"/proc/self/fd/{descriptors[-1]}"
        names.append(path)
    variables = {name: value for name, value in _DEFAULTS.items() if name not in os.environ}
    if any(option.startswith("--io=") and "posix" in option for option in selected):
        # From Score-P 9 the option only links the adapter, and this variable turns it on.
        variables["SCOREP_IO_POSIX"] = os.environ.get("SCOREP_IO_POSIX", "true")
    variables |= {
        "LD_PRELOAD": ":".join(names),
        "SCOREP_EXPERIMENT_DIRECTORY": out,
        "SCOREP_OVERWRITE_EXPERIMENT_DIRECTORY": "false",
    }
    if options.switches & {"--keep-files", "--verbose"}:
        messages.say(f"hotforge: the subsystem's files are kept in {os.path.dirname(library)}")
    if "--verbose" in options.switches:
        messages.say(f"hotforge: Score-P's options: {' '.join(subsystem.with_defaults(selected))}")
        for name, value in variables.items():
            messages.say(f"hotforge: {name}={value}")
    variables[_MARK] = " ".join(map(str, descriptors)) + (":" if own is None else f":={own}")
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | variables)


def was_relaunched() -> bool:
    """Whether `relaunch` started this process. If so, its children will not get Score-P."""
    mark = os.environ.pop(_MARK, None)
    if mark is None:
        return False
    descriptors, _, own = mark.partition(":")
    for descriptor in descriptors.split():
        os.set_inheritable(int(descriptor), False)
    os.environ.pop("LD_PRELOAD", None)
    if own:
        os.environ["LD_PRELOAD"] = own[1:]
    return True
