import json
import random

import pytest

from hotforge.pgo.benchmark import metrics


@pytest.mark.parametrize(
    "text",
    [
        *("0,52", "1,234", "1,234.5 s", "1 200 000", "1\xa0200", "1'200", "1_200", "1.234.567"),
        *("0", "-1", "\N{MINUS SIGN}1", "2 nan", "1e999", "3\nInfinity", "3\n-nan", "3\n∞", ""),
        *("0x1f", "10^3", "3/4", "2026-12-26", "1.2 ± 0.1 s", "1.2 +/- 0.1", "done with utf8"),
    ],
)
def test_a_number_that_is_ambiguous_or_gives_no_ratio_is_refused(text):
    with pytest.raises(ValueError, match="number"):
        metrics.last_number(text)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("950 ms", 0.95),
        ("950ms.", 0.95),
        ("took 12 µs", 12e-6),
        ("3 Seconds", 3),
        ("1.e-3", 0.001),
        ("real\t1m2.5s", 62.5),
        ("1h 2m 3s", 3723),
        ("1 min 30 s", 90),
        ("2 minutes", 120),
        ("1:02.5", 62.5),
        ("elapsed 01:02:03", 3723),
        ("time:5", 5),
        ("x=.5", 0.5),
    ],
)
def test_times_are_read_in_any_unit_and_clock_format(text, seconds):
    assert metrics.last_number(text).in_unit("s") == pytest.approx(seconds)


def test_a_time_for_each_operation_converts_to_its_own_kind_alone():
    reading = metrics.last_number("1.5 us/op")
    assert reading.in_unit("ns/op") == pytest.approx(1500)
    with pytest.raises(ValueError, match="unit"):
        reading.in_unit("s")


def test_the_last_number_is_found_in_any_surroundings():
    dice = random.Random(3)
    for _ in range(1000):
        number = dice.choice(["{}", "{:e}", "{:.9f}", "{:E}"]).format(10 ** dice.uniform(-6, 9))
        before = dice.choice(["", "\ufeff", "run 3\r\n", "t=", "pass-", "7, ", "\x1b[32m", "時間"])
        after = dice.choice(["", "s", " s.", "\r\n\r\n", "\x1b[0m", "\ndone\n", "]"])
        assert metrics.last_number(before + number + after).value == float(number)
        assert number not in metrics.without_last_number(before + number + after)


def test_any_text_gives_a_positive_number_or_a_value_error():
    dice = random.Random(4)
    for _ in range(5000):
        text = "".join(dice.choices("0123456789..,:e-+ msh\n٣²/", k=dice.randrange(9)))
        try:
            reading = metrics.last_number(text)
        except ValueError as problem:
            assert "number" in str(problem), text  # noqa: PT017
        else:
            assert reading.value > 0
            assert reading.text in text


@pytest.mark.parametrize(
    ("metric", "text", "value"),
    [
        ("rate:higher", '{"rate": 1}\r\n{"p99": 7, "rate": 2.5e3}\r\ndone 9\r\n', 2500),
        ("a.b:lower", '{"a": {"b": 4}}', 4),
        ("p99:lower", "p999=3 p99=1.5ms p50=1", 1.5),
        ("p99:lower", "p99: 12, rate: 5", 12),
        (r"rate:higher:([\d.]+) requests", "GET: 81.5 requests per second, p50=0.3", 81.5),
    ],
)
def test_a_named_value(metric, text, value):
    named = metrics.Named.parse(metric)
    assert named.read(text).value == value
    assert "<metric>" in metrics.without_values(text, [named])


@pytest.mark.parametrize(
    "text", ["rate=1,234", "rate=1.2.3", "rate=5\nrate=nan", '{"rate": null}', "rate=-4", "x=4"]
)
def test_a_named_value_that_is_unclear_is_refused(text):
    with pytest.raises(ValueError, match=r"number|no value"):
        metrics.Named.parse("rate:higher").read(text)


def test_a_named_value_is_found_among_any_others():
    dice = random.Random(0)
    for _ in range(300):
        values = {name: dice.uniform(1e-7, 1e7) for name in dice.sample(["a", "aa", "a_b", "b"], 4)}
        joint = dice.choice(["=", ": ", " = ", " "])
        pairs = dice.choice([" ", ", ", "\n"]).join(f"{k}{joint}{v}" for k, v in values.items())
        for text in (pairs, json.dumps(values)):
            assert metrics.Named.parse("a:lower").read(text).value == values["a"]
