"""Clusters on this machine."""

import os
from contextlib import contextmanager

import pytest

# Never a real cluster: only the one that ci/with-slurm starts.
on_slurm = pytest.mark.skipif(
    not os.environ.get("INSIDE_SLURM_NAMESPACE") and not os.environ.get("CI"),
    reason="needs the Slurm of ci/with-slurm, which needs root",
)


@contextmanager
def dask():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    options |= {"worker_dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client
