import itertools
import random
from dataclasses import replace
from types import SimpleNamespace

import pytest

from hotforge.core import HotforgeError
from hotforge.pgo.benchmark import race
from hotforge.pgo.pipeline.standings import Runner, Standings
from hotforge.pgo.pipeline.tuning import racing
from hotforge.pgo.toolchains.recipe import Recipe


def test_a_race_finds_the_best_in_noise_and_drops_losers_early(monkeypatch):
    dice, wins = random.Random(1), 0
    monkeypatch.setattr(random, "SystemRandom", lambda: dice)

    def runner(cost):
        return lambda: cost * dice.lognormvariate(0, 0.04)

    for _ in range(30):
        runners = {n: runner(cost) for n, cost in enumerate([1.6, 1.05, 1, 1.05, 1.1])}
        costs, ranking = race.run(runners | {5: lambda: None}, 1e6)
        assert len(costs[0]) == race.MIN_ROUNDS
        assert 5 not in costs
        assert race.gain(costs[0], costs[ranking[0]]) == pytest.approx(1.6, rel=0.2)
        wins += ranking[0] == 2
    assert wins >= 26


@pytest.mark.parametrize(
    ("costs", "rounds"),
    [(([1], [1]), 5), (([1, 1.2, 1.6], [1.4, 1]), 24), (([1, 1.2], [1.2, 1]), 24)],
    ids=["quiet", "noisy", "two values"],
)
def test_a_tie_is_raced_for_longer_on_a_noisy_machine(costs, rounds):
    runners = {number: itertools.cycle(each).__next__ for number, each in enumerate(costs)}
    found, ranking = race.run(runners, 1e6, 24)
    assert [len(found[number]) for number in ranking] == [rounds, rounds]


@pytest.mark.parametrize(("usual", "rounds"), [(0.7, range(7, 25)), (1, [6])])
def test_only_a_large_gap_that_is_uncertain_gets_overtime(monkeypatch, usual, rounds):
    """The second runner is now and then far slower, as when huge pages are hard to come by."""
    clock = itertools.chain([0], itertools.count(1)).__next__
    monkeypatch.setattr(race, "time", SimpleNamespace(monotonic=clock))
    costs = itertools.cycle([usual, 1.15, usual, usual, 1.1, usual * 0.9])
    found, _ = race.run({0: lambda: 1, 1: costs.__next__}, 2, 24, overtime=4)
    assert len(found[1]) in rounds


def test_a_few_disturbed_runs_do_not_hide_a_small_lead():
    slow, fast = ([cost + 0.002 * (n % 5) for n in range(24)] for cost in (1.04, 1))
    for number in (3, 11, 17):
        slow[number] *= 1.6
        fast[number + 2] *= 1.6
    assert race.lead(slow, fast) > 3


def runners(*changes):
    return [
        Runner(recipe=Recipe(None, **each), build=None, findings={}, peak_memory=None)
        for each in changes
    ]


def judged(runners, incumbent, *timed):
    standings = Standings(trials=tuple(runners))
    return racing.judge(standings, runners, incumbent, racing.Timings(*timed, errors={}))


def test_a_beaten_leader_does_not_return_because_the_winner_started_slowly():
    first, *others = runners({}, {"remedies": {"one": ""}}, {"remedies": {"another": ""}})
    timers = {
        0: lambda: 1.0,
        1: itertools.cycle([0.5, 0.8]).__next__,
        2: itertools.chain([3, 3, 0.4, 3], itertools.cycle([0.45, 0.4, 0.5])).__next__,
    }
    timed = race.run(timers, 1e6, 24, incumbent=0)
    standings = judged([replace(first, speed=1.1), *others], 0, *timed)
    assert standings.leader.recipe == others[1].recipe
    assert standings.trials[0].runs == standings.trials[2].runs > race.MIN_ROUNDS


def test_the_winner_has_the_highest_speed_though_a_rival_started_well():
    both = runners({}, {"options": {"lto": "on"}})
    standings = judged(both, None, {0: [1.0] * 24, 1: [0.7] * 5 + [1.1] * 19}, [0, 1])
    assert standings.leader.recipe == both[0].recipe
    assert [each.speed for each in standings.trials] == pytest.approx([1, 1 / 1.1])


@pytest.mark.parametrize(
    ("comparison", "speeds"), [(SimpleNamespace(speedup=1.5), [1.2, 1.5]), (None, [None, None])]
)
def test_speeds_over_the_plain_build_come_from_the_winners_comparison(comparison, speeds):
    both = runners({}, {"options": {"lto": "on"}})
    standings = judged(both, None, {0: [1.25] * 5, 1: [1.0] * 5}, [1])
    standings = standings.updated(replace(standings.leader, comparison=comparison)).over_plain()
    assert standings.leader.recipe == both[1].recipe
    assert [each.speed for each in standings.trials] == pytest.approx(speeds)


def test_earlier_speeds_are_dropped_when_the_leader_fails_in_a_later_race():
    beaten, leader, new = runners({}, {"options": {"lto": "on"}}, {"options": {"lto": "off"}})
    standings = Standings(trials=(replace(beaten, speed=0.9), replace(leader, speed=1.3), new))
    timings = racing.Timings({0: [1.0] * 5}, [0], errors={1: HotforgeError("it crashed")})
    standings = racing.judge(standings, [new, standings.leader], 1, timings)
    assert [each.speed for each in standings.trials] == [None, None, 1]
