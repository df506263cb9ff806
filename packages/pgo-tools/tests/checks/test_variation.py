import random

import pytest

from hotforge.pgo.checks import variation


def progress(dice):
    return [f"at step {n}" for n in sorted(dice.sample(range(100), dice.randrange(5)))]


def job(dice, number, result):
    return f"job {number} sum={result} time={dice.random():.4f}"


SHAPES = {
    "a time on its own line": lambda dice, result: [f"sum {result}", f"took {dice.uniform(0, 9):.3f} s"],
    "a time beside the result": lambda dice, result: [f"sum={result},time={dice.random():.4f},ok"],
    "padded columns": lambda dice, result: [f"{dice.uniform(1, 200):8.2f} {result:8}"],
    "a unit that changes": lambda dice, result: [f"in {dice.randrange(999)} {dice.choice(['ms', 's'])}: {result}"],
    "process ids and addresses": lambda dice, result: [f"[{dice.randrange(10**5)}] at {dice.getrandbits(40):#x} got {result}"],
    "progress lines": lambda dice, result: [*(f"{n}% done" for n in range(dice.randrange(1, 9))), f"sum {result} in {dice.random():.4f} s"],
    "threads in any order": lambda dice, result: dice.sample([f"part {n}: {result + n}" for n in range(9)], 9),
    "results with times, among progress": lambda dice, result: [line for n in range(3) for line in (*progress(dice), job(dice, n, result))],
    "results with times, in any order": lambda dice, result: dice.sample([job(dice, n, result) for n in range(5)], 5),
    "results by any thread": lambda dice, result: [f"thread {t} {job(dice, n, result)}" for t, n in enumerate(dice.sample(range(5), 5))],
    "equal results among progress": lambda dice, result: [*progress(dice), *(f"sum={result} time={dice.random():.4f}" for _ in range(3))],
    "results that change places": lambda dice, result: [*progress(dice), *(job(dice, n, 7 + (n + result) % 2) for n in range(2))],
    "one result among random ones": lambda dice, result: [*progress(dice), job(dice, 0, dice.randrange(10**4)), job(dice, 1, result)],
    "a digest beside an address and a unit that changes": lambda dice, result: [*progress(dice), *(f"{result + n:x}beef1 at {dice.getrandbits(40):#x} in {dice.randrange(999)} {dice.choice(['ms', 's'])}" for n in range(2))],
    "a result that looks like progress": lambda dice, result: [job(dice, n, result) for n in (*sorted(dice.sample(range(99), dice.randrange(9))), 99)],
    "a result after a progress bar": lambda dice, result: ["\r".join([*progress(dice), job(dice, 0, result)])],
    "a stamp in a binary header": lambda dice, result: [f"\0\1{dice.randrange(10**6):07}{'.' * 40}{result}"],
}  # fmt: skip


@pytest.mark.parametrize("shape", SHAPES)
def test_what_varies_by_itself_passes_and_a_wrong_result_beside_it_does_not(shape):
    dice = random.Random(shape)
    for _ in range(60):
        plain = [SHAPES[shape](dice, 500) for _ in range(12)]
        assert variation.compare(plain, SHAPES[shape](dice, 500)).difference is None
        assert variation.compare(plain, SHAPES[shape](dice, 601)).difference


@pytest.mark.parametrize("candidate", [["a", "c"], ["a"], ["a", "b", ""], ["b", "a"], ["a", "b "]])
def test_where_nothing_varies_any_change_is_a_difference(candidate):
    assert "line" in variation.compare([["a", "b"]] * 3, candidate).difference


def test_a_time_too_short_to_have_varied_is_still_a_time():
    plain = [["parse 0.00 s", f"run {seconds} s", "7"] for seconds in (1.1, 4.2)]
    assert not variation.compare(plain, ["parse 0.01 s", "run 0.9 s", "7"]).difference
    assert variation.compare([["the answer is 3 s"]] * 2, ["the answer is 4 s"]).difference


def test_output_that_is_all_noise_shows_nothing():
    match = variation.compare([["1", ""], ["2", ""]], ["3", ""])
    assert (match.difference, match.is_meaningful) == (None, False)


def test_lines_whose_number_is_left_to_chance_pass_and_a_lost_kind_of_reply_does_not():
    """As when a benchmark's clients count up random keys."""
    dice = random.Random(1)

    def replies():
        counted = [f":{int(dice.expovariate(0.1)) % 30}" for _ in range(3000)]
        return dice.sample([*counted, *[":999"] * 50], 3050)

    plain = [replies() for _ in range(8)]
    for _ in range(20):
        assert not variation.compare(plain, own := replies()).difference
    assert variation.compare(plain, [each.replace(":999", ":998") for each in own]).difference
    assert variation.compare(plain, [each if each != ":0" else ":1" for each in own]).difference


def test_results_that_were_compared_count_though_every_line_has_a_time():
    dice = random.Random(2)
    *plain, own = (SHAPES["results with times, in any order"](dice, 500) for _ in range(13))
    assert variation.compare(plain, own) == variation.Match(varying_lines=5)


def test_any_lines_can_be_compared():
    dice = random.Random(3)
    words = ["#", "#s", "1", "2", "3 s", "4ms", "0x1f", "abcde1", "1e-5", ".", " ", "a", "="]

    def output():
        return [
            "".join(dice.choices(words, k=dice.randrange(4))) for _ in range(dice.randrange(1, 5))
        ]

    for _ in range(3000):
        plain = [output() for _ in range(dice.randrange(1, 4))]
        variation.compare(plain, output())
