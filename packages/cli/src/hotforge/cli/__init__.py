"""hotforge's invoke tasks. They import their packages late, so that start-up stays quick."""

from invoke import Collection

from hotforge.cli import cache_tasks, job_tasks, npu_tasks, pgo_tasks, probe_tasks, scorep_tasks

__all__ = ["namespace"]

_GROUPS = {
    "pgo": pgo_tasks,
    "npu": npu_tasks,
    "scorep": scorep_tasks,
    "jobs": job_tasks,
    "cache": cache_tasks,
}


def namespace() -> Collection:
    """A new collection of every task, to which a tasks.py can add its own."""
    root = Collection()
    for name, module in _GROUPS.items():
        root.add_collection(Collection.from_module(module, name=name))
    root.add_task(probe_tasks.doctor)
    root.add_collection(Collection("probes", probe_tasks.record))
    return root
