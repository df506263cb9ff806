"""Batches that an earlier leader left, and that this one cannot adopt."""

import os
import shutil
from concurrent.futures import Executor

from hotforge.jobtree.batches import Batch
from hotforge.jobtree.drivers.pool import PoolDriver
from hotforge.jobtree.drivers.slurm import SlurmDriver
from hotforge.jobtree.engines import Pool, Slurm
from hotforge.jobtree.protocol import Outcome, Setup


def end(store: str, keep_engine: str = "") -> list[Batch]:
    """Cancel the batches' cluster jobs, except the live ones of `keep_engine`."""
    for name in os.listdir(f"{store}/batches"):
        if name.startswith("."):  # Half removed.
            shutil.rmtree(f"{store}/batches/{name}", ignore_errors=True)
    batches = [b for b in Batch.all_in(store) if b.engine != keep_engine or b.is_cancelled()]
    for engine in {batch.engine for batch in batches}:
        setup = Setup(store, "", (), ())
        driver = (
            SlurmDriver(Slurm(), setup)
            if engine == SlurmDriver.name
            else PoolDriver(Pool(Executor(), cpus=1), setup)
        )
        to_remove = {batch.token for batch in batches}
        driver.submitted = {
            token: each for token, each in driver.submitted.items() if token in to_remove
        }
        driver.close()
    return batches


def successes(batch: Batch) -> list[Outcome]:
    """Return the successful outcomes. Cancelling may have caused a failure, so those rerun."""
    outcomes = (batch.get(name) for name in batch.names() if name.endswith(".result"))
    return [outcome for outcome in outcomes if not outcome.problem]
