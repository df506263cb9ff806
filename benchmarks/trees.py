"""`trees.py SYSTEM JOBS FOLDER`: node n of the tree adds the nodes 2n and 2n + 1, up to JOBS."""

import ctypes
import importlib
import os
import sys
from typing import Any

PR_SET_CHILD_SUBREAPER = 36


def below(node: int, jobs: int) -> list[int]:
    return [child for child in (2 * node, 2 * node + 1) if child <= jobs]


def hotforge_node(job: Any, node: int, jobs: int) -> None:
    from hotforge.jobtree import Function

    for child in below(node, jobs):
        job.add_child(Function(hotforge_node, child, jobs))


def hotforge(jobs: int, reuse: bool = False) -> None:
    from hotforge import jobtree

    engine = jobtree.Local(workers=2, reuse_workers=reuse)
    jobtree.run(jobtree.Function(hotforge_node, 1, jobs), "store", engine=engine)


def toil_node(job: Any, node: int, jobs: int) -> None:
    for child in below(node, jobs):
        job.addChildJobFn(toil_node, child, jobs)


def toil(jobs: int) -> None:
    os.environ["PATH"] = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    os.environ["TOIL_HISTORY"] = "False"
    job = importlib.import_module("toil.job").Job
    options = job.Runner.getDefaultOptions("store")
    options.maxCores, options.logLevel, options.metrics = 2, "CRITICAL", False
    options.defaultMemory = options.defaultDisk = 100 << 20
    with importlib.import_module("toil.common").Toil(options) as run:
        run.start(job.wrapJobFn(toil_node, 1, jobs))


def dask(jobs: int) -> None:
    """The client adds the children, which is Dask's quickest way. Nothing is durable."""
    distributed = importlib.import_module("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        distributed.Client(cluster) as client,
    ):
        finished = distributed.as_completed([client.submit(below, 1, jobs)], with_results=True)
        for _, children in finished:
            finished.update([client.submit(below, child, jobs) for child in children])


def parsl(jobs: int) -> None:
    """With a checkpoint after each task."""
    import queue

    os.environ["PATH"] = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    library = importlib.import_module("parsl")
    memoizer = importlib.import_module("parsl.dataflow.memoization").BasicMemoizer
    config = library.Config(
        executors=[library.HighThroughputExecutor(address="127.0.0.1", max_workers_per_node=2)],
        memoizer=memoizer(checkpoint_mode="task_exit"),
        usage_tracking=0,
        initialize_logging=False,
    )
    with library.load(config):
        app = library.python_app(below, cache=True)
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        app(1, jobs).add_done_callback(finished.put)
        for _ in range(jobs):
            for child in finished.get().result():
                app(child, jobs).add_done_callback(finished.put)


if __name__ == "__main__":
    system, count, folder = sys.argv[1:]
    # This process only adopts and waits for all others, so that their CPU time is counted.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if not (leader := os.fork()):
        os.chdir(folder)
        if system == "hotforge-reused":
            hotforge(int(count), reuse=True)
        else:
            globals()[system](int(count))
        sys.exit()
    status = os.waitpid(leader, 0)[1]
    try:
        while os.wait():
            pass
    except ChildProcessError:
        sys.exit(os.waitstatus_to_exitcode(status))
