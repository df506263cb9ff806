import itertools
import math
import random
from pathlib import Path

import pytest

from hotforge import pgo
from hotforge.core import CommandError, HotforgeError, UsageError
from hotforge.pgo import comparison, metrics, stats

METHOD = comparison.Method(metric="stdout", higher_is_better=False, budget=None, timeout=9)


def simulated(gap, trials):
    """Noise of 5%, with spikes, a drift, and a penalty for running first."""
    dice = random.Random(gap)
    turn = itertools.count()

    def run(factor):
        now = next(turn)
        noise = dice.lognormvariate(0, 0.05) * (1.6 if dice.random() < 0.05 else 1)
        return factor * noise * (1 + 0.3 * math.sin(now / 40)) * (1.03 - now % 2 * 0.03)

    return [comparison.in_pairs(lambda: run(gap), lambda: run(1), METHOD) for _ in range(trials)]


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


@pytest.mark.parametrize("text", ["0,52", "1,234", "1,234.5 s", "0", "-1", "2 nan", "1e999", ""])
def test_a_number_that_is_ambiguous_or_gives_no_ratio_is_refused(text):
    with pytest.raises(ValueError, match="number"):
        metrics.last_number(text)


def test_the_last_number_is_found_in_any_dress():
    dice = random.Random(3)
    for _ in range(1000):
        number = dice.choice(["{}", "{:e}", "{:.9f}", "{:E}"]).format(10 ** dice.uniform(-6, 9))
        before = dice.choice(["", "\ufeff", "run 3\r\n", "t=", "pass-", "7, ", "\x1b[32m", "時間"])
        after = dice.choice(["", "s", " s.", "\r\n\r\n", "\x1b[0m", "\ndone\n", "]"])
        assert metrics.last_number(before + number + after) == float(number)
