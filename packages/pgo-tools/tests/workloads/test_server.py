import os
import shutil
import time
from pathlib import Path

import pytest

import helpers
from hotforge import pgo
from hotforge.core import HotforgeError, UsageError, cache
from hotforge.pgo.monitor.launcher import Monitor
from hotforge.pgo.workloads.server import Server

pytestmark = [pytest.mark.requires("gcc"), pytest.mark.slow]


@pytest.fixture
def build():
    source = shutil.copytree(helpers.PROJECTS / "server", "source")

    def call(**changes):
        arguments = {"serve": "server serve", "ready": "server ping", "train": "server train"}
        metrics = ["ops_per_s:higher", "latency.p99_us:lower"]
        return pgo.build(source, **arguments | {"eval": "server ask", "metric": metrics} | changes)

    return call


def test_a_workers_counts_arrive_and_the_first_metric_decides(build, compiler, shared_cache):
    result = build(compiler=compiler, cflags="-DRATE=150")
    hottest = pgo.inspect(result.profile).hottest[0]
    assert (hottest.name, hottest.file) == ("answer", "server.c")
    assert (result.verdict, result.speedup) == ("faster", pytest.approx(1.5))
    assert [each.metric for each in result.comparison.other_metrics] == ["latency.p99_us"]
    assert not helpers.processes_in(Path.cwd())
    assert all(os.stat(each).st_mode & 0o077 == 0 for each in shared_cache.iterdir())


def test_a_further_metric_that_gets_worse_fails_the_candidate(build):
    with pytest.raises(HotforgeError, match=r"latency\.p99_us got worse"):
        build(cflags="-DRATE=150 -DTAIL=60")
    assert not Path("dist").exists()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"ready": "true"}, "passes before the server has started"),
        ({"serve": "echo no port >&2; exit 3"}, "no port"),
        ({"serve": "true"}, "ended before it was ready"),
        ({"ready": "false", "timeout": 1}, "--ready failed"),
    ],
)
def test_a_server_that_does_not_start(build, changes, words):
    with pytest.raises(HotforgeError, match=words):
        build(**changes)
    assert not helpers.processes_in(Path.cwd())


def test_a_server_that_answers_before_its_process_id_is_known_has_a_clock():
    class SlowToReport(Monitor):
        def run(self, *args, on_start, **more):
            def late(pid):
                time.sleep(0.3)
                on_start(pid)

            return super().run(*args, on_start=late, **more)

    server = Server("touch up; sleep 600", ready="test -e up")
    with (
        cache.opened() as store,
        server.running(Path.cwd(), os.environ, SlowToReport(store, traces=False), 60) as clock,
    ):
        assert clock() > 0


def test_a_server_needs_ready(build):
    with pytest.raises(UsageError, match="go together"):
        build(ready=None)


@pytest.mark.usefixtures("_any_speed")
def test_by_default_the_servers_own_processor_time_decides(build):
    busy = "server ask; i=0; while [ $i -lt 150000 ]; do i=$((i + 1)); done"
    result = build(eval=busy, metric=(), budget=0.01)
    comparison = result.comparison
    assert "waiting" not in {each.kind for each in result.plain_hotspots.shares}
    client = pgo.compare(busy.partition(";")[2], "true", metric="cpu", budget=0.01)
    assert comparison.metric == "cpu"
    # The worker, which is the server's child, answers once. The client works a thousand times more.
    assert 1e-5 < comparison.baseline_samples[0] < client.baseline_samples[0] / 4
