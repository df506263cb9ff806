from pathlib import Path

import pytest

from hotforge.core import UsageError, settings

SCHEMA = {"pgo": {"train": settings.texts, "time-limit": settings.number, "lto": settings.switch}}


def resolved(**flags):
    return settings.resolve(SCHEMA, "pgo", dict.fromkeys(["train", "time_limit", "lto"]) | flags)


def test_a_flag_beats_a_variable_which_beats_the_file(monkeypatch):
    assert resolved() == {}
    Path("pyproject.toml").write_text("[tool.hotforge.pgo]\ntime-limit = 1\n")
    assert resolved() == {"time_limit": 1}
    Path("hotforge.toml").write_text("[pgo]\ntime-limit = 2\nlto = true\n")
    assert resolved() == {"time_limit": 2, "lto": True}
    monkeypatch.setenv("HOTFORGE_PGO_TIME_LIMIT", "3")
    monkeypatch.setenv("HOTFORGE_PGO_LTO", "off")
    assert resolved() == {"time_limit": 3, "lto": False}
    assert resolved(time_limit="4", lto=True) == {"time_limit": 4, "lto": True}
    monkeypatch.delenv("HOTFORGE_PGO_LTO")
    assert resolved(lto=False)["lto"] is False


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("10m", 600), ("1.5 h", 5400), ("2min", 120)]
)
def test_a_time_with_a_unit_is_told_from_a_bare_number(text, seconds):
    assert settings.duration(text) == seconds
    assert (settings.duration(seconds), type(settings.duration(seconds))) == (seconds, float)


@pytest.mark.parametrize("text", ["", "s", "5ms", "-1s", "1h30m", "nans", "soon"])
def test_what_is_no_time_is_refused(text):
    with pytest.raises(ValueError, match="a time such as"):
        settings.duration(text)


def test_a_file_with_a_bom_and_crlf_is_read():
    Path("hotforge.toml").write_bytes('\ufeffversion = 1\r\n[pgo]\r\ntrain = "é 東"\r\n'.encode())
    assert resolved() == {"train": ("é 東",)}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"[pgo]\ntrian = 'x'", "did you mean train"),
        (b"[pog]\ntrain = 'x'", r"did you mean \[pgo\]"),
        (b"train = 'x'", r"move it under \[pgo\]"),
        (b"[pgo]\ntime-limit = 'soon'", "pgo.time-limit in hotforge.toml cannot be 'soon'"),
        (b"[pgo]\ntime-limit = nan", "give a number"),
        (b"[pgo]\ntrain = [1]", "give some text"),
        (b"version = 2", "upgrade hotforge"),
        (b"[pgo\n", "line 1"),
        ("[pgo]".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_wrong_file_names_cause_and_fix(content, message):
    Path("hotforge.toml").write_bytes(content)
    with pytest.raises(UsageError, match=message):
        resolved()


def test_a_misspelt_variable_gets_a_suggestion(monkeypatch):
    monkeypatch.setenv("HOTFORGE_PGO_TRIAN", "x")
    with pytest.raises(UsageError, match="did you mean HOTFORGE_PGO_TRAIN"):
        resolved()


@pytest.mark.parametrize(
    "value",
    ["[" * 5000 + "]" * 5000, "9" * 5000, "0x" + "f" * 5000, f"'{'x' * (1 << 20)}'"],
    ids=len,
)
def test_settings_past_a_limit_are_refused(value):
    Path("hotforge.toml").write_text(f"[pgo]\nworkers = {value}\n")
    with pytest.raises(UsageError):
        settings.saved({"pgo": {"workers": settings.count}}, "pgo", Path())
