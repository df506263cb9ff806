import random
import struct

import pytest

from hotforge.pgo.profiles import gcda


def written(functions, major):
    unit = 1 if major >= 12 else 4
    version = int.from_bytes(f"B{major - 10}2*".encode(), "big")
    words = [0x67636461, version, 123, *([456] if major >= 12 else [])]
    data = struct.pack(f"={len(words)}I", *words)
    for number, counters in functions.items():
        data += struct.pack("=5I", 0x01000000, 12 // unit, number, 1, 2)
        size = 8 * len(counters) // unit
        data += struct.pack("=Ii", 0x01A10000, size if any(counters) else -size)
        for counter in counters if any(counters) else ():
            data += struct.pack("=II", counter & 0xFFFFFFFF, counter >> 32)
    return data + bytes(4)


@pytest.mark.parametrize("major", [11, 12, 15])
def test_counts_are_read_back_and_damage_raises_only_value_errors(major):
    dice = random.Random(major)
    for _ in range(200):
        functions = {
            dice.getrandbits(31): [dice.choice([0, dice.getrandbits(40)]) for _ in range(n + 1)]
            for n in range(dice.randrange(1, 6))
        }
        data = written(functions, major)
        assert gcda.counts(data) == {number: sum(each) for number, each in functions.items()}
        with pytest.raises(ValueError, match="cut short"):
            gcda.counts(data[: -dice.choice([1, 2, 3, 5, 6])])
        with pytest.raises(ValueError, match="not a gcda"):
            gcda.counts(data[1:])


def test_a_prior_is_added_only_to_functions_that_ran():
    data = gcda.with_prior(written({1: [5, 0], 2: [0, 0], 3: [7]}, 12), lambda number, _: [1, 1])
    counts = gcda.counts(data)
    assert (counts[2], counts[1]) == (0, counts[3])
