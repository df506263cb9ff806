import random
from collections import Counter

import pytest

from hotforge.pgo.profiles import prior
from hotforge.pgo.profiles.prior import Arc


def random_function(dice):
    """A chain from the entry, 0, to the exit, 1, with jumps both ways and calls that may not return."""
    blocks = [*range(2, dice.randrange(4, 40))]
    real = {*zip([0, *blocks], [*blocks, 1], strict=True)}
    real |= {(dice.choice(blocks), dice.choice(blocks)) for _ in range(dice.randrange(len(blocks)))}
    dead_end = blocks[-1] + 1
    arcs = [Arc(*each, True, False) for each in (*sorted(real), (dice.choice(blocks), dead_end))]
    return arcs + [Arc(block, 1, True, True) for block in (dead_end, dice.choice(blocks))]


@pytest.mark.parametrize("seed", range(4))
def test_every_real_arc_has_flow_and_as_much_leaves_a_block_as_enters_it(seed):
    dice = random.Random(seed)
    for _ in range(100):
        arcs, balance = random_function(dice), Counter()
        flow = prior.counts(arcs)
        for arc, count in zip(arcs, flow, strict=True):
            assert count > 0 or arc.is_fake
            balance[arc.source] -= count
            balance[arc.target] += count
        assert flow[-1] == 0
        assert {block for block, total in balance.items() if total} == {0, 1}


def test_an_inner_loop_turns_many_times_for_each_entry():
    pairs = (0, 2), (2, 3), (3, 4), (4, 3), (3, 5), (5, 2), (2, 1)
    flow = dict(zip(pairs, prior.counts([Arc(*each, True, False) for each in pairs]), strict=True))
    assert flow[4, 3] > 64 * flow[2, 3]
