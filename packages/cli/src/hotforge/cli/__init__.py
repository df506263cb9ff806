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
    project_tasks,
    scorep_tasks,
)
from hotforge.core.errors import UsageError, suggest

__all__ = ["namespace"]


def _tasks_in(*modules: object) -> list[object]:
    return [each for module in modules for each in vars(module).values() if type(each) is Task]


def namespace(*names: str) -> Collection:
    """A new collection for a tasks.py: the groups named, such as "pgo" or "doctor", or all."""
    groups = [
        Collection("pgo", *_tasks_in(pgo_tasks, profile_tasks)),
        Collection("llvm", *_tasks_in(llvm_tasks)),
        Collection("npu", *_tasks_in(npu_tasks)),
        Collection("scorep", *_tasks_in(scorep_tasks)),
        Collection("jobs", *_tasks_in(job_tasks)),
        Collection("cache", *_tasks_in(cache_tasks)),
        Collection("probes", probe_tasks.record),
        Collection("ci", project_tasks.matrix),
    ]
    parts: dict[str, object] = {"doctor": probe_tasks.doctor, "init": project_tasks.init}
    parts |= {str(group.name): group for group in groups}
    for name in set(names) - parts.keys():
        raise UsageError(f"hotforge has no group of tasks {name!r}", suggest(name, parts))
    return Collection(*(parts[name] for name in dict.fromkeys(names or parts)))
