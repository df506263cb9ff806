"""Grid Engine, LSF and PBS, as a `Pool` whose workers dask-jobqueue submits."""

import importlib
import logging
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

from hotforge.core import cache
from hotforge.core.errors import HotforgeError, MissingError
from hotforge.jobtree.engines import Pool

_MAX_JOBS = 100
_MEMORY = "2GiB"
_IDLE_SECONDS = 20

_log = logging.getLogger(__name__)


class _System(NamedTuple):
    cluster: str
    """dask-jobqueue's class."""
    submit: str
    directives: tuple[str, ...] = ()
    """What makes a job inherit the environment."""


SYSTEMS = {
    "sge": _System("SGECluster", "qsub", ("-V",)),
    "lsf": _System("LSFCluster", "bsub"),
    "pbs": _System("PBSCluster", "qsub", ("-V",)),
}


@contextmanager
def pool(
    name: str, *, queue: str | None = None, max_jobs: int | None = None, max_cpus: int | None = None
) -> Iterator[Pool]:
    """Yield an engine that submits workers while there is work, and cancels them at the end.

    A worker runs one batch at a time. Its size, like all else that is particular to a cluster,
    comes from Dask's settings under `jobqueue.NAME`.
    """
    system, max_jobs = SYSTEMS[name], max_jobs or _MAX_JOBS
    if not shutil.which(system.submit):
        raise MissingError(f"{system.submit} is not on PATH", "run this on a submit host")
    try:
        dask, distributed, jobqueue, _ = map(
            importlib.import_module, ("dask", "distributed", "dask_jobqueue", "cryptography")
        )
    except ImportError as error:
        fix = "install hotforge's extra `jobqueue`"
        raise MissingError(f"{name} needs the package {error.name}", fix) from None

    def setting(key: str, default: Any) -> Any:
        return dask.config.get(f"jobqueue.{name}.{key}", None) or default

    cores, memory = setting("cores", 1), setting("memory", _MEMORY)
    if max_cpus:
        max_jobs = min(max_jobs, max(max_cpus // cores, 1))
    with ExitStack() as stack:
        dasks_log = logging.getLogger("distributed")
        stack.callback(dasks_log.setLevel, dasks_log.level)
        dasks_log.setLevel(logging.WARNING)
        store = stack.enter_context(cache.opened())
        logs = setting("log-directory", str(store.new_log(name).with_suffix("")))
        cluster = getattr(jobqueue, system.cluster)(
            queue=queue,
            cores=cores,
            memory=memory,
            processes=1,
            nanny=False,
            worker_extra_args=[*setting("worker-extra-args", []), "--nthreads=1", "--no-dashboard"],
            job_extra_directives=[*setting("job-extra-directives", []), *system.directives],
            log_directory=logs,
            # Without TLS, any user of the cluster could run code through the scheduler.
            security=True,
            shared_temp_directory=setting("shared-temp-directory", str(store.root / "tmp")),
            scheduler_options={
                "dashboard": False,
                "dashboard_address": "127.0.0.1:0",
                **setting("scheduler-options", {}),
            },
        )
        stack.callback(_close, cluster)
        _submit_first_worker(cluster, name)
        # So short a target asks for a worker for each batch that waits.
        cluster.adapt(maximum=max_jobs, target_duration="1ms", wait_count=_IDLE_SECONDS)
        client = stack.enter_context(distributed.Client(cluster, set_as_default=False))
        # Dask logs tracebacks for the connections that closing it cuts.
        stack.callback(dasks_log.setLevel, logging.CRITICAL)
        _log.info("jobs wait for workers from %s, whose logs are in %s", name, logs)
        yield Pool(client, cpus=cores, memory=dask.utils.parse_bytes(memory), workers=max_jobs)


def _close(cluster: Any) -> None:
    with suppress(AssertionError):  # Dask's last check, which a worker that was refused fails.
        cluster.close()


def _submit_first_worker(cluster: Any, name: str) -> None:
    """Submit one worker and wait for the answer, since Dask only logs a later refusal."""

    async def submit() -> None:
        cluster.worker_spec.update(cluster.new_worker_spec())
        await cluster

    try:
        cluster.sync(submit)
    except (RuntimeError, ValueError, OSError) as error:
        fix = f"correct Dask's settings under jobqueue.{name}, such as the queue"
        raise HotforgeError(f"{name} refused a worker: {error}", fix) from None
