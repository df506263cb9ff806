import random
import struct
from collections import Counter
from pathlib import Path

import pytest

import helpers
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


@pytest.mark.parametrize("major", [11, 12, 15])
def test_files_add_up_by_their_weights(major):
    dice = random.Random(major)
    for _ in range(100):
        parts, expected = [], Counter()
        for weight in dice.choices([1, 7, 1000], k=3):
            functions = {
                number: [dice.choice([0, dice.getrandbits(40)]) for _ in range(number)]
                for number in dice.sample(range(1, 6), 3)
            }
            parts.append((weight, written(functions, major)))
            expected.update({number: weight * sum(each) for number, each in functions.items()})
        assert gcda.counts(gcda.combined(parts)) == expected


def test_the_counts_of_years_are_scaled_down_alike():
    data = written({1: [1 << 60], 2: [1 << 50]}, 12)
    counts = gcda.counts(gcda.with_prior(data, lambda *_: None, gcda.divisor([data])))
    assert counts[1] == counts[2] << 10 < 1 << 61


@pytest.mark.requires("gcc")
def test_all_kinds_of_counters_add_up_as_in_gccs_own_runtime():
    code = """
        #include <string.h>
        static int one(int n) { return 99 / n; }
        static int two(int n) { return 99u % n; }
        int (*calls[])(int) = {one, two};
        int main(int count, char **words) {
            char copy[9];
            memcpy(copy, words[0], count);
            return !calls[count % 2](count) + !calls[1](7) + *copy < 0;
        }"""
    source = helpers.write(".", main_c=code) / "main.c"
    helpers.output("gcc", "-O2", "-fprofile-generate", source)

    def run(folder, *words):
        helpers.output("./a.out", *words, env={"GCOV_PREFIX": folder, "GCOV_PREFIX_STRIP": "99"})
        return next(Path(folder).glob("*.gcda")).read_bytes()

    def counters(data):  # Values of equal count may come in any order, and addresses differ.
        records = gcda._records(gcda.combined([(1, data)]))
        kept = (each for each in records if each[0] and each[1] not in (gcda._AVERAGES, gcda._BITS))
        return [(tag, sorted(gcda._counters(content))) for _, tag, _, content in kept]

    parts = [(2, run("first")), (1, run("second", "a"))]
    for words in ((), (), ("a",)):
        together = run("together", *words)
    assert counters(gcda.combined(parts)) == counters(together)
