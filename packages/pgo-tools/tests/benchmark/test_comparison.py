import itertools
import math
import random
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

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
    needed = stats.pairs_needed(12, stats.estimate(ratios[:12]))
    assert stats.estimate(ratios[:needed]).verdict == "faster"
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
    found = stats.estimate(ratios)
    assert not stats.is_level(found.interval)
    assert stats.pairs_needed(len(ratios), found) > len(ratios)


@pytest.mark.parametrize(
    ("idle", "busy", "own", "is_busy"), [(0, 20, 4, True), (9, 11, 10, False), (0, 20, 19.5, False)]
)
def test_the_machine_is_busy_only_if_others_take_the_processors(idle, busy, own, is_busy):
    assert load.was_busy(load.Load(0, 0, 0, 0), load.Load(10, idle, busy, own)) == is_busy


def test_a_verdict_on_a_busy_machine_comes_with_a_warning(monkeypatch):
    monkeypatch.setattr(load, "was_busy", lambda before, after: True)
    assert "--metric cpu" in comparison.advice(pgo.compare("true", "true", budget=0.01))
    assert "busy" not in comparison.advice(pgo.compare("true", "true", budget=0.01, metric="cpu"))


@pytest.fixture
def delivery(monkeypatch, _seeded_order):
    """Compares for delivery on a clock that only the runs move. Each side lists its commands' times."""
    dice, clock = random.Random(7), SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(comparison, "time", clock)

    def run(times, noise):
        taken = [each * dice.lognormvariate(0, noise) for each in times]
        clock.now += sum(taken)
        return [sum(taken), *taken]

    def compare(plain, own, noise, **method):
        sides = (lambda: run(plain, noise)), (lambda: run(own, noise))
        meter, names = Meter(replace(METHOD, **method)), ["first", "second"][: len(plain)]
        return comparison.in_pairs(*sides, meter, names, for_delivery=True)

    return compare


def test_runs_that_use_up_the_budget_still_show_a_loss(delivery):
    found = delivery([0.1], [2.6], 0.05, budget=4)
    assert (found.verdict, found.is_deliverable) == ("slower", False)
    assert len(found.baseline_samples) == stats.MIN_PAIRS


def test_a_loss_that_hides_in_noise_is_never_delivered(delivery):
    assert not any(delivery([1], [1.15], 0.15, budget=1).is_deliverable for _ in range(40))


def test_equal_builds_with_short_and_noisy_runs_are_delivered_whatever_the_budget(delivery):
    assert all(delivery([0.003], [0.003], 0.1, budget=0.01).is_deliverable for _ in range(40))


def test_what_stays_open_is_refused_within_a_bound_and_not_called_slower(delivery):
    found = delivery([1], [1], 0.5, budget=10)
    assert (found.verdict, found.is_deliverable) == ("not-significant", False)
    assert 100 < sum(found.baseline_samples + found.candidate_samples) < 400
    assert "vary too much to rule out" in comparison.withheld(found)[0]


@pytest.mark.parametrize(
    ("own", "verdict"), [(0.95, "faster"), (1.05, "slower"), (1, "not-significant")]
)
def test_it_stops_at_the_first_look_that_shows_the_answer(delivery, own, verdict):
    found = delivery([0.01], [0.01 * own], 0.005)
    assert (found.verdict, len(found.baseline_samples)) == (verdict, stats.LOOKS[0])


def test_it_goes_on_while_the_interval_holds_the_least_speedup(delivery):
    found = delivery([0.012], [0.01], 0.03, min_speedup=1.18)
    assert len(found.baseline_samples) > stats.LOOKS[0]
    assert not comparison.shortfall(found, 1.18)


def test_a_gain_in_the_sum_hides_no_slower_command(delivery):
    for _ in range(20):
        found = delivery([0.2, 0.01], [0.1, 0.013], 0.1)
        assert (found.verdict, found.is_deliverable) == ("faster", False)
        assert comparison.worsened(found)[0].endswith("in: second")
    found = delivery([0.2, 0.01], [0.1, 0.0101], 0)
    assert found.is_deliverable
    assert [each.speedup for each in found.by_command] == pytest.approx([2, 1 / 1.01])
