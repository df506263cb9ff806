"""The drivers, which run jobs for each engine."""

from hotforge.jobtree.drivers.base import Driver
from hotforge.jobtree.engines import Engine, Local, Pool, Slurm
from hotforge.jobtree.protocol import Setup


def for_engine(engine: Engine, setup: Setup, workers_lock: int) -> Driver:
    match engine:
        case Local():
            from hotforge.jobtree.drivers.local import LocalDriver

            return LocalDriver(engine, setup, workers_lock)
        case Slurm():
            from hotforge.jobtree.drivers.slurm import SlurmDriver

            return SlurmDriver(engine, setup)
        case Pool():
            from hotforge.jobtree.drivers.pool import PoolDriver

            return PoolDriver(engine, setup)
