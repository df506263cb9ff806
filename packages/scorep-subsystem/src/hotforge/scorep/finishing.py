"""What a process leaves in the output folder when its program has ended."""

from __future__ import annotations

import marshal
import os
import time

from hotforge.core.errors import HotforgeError
from hotforge.scorep import ranks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from hotforge.scorep.measurement import Measurement

VERSION = 1
FACTS = "hotforge-{}.json"


def finish(
    measurement: Measurement,
    out: str,
    spool: str | None,
    place: tuple[int, int],
    error: int,
    dropped: list[str],
) -> None:
    rank, size = place
    if error:
        raise HotforgeError(os.strerror(error), "make room, or record less: try --auto-filter")
    if not spool:
        if not os.path.isdir(out) and size > 1:
            fix = "let the program call MPI_Init, or give --builtin"
            raise HotforgeError("Score-P waits for MPI before it writes anything", fix)
        if os.path.isdir(out):
            write_facts(out, rank, "scorep", dropped)
        return
    record = {
        "definitions": measurement.definitions,
        "clock": measurement.clock,
        "epoch": time.time_ns() - time.monotonic_ns(),
        "host": os.uname().nodename,
        "dropped": dropped,
    }
    with open(f"{spool}/record", "wb") as stream:
        marshal.dump(record, stream)
    # The rank that ends last writes the trace of all.
    top = f"{out}/{ranks.SPOOL}"
    os.rename(spool, f"{spool}.done")
    try:
        if sum(name.endswith(".done") for name in os.listdir(top)) < size:
            return
        os.rename(top, f"{top}-merging")
    except FileNotFoundError:
        return
    from hotforge.scorep import otf2_writing

    folders = [f"{top}-merging/{number}.done" for number in range(size)]
    write_facts(out, 0, "builtin", otf2_writing.merge(measurement.native, folders, out))


def write_facts(out: str, rank: int, sink: str, dropped: list[str]) -> None:
    names = "[]"
    if dropped:  # Importing json would be a tenth of a warm start.
        import json

        names = json.dumps(dropped)
    with open(f"{out}/{FACTS.format(rank)}", "w") as stream:
        stream.write(f'{{"version": {VERSION}, "sink": "{sink}", "dropped": {names}}}\n')
