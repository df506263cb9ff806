"""hotforge's invoke tasks. They import their packages late, so that start-up stays quick."""

from invoke import Collection, Task

from hotforge.cli import (
    cache_tasks,
    job_tasks,
    llvm_tasks,
    npu_tasks,
    pgo_tasks,
    probe_tasks,
    profile_tasks,
    scorep_tasks,
)

__all__ = ["namespace"]

_GROUPS = {
    "pgo": (pgo_tasks, profile_tasks),
    "llvm": (llvm_tasks,),
    "npu": (npu_tasks,),
    "scorep": (scorep_tasks,),
    "jobs": (job_tasks,),
    "cache": (cache_tasks,),
}


def namespace() -> Collection:
    """A new collection of every task, to which a tasks.py can add its own."""
    root = Collection()
    for name, modules in _GROUPS.items():
        tasks = [each for module in modules for each in vars(module).values() if type(each) is Task]
        root.add_collection(Collection(name, *tasks))
    root.add_task(probe_tasks.doctor)
    root.add_collection(Collection("probes", probe_tasks.record))
    return root
