"""Job trees."""

import importlib
from collections.abc import Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from invoke import Context

from hotforge.cli import contract
from hotforge.core.errors import MissingError, UsageError, suggest

if TYPE_CHECKING:
    from hotforge.jobtree.engines import Engine

_STORE = {"store": "The job store's folder.", "json": contract.JSON_HELP}
ENGINE_HELP = {
    "engine": "local, slurm or dask.",
    "workers": "The most jobs at once.",
    "partition": "The Slurm partition.",
    "scheduler": "The address of the Dask scheduler.",
}
_MOST_LINES = 200


@contract.task(
    {
        **_STORE,
        **ENGINE_HELP,
        "engine": "local, slurm or dask. Default: the one that the tree last ran on.",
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
    """Go on with a job tree from where it stopped, trying its failed jobs again."""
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


@contract.task(_STORE)
def status(_: Context, store: str = "", json: bool = False) -> None:
    """Show a job tree, and each failure with its traceback and log."""
    with contract.running(json) as output:
        from hotforge.jobtree import reports

        found = reports.status(_given(store))
        output.result(found, "" if json else "\n".join(_status_lines(found)))


@contract.task(_STORE)
def kill(_: Context, store: str = "", json: bool = False) -> None:
    """End a run and all its jobs, those on a cluster too. Finished work is kept."""
    with contract.running(json) as output:
        from hotforge.jobtree import folder, killing

        found = killing.kill(_given(store))
        who = f"stopped {folder.describe(found['leader'])}" if found["leader"] else "no leader ran"
        output.result(found, f"{who}; no job is running")


@contract.task(_STORE)
def stats(_: Context, store: str = "", json: bool = False) -> None:
    """Show wall time, CPU time and peak memory by job class, failed jobs included."""
    with contract.running(json) as output:
        from hotforge.jobtree import reports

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


def choose_engine(
    stack: ExitStack,
    name: str | None,
    workers: str | None = None,
    partition: str | None = None,
    scheduler: str | None = None,
    reuse_workers: bool = False,
) -> "Engine | None":
    from hotforge import jobtree
    from hotforge.core.settings import convert, count

    limit = None if workers is None else convert(count, workers, "--workers")
    own = {"slurm": partition, "dask": scheduler, "local": reuse_workers}
    names = {each for each, flag in own.items() if flag} | ({name} if name else set())
    if len(names) > 1:
        raise UsageError(
            f"these flags belong to {' and '.join(sorted(names))}", "choose one engine"
        )
    match next(iter(names), None if limit is None else "local"):
        case None:
            return None
        case "local":
            return jobtree.Local(workers=limit, reuse_workers=reuse_workers)
        case "slurm":
            return jobtree.Slurm(partition=partition, **{"max_jobs": limit} if limit else {})
        case "dask":
            return jobtree.Pool(stack.enter_context(_dask_client(scheduler)), cpus=limit)
    raise UsageError(f"there is no engine {name!r}", suggest(str(name), own))


def _dask_client(scheduler: str | None) -> Any:
    if not scheduler:
        raise UsageError("Dask needs a cluster", "give --scheduler tcp://HOST:8786")
    try:
        distributed = importlib.import_module("distributed")
    except ImportError:
        raise MissingError("Dask is not installed", "install hotforge's extra `dask`") from None
    try:
        return distributed.Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise MissingError(f"cannot reach Dask: {error}", "check --scheduler") from None


def _as_json(value: object) -> object:
    import json

    try:
        return json.loads(json.dumps(value, default=str, allow_nan=False))
    except (TypeError, ValueError, RecursionError):
        return str(value)


def _status_lines(found: dict[str, Any]) -> Iterator[str]:
    from hotforge.jobtree.folder import describe

    counts = ", ".join(f"{count} {state}" for state, count in found["counts"].items() if count)
    leader = f", led by {describe(found['leader'])}" if found["leader"] else ""
    yield f"{found['state']}{leader}: {counts}"
    yield from _tree_lines(found["jobs"])
    for message in found["messages"][-20:]:
        yield f"message from job {message['job']}: {message['text']}"
    for failure in found["failures"]:
        yield "\n{name} (job {job}) failed on attempt {attempts}: {message}".format(**failure)
        yield from filter(None, [failure["traceback"].rstrip()])
        if failure["log"]:
            yield f"Log: {failure['log']}"
            yield from (f"  | {line}" for line in _tail(failure["log"]))


def _tail(path: str) -> list[str]:
    try:
        with open(path, "rb") as stream:
            stream.seek(max(stream.seek(0, 2) - 8000, 0))
            return stream.read().decode(errors="replace").splitlines()[-20:]
    except OSError:
        return []


def _tree_lines(jobs: list[dict[str, Any]]) -> Iterator[str]:
    """In a large tree, only what is not done and the jobs above it."""
    follows = {job["follow_on"] for job in jobs}
    by_id = {job["id"]: job for job in jobs}
    children: dict[int | None, list[int]] = {}
    shown = set()
    for job in reversed(jobs):  # A job is always younger than its parent.
        if len(jobs) <= _MOST_LINES or job["state"] != "done" or job["id"] in shown:
            shown |= {job["id"], job["parent"]}
        if job["id"] not in follows:
            children.setdefault(job["parent"], []).append(job["id"])
    pending, lines = [(number, 0) for number in children.get(None, ())], 0
    while pending and lines < _MOST_LINES:
        number, depth = pending.pop()
        job = by_id[number]
        if job["follow_on"]:
            pending.append((job["follow_on"], depth))
        if number in shown:
            lines += 1
            then = "then " if number in follows else ""
            yield f"{'  ' * min(depth, 30)}{then}{job['name']} (job {number}): {job['state']}"
            pending += [(child, depth + 1) for child in children.get(number, ())]
    if lines < len(jobs):
        yield f"... and {len(jobs) - lines} more jobs, which --json lists"
