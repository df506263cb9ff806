"""The two programs that engines start: a local worker, and one batch on a cluster."""

import os
import signal
import sys
import time
from contextlib import suppress

from hotforge.jobtree.protocol import Channel
from hotforge.jobtree.supervisor import Cancelled, Supervisor


def serve(reader: str, writer: str, lock: str) -> None:
    """Take orders from a leader on this machine, until it closes the pipe or dies."""
    for fd in (reader, writer, lock):
        os.set_inheritable(int(fd), False)
    leader = Channel(int(reader), int(writer))
    if setup := leader.receive():
        supervisor = Supervisor(setup, leader=leader)
        with suppress(Cancelled, BrokenPipeError):
            while order := leader.receive():
                leader.send(supervisor.execute(order))
        supervisor.close()
    os._exit(0)


def batch(path: str) -> None:
    """Run the orders in a batch's folder, and leave a result file for each."""
    from hotforge.jobtree.batches import Batch

    folder, stopping = Batch(path), []
    signal.signal(signal.SIGTERM, lambda *_: stopping.append(True))
    if not folder.claim():
        return
    setup, orders, seconds = folder.contents()

    def check_in() -> bool:
        folder.heartbeat()
        return bool(stopping) or folder.is_cancelled()

    supervisor = Supervisor(setup, cancelled=check_in)
    started = time.monotonic()
    with suppress(Cancelled):
        for order in orders:
            outcome = supervisor.execute(order)
            if outcome.problem and stopping:  # The batch system signals the job's processes too.
                break
            folder.put(outcome)
            # The rest go back to the leader if these jobs were not as small as it thought.
            if time.monotonic() - started > seconds or supervisor.cancelled():
                folder.finish()
                break
        else:
            folder.finish()
    supervisor.close()
    folder.leave()


def command(function: str, *args: object) -> list[str]:
    """The arguments that start one of the two in a new Python that finds this hotforge."""
    code = (
        "import sys; cut = sys.argv.index('--'); sys.path[:] = sys.argv[cut + 1 :];"
        f"from hotforge.jobtree import worker; worker.{function}(*sys.argv[1:cut])"
    )
    return [sys.executable, "-c", code, *map(str, args), "--", *map(os.path.abspath, sys.path)]
