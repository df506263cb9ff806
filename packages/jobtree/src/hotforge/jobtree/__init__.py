"""Trees of jobs that resume from where they stopped."""

from hotforge.jobtree.api import resume, run
from hotforge.jobtree.context import Context, Job, Promise
from hotforge.jobtree.engines import Local, Pool, Slurm
from hotforge.jobtree.failures import Failure, JobsFailed
from hotforge.jobtree.jobs import Command, Function

__all__ = [
    "Command",
    "Context",
    "Failure",
    "Function",
    "Job",
    "JobsFailed",
    "Local",
    "Pool",
    "Promise",
    "Slurm",
    "resume",
    "run",
]
