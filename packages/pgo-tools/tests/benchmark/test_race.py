import itertools
import random

import pytest

from hotforge.pgo.benchmark import race


def test_a_race_finds_the_best_in_noise_and_drops_losers_early(monkeypatch):
    dice, wins = random.Random(1), 0
    monkeypatch.setattr(random, "SystemRandom", lambda: dice)

    def runner(cost):
        return lambda: cost * dice.lognormvariate(0, 0.04)

    for _ in range(30):
        runners = {n: runner(cost) for n, cost in enumerate([1.6, 1.05, 1, 1.05, 1.1])}
        base, costs, ranking = race.run(runner(2), runners | {5: lambda: None}, 1e6)
        assert len(costs[0]) == race.MIN_ROUNDS
        assert 5 not in costs
        assert race.gain(base, costs[ranking[0]]) == pytest.approx(2, rel=0.2)
        wins += ranking[0] == 2
    assert wins >= 26


@pytest.mark.parametrize(("noise", "rounds"), [(0, 9), (0.2, 24)])
def test_a_tie_is_raced_for_longer_on_a_noisy_machine(noise, rounds):
    costs = itertools.cycle([1, 1 + noise]), itertools.cycle([1 + noise, 1])
    runners = {number: each.__next__ for number, each in enumerate(costs)}
    _, found, ranking = race.run(lambda: 2, runners, 1e6, 24)
    assert [len(found[number]) for number in ranking] == [rounds, rounds]
