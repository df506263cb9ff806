"""What a rank leaves in the output folder when its program has ended.

After SIGTERM, the process becomes `python -m hotforge.scorep.finishing`.
"""

from __future__ import annotations

import os
import sys

from hotforge.core.errors import HotforgeError
from hotforge.scorep import extension, messages, output_folder, ranks, spool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

VERSION = 1
FACTS = "hotforge-{}.json"
_KEPT_SPOOL = "spool"


class Run:
    """One rank of a run."""

    def __init__(self, out: str, rank: int, size: int, keeps_files: bool) -> None:
        self.out = out
        self.rank = rank
        self.size = size
        self.keeps_files = keeps_files


def finish_scorep(run: Run, dropped: list[str]) -> None:
    """Add hotforge's facts to the folder. Score-P writes its result afterwards."""
    if os.path.isdir(run.out):
        _write_facts(run.out, run.rank, "scorep", dropped, ())
    elif run.size != 1:
        fix = "let the program call MPI_Init, or give --builtin"
        raise HotforgeError("Score-P waits for MPI before it writes anything", fix)


def finish_rank(run: Run, error: int) -> None:
    """Mark the rank as done. The rank that ends last writes the trace of all."""
    if error:
        raise HotforgeError(os.strerror(error), "make room, or record less: try --auto-filter")
    top, merging = f"{run.out}/{spool.FOLDER}", f"{run.out}/{spool.MERGING}"
    os.close(os.open(f"{top}/{run.rank}/{spool.DONE}", os.O_CREAT, 0o600))
    if run.size == ranks.UNKNOWN:  # Another rank may be yet to start.
        return
    if not all(os.path.exists(f"{top}/{rank}/{spool.DONE}") for rank in range(run.size)):
        return
    try:
        os.rename(top, merging)
    except FileNotFoundError:  # Another rank that ended at the same moment was first.
        return
    _merge(run, merging)


def _merge(run: Run, merging: str) -> None:
    import shutil

    from hotforge.scorep import otf2_writing

    archive = f"{merging}/archive"
    written = otf2_writing.write(merging, archive)
    _write_facts(run.out, 0, "builtin", written.dropped, written.cut_short)
    for name in ("traces", "traces.def", "traces.otf2"):  # Readers look for the last one.
        os.rename(f"{archive}/{name}", f"{run.out}/{name}")
    if run.keeps_files:
        os.rmdir(archive)
        os.rename(merging, f"{run.out}/{_KEPT_SPOOL}")
        messages.say(f"hotforge: the raw events are kept in {run.out}/{_KEPT_SPOOL}")
    else:
        shutil.rmtree(merging)
    if written.cut_short:
        names = ", ".join(written.cut_short)
        messages.say(f"warning: cut short, because they were killed or are still running: {names}")
    for reason in written.unfollowed:
        messages.say(f"warning: a child process could not be measured: {reason}")


def _write_facts(
    out: str, rank: int, sink: str, dropped: Sequence[str], cut_short: Sequence[str]
) -> None:
    lists = '"dropped": [], "cut_short": []'
    if dropped or cut_short:  # Importing json would be a tenth of a warm start.
        import json

        lists = json.dumps({"dropped": dropped, "cut_short": cut_short})[1:-1]
    with open(f"{out}/{FACTS.format(rank)}", "w") as stream:
        stream.write(f'{{"version": {VERSION}, "sink": "{sink}", {lists}}}\n')


def command_after_sigterm(run: Run, path: Sequence[str]) -> tuple[list[bytes], list[bytes]]:
    """Return the arguments and the environment of a Python that finishes this rank."""
    numbers = (run.rank, run.size, int(run.keeps_files))
    argv = [sys.executable, "-P", "-m", __name__, run.out, *map(str, numbers)]
    env = os.environ | {"PYTHONPATH": ":".join(path)}
    return [*map(os.fsencode, argv)], [os.fsencode(f"{k}={v}") for k, v in env.items()]


def _after_sigterm(out: str, rank: str, size: str, keeps_files: str) -> None:
    native = extension.load()
    run = Run(out, int(rank), int(size), keeps_files == "1")
    try:
        finish_rank(run, 0)
        if run.size == 1:
            os.close(os.open(f"{out}/{output_folder.TERMINATED}", os.O_CREAT, 0o600))
    except (HotforgeError, OSError) as problem:
        messages.say(f"error: the result in {out} is not whole: {problem}")
    native.terminate()


if __name__ == "__main__":
    _after_sigterm(*sys.argv[1:])
