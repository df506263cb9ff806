"""Batches that an earlier leader left, and that this one cannot adopt."""

import os
import shutil

from hotforge.jobtree.batches import Batch
from hotforge.jobtree.protocol import Outcome, Setup


def end(store: str, keep_engine: str = "") -> list[Batch]:
    """End their cluster jobs. The live batches of `keep_engine` go on."""
    for name in os.listdir(f"{store}/batches"):
        if name.startswith("."):  # Half removed.
            shutil.rmtree(f"{store}/batches/{name}", ignore_errors=True)
    batches = [b for b in Batch.all_in(store) if b.engine != keep_engine or b.is_cancelled()]
    for engine in {batch.engine for batch in batches}:
        from concurrent.futures import Executor

        from hotforge.jobtree.drivers.pool import PoolDriver
        from hotforge.jobtree.drivers.slurm import SlurmDriver
        from hotforge.jobtree.engines import Pool, Slurm

        setup = Setup(store, "", (), ())
        driver = (
            SlurmDriver(Slurm(), setup)
            if engine == SlurmDriver.name
            else PoolDriver(Pool(Executor(), cpus=1), setup)
        )
        doomed = {batch.token for batch in batches}
        driver.flights = {token: each for token, each in driver.flights.items() if token in doomed}
        driver.close()
    return batches


def successes(batch: Batch) -> list[Outcome]:
    """A failure may be the cancellation's doing, so such a job simply runs again."""
    outcomes = (batch.get(name) for name in batch.names() if name.endswith(".result"))
    return [outcome for outcome in outcomes if not outcome.problem]
