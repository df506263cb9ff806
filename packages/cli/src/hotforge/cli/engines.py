"""The flags that choose where jobs run."""

import importlib
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from hotforge.core.errors import MissingError, UsageError, suggest
from hotforge.core.settings import convert, count, declarations
from hotforge.pgo.settings import EngineSettings

if TYPE_CHECKING:
    from hotforge.jobtree.internal_api import Engine

ENGINE_HELP = {name: each.help for name, each in declarations(EngineSettings).items()}


def choose_engine(
    stack: ExitStack,
    name: str | None,
    workers: str | int | None = None,
    partition: str | None = None,
    scheduler: str | None = None,
    reuse_workers: bool = False,
) -> "Engine | None":
    from hotforge import jobtree
    from hotforge.jobtree.internal_api import jobqueue

    limit = None if workers is None else convert(count, workers, "--workers")
    if name in jobqueue.SYSTEMS and not scheduler and not reuse_workers:
        return stack.enter_context(jobqueue.pool(name, queue=partition, max_jobs=limit))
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
    raise UsageError(f"there is no engine {name!r}", suggest(str(name), [*own, *jobqueue.SYSTEMS]))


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
