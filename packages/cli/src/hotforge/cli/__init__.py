"""hotforge's invoke tasks. They import their packages late, so that start-up stays quick."""

from invoke import Collection

from hotforge.cli import cache_tasks, job_tasks, npu_tasks, pgo_tasks, probe_tasks

__all__ = ["namespace"]


def namespace() -> Collection:
    """A new collection of every task, to which a tasks.py can add its own."""
    root = Collection()
    for name, module in (
        ("pgo", pgo_tasks),
        ("npu", npu_tasks),
        ("jobs", job_tasks),
        ("cache", cache_tasks),
    ):
        root.add_collection(Collection.from_module(module, name=name))
    root.add_task(probe_tasks.doctor)
    root.add_collection(Collection("probes", probe_tasks.record))
    return root
