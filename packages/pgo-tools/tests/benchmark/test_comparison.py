import itertools
import math
import random
from pathlib import Path

import pytest

from hotforge import pgo
from hotforge.core import CommandError, HotforgeError, UsageError
from hotforge.pgo.benchmark import comparison, load, stats
from hotforge.pgo.benchmark.meter import Meter, Method

METHOD = Method(metric="stdout", higher_is_better=False, budget=None, timeout=9)


def simulated(gap, trials):
    """Noise of 5%, with spikes, a drift, and a penalty for running first."""
    dice = random.Random(gap)
    turn = itertools.count()

    def run(factor):
        now = next(turn)
        noise = dice.lognormvariate(0, 0.05) * (1.6 if dice.random() < 0.05 else 1)
        return [factor * noise * (1 + 0.3 * math.sin(now / 40)) * (1.03 - now % 2 * 0.03)]

    return [
        comparison.in_pairs(lambda: run(gap), lambda: run(1), Meter(METHOD)) for _ in range(trials)
    ]


@pytest.fixture
def _seeded_order(monkeypatch):
    dice = random.Random(5)
    monkeypatch.setattr(random, "SystemRandom", lambda: dice)


@pytest.mark.usefixtures("_seeded_order")
def test_equal_commands_are_rarely_called_different():
    assert sum(each.verdict != "not-significant" for each in simulated(1, 100)) <= 5


@pytest.mark.usefixtures("_seeded_order")
def test_a_gap_of_five_percent_is_found_and_the_interval_covers_it():
    results = simulated(1.05, 100)
    assert sum(each.verdict == "faster" for each in results) >= 80
    assert sum(each.interval[0] <= 1.05 <= each.interval[1] for each in results) >= 95


@pytest.mark.parametrize(("pairs", "rank"), [(7, -1), (8, 0), (12, 7), (20, 37), (30, 109)])
def test_critical_values_match_the_published_table(pairs, rank):
    assert stats._critical_rank(pairs, 0.01) == rank


@pytest.mark.parametrize(
    ("baseline", "candidate", "higher", "verdict", "speedup"),
    [
        (3, 2, False, "faster", 1.5),
        (1, 2, False, "slower", 0.5),
        (1, 2, True, "faster", 2),
        (2, 2, False, "not-significant", 1),
    ],
)
def test_verdicts(baseline, candidate, higher, verdict, speedup):
    commands = f"echo 9 runs, {baseline} s", f"echo {candidate}"
    result = pgo.compare(*commands, metric="stdout", higher_is_better=higher)
    assert (result.verdict, result.speedup) == (verdict, pytest.approx(speedup))


def test_pairs_are_interleaved_in_random_order_after_a_warm_up():
    for _ in range(3):
        result = pgo.compare("printf a >> o; echo 1", "printf b >> o; echo 1", metric="stdout")
    order = Path("o").read_text()
    assert len(order) == 3 * 2 * (len(result.baseline_samples) + 1)
    assert {order[n : n + 2] for n in range(0, len(order), 2)} == {"ab", "ba"}


def test_a_budget_too_small_for_proof_gives_no_verdict():
    result = pgo.compare("echo 9", "echo 1", metric="stdout", budget=1e-6)
    assert (result.verdict, result.interval) == ("not-significant", None)
    assert "raise --budget" in comparison.advice(result)


def test_without_a_verdict_it_tells_how_many_pairs_would_give_one():
    dice = random.Random(4)
    ratios = [1.03 * dice.lognormvariate(0, 0.06) for _ in range(300)]
    needed = stats.pairs_needed(ratios[:12], stats.final(ratios[:12]))
    assert stats.final(ratios[:needed]).verdict == "faster"
    equal = pgo.compare("echo 2", "echo 2", metric="stdout")
    assert comparison.advice(equal).startswith("No budget would")


def test_units_are_converted_and_the_lines_are_shown():
    result = pgo.compare("echo took 1.2 s", "echo took 600 ms", metric="stdout")
    assert (result.speedup, result.unit) == (pytest.approx(2), "s")
    assert result.lines_read == ("took 1.2 s", "took 600 ms")
    with pytest.raises(HotforgeError, match="not in the first run's unit"):
        pgo.compare("echo 1.2 GB/s", "echo 950 MB/s", metric="stdout")


def test_cpu_does_not_count_waiting_and_wall_does():
    cpu, wall = (pgo.compare("sleep 0.2", "true", metric=m, budget=1e-6) for m in ("cpu", "wall"))
    assert cpu.baseline_samples[0] < 0.2 <= wall.baseline_samples[0]


def test_failures_name_their_cause():
    with pytest.raises(CommandError, match="the candidate failed with exit status 3"):
        pgo.compare("true", "exit 3")
    with pytest.raises(HotforgeError, match="printed no number"):
        pgo.compare("echo done", "true", metric="stdout")
    with pytest.raises(UsageError, match="did you mean wall"):
        pgo.compare("true", "true", metric="wal")


def test_a_wide_interval_is_never_called_too_small_a_difference():
    ratios = [1.0, 1.4, 0.7, 1.3, 0.8, 1.01, 0.99, 1.5, 0.66]
    found = stats.final(ratios)
    assert not stats.is_level(found.interval)
    assert stats.pairs_needed(ratios, found) > len(ratios)


@pytest.mark.parametrize(
    ("idle", "busy", "own", "is_busy"), [(0, 20, 4, True), (9, 11, 10, False), (0, 20, 19.5, False)]
)
def test_the_machine_is_busy_only_if_others_take_the_processors(idle, busy, own, is_busy):
    assert load.was_busy(load.Load(0, 0, 0, 0), load.Load(10, idle, busy, own)) == is_busy


def test_a_verdict_on_a_busy_machine_comes_with_a_warning(monkeypatch):
    monkeypatch.setattr(load, "was_busy", lambda before, after: True)
    assert "--metric cpu" in comparison.advice(pgo.compare("true", "true", budget=0.01))
    assert "busy" not in comparison.advice(pgo.compare("true", "true", budget=0.01, metric="cpu"))
