"""Job trees."""

from contextlib import ExitStack

from invoke import Context

from hotforge.cli import contract
from hotforge.cli.engines import ENGINE_HELP, choose_engine
from hotforge.core.errors import HotforgeError, UsageError

_STORE = {"store": "The job store's folder.", "json": contract.JSON_HELP}


@contract.task(
    {
        **_STORE,
        **ENGINE_HELP,
        "engine": "local, slurm, sge, lsf, pbs or dask. Default: the one that the tree last had.",
        "reuse_workers": "Run job after job in one process.",
        "retries": "How often to try a failed job again. Default: as last time.",
    }
)
def run(
    _: Context,
    store: str = "",
    engine: str | None = None,
    workers: str | None = None,
    partition: str | None = None,
    scheduler: str | None = None,
    reuse_workers: bool = False,
    retries: str | None = None,
    json: bool = False,
) -> None:
    """Resume a job tree from where it stopped, trying its failed jobs again."""
    with contract.running(json) as output, ExitStack() as stack:
        from hotforge import jobtree
        from hotforge.core.settings import convert, count

        chosen = choose_engine(stack, engine, workers, partition, scheduler, reuse_workers)
        tries = None if retries is None else convert(count, retries, "--retries")
        try:
            result = jobtree.resume(_given(store), engine=chosen, retries=tries)
        except jobtree.JobsFailed as failed:
            output.result({"state": "failed", "failures": [*map(vars, failed.failures)]}, "")
            raise
        document = {"state": "finished", "result": _as_json(result), "failures": []}
        output.result(document, "finished" if result is None else str(result))


@contract.task({**_STORE, "fail_if_not_complete": "Exit with 1 unless every job is done."})
def status(
    _: Context, store: str = "", json: bool = False, fail_if_not_complete: bool = False
) -> None:
    """Show a job tree, and each failure with its traceback and log."""
    with contract.running(json) as output:
        from hotforge.cli import job_status
        from hotforge.jobtree.internal_api import reports

        found = reports.status(_given(store))
        output.result(found, "" if json else "\n".join(job_status.lines_of(found)))
        if fail_if_not_complete and found["state"] != "finished":
            fix = "wait for it" if found["leader"] else "resume it with jobs.run"
            raise HotforgeError(f"the job tree is not complete: its state is {found['state']}", fix)


@contract.task(_STORE)
def kill(_: Context, store: str = "", json: bool = False) -> None:
    """End a run and all its jobs, those on a cluster too. Finished work is kept."""
    with contract.running(json) as output:
        from hotforge.jobtree.internal_api import folder, killing

        found = killing.kill(_given(store))
        who = f"stopped {folder.describe(found['leader'])}" if found["leader"] else "no leader ran"
        output.result(found, f"{who}; no job is running")


@contract.task(_STORE)
def stats(_: Context, store: str = "", json: bool = False) -> None:
    """Show wall time, CPU time and peak memory by job class, failed jobs included."""
    with contract.running(json) as output:
        from hotforge.jobtree.internal_api import reports

        classes = reports.stats(_given(store))
        width = max([5, *(len(each["name"]) for each in classes)])
        lines = [f"{'class':{width}}     jobs failures   wall, s    CPU, s  peak, MiB"]
        lines += [
            "{name:{width}}{jobs:9}{failures:9}{wall:10.2f}{cpu:10.2f}{peak:11.1f}".format(
                **each, width=width, peak=each["peak_memory"] / 2**20
            )
            for each in classes
        ]
        output.result({"classes": classes}, "\n".join(lines))


def _given(store: str) -> str:
    if not store:
        raise UsageError("no job store is named", "give --store DIR")
    return store


def _as_json(value: object) -> object:
    import json

    try:
        return json.loads(json.dumps(value, default=str, allow_nan=False))
    except (TypeError, ValueError, RecursionError):
        return str(value)
