import dataclasses
import json
import random
import shutil
import zipfile
from pathlib import Path

import pytest

import helpers
from helpers import edit, python
from hotforge import pgo
from hotforge.core import UsageError
from hotforge.pgo.profiles import bundle
from hotforge.pgo.profiles.bundle import CompilerName

SAMPLE = bundle.Bundle(
    package="tiny 1.0",
    source_digest="0" * 64,
    compiler=CompilerName("clang", (19, 1, 7)),
    plain_compiler=CompilerName("gcc", (12, 2, 0)),
    source_date=1_700_000_000,
    default_flags=("-Wl,--as-needed",),
    machine="x86_64",
    system="wheel",
    python_abi="cpython-311-x86_64-linux-gnu",
    flags=("-fno-plt",),
    codegen_flags=("-fno-gcse",),
    hot=(bundle.HotUnit("core_c-0", "src/core.c", "alone", "it has constructors"),),
    transforms=("bolt",),
    build_tools=("setuptools==80.0",),
    functions=9,
    profile={"core.gcda": b"counts" * 50},
)


@pytest.mark.slow
def test_a_bundle_rebuilds_elsewhere_without_training(build, compiler, monkeypatch, caplog):
    first = build(**helpers.with_proof(compiler), cflags="-DMARK=2")
    elsewhere = helpers.project("far/away")
    (elsewhere / "README").write_text("Documents do not count as other source.")
    shutil.copy(first.profile, elsewhere)
    monkeypatch.setenv("HOTFORGE_CACHE_DIR", str(Path("far/cache").resolve()))
    caplog.set_level("INFO")
    caplog.clear()
    second = pgo.build(
        elsewhere,
        profile=elsewhere / first.profile.name,
        out="far/dist",
        check=python("assert (tiny.cold_one(), tiny.mark()) == ('right', 2)"),
    )
    assert (second.verdict, second.compiler) == (None, first.compiler)
    assert second.profiled_share == first.profiled_share
    assert second.profile.read_bytes() == first.profile.read_bytes()
    assert ("optimised build" in caplog.text, "instrumented build" in caplog.text) == (True, False)


@pytest.mark.slow
def test_a_profile_of_other_source_is_refused(build, tiny):
    saved = build().profile
    edit(tiny / "core.c", "left_step", "renamed_step")
    with pytest.raises(UsageError, match="other source"):
        build(profile=saved)


@pytest.mark.slow
def test_flags_that_the_profile_was_not_made_with_are_refused(build):
    with pytest.raises(UsageError, match="flags must be equal"):
        build(profile=build(lto=False).profile, lto=True)


@pytest.mark.slow
@pytest.mark.requires("gcc")
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"compiler": CompilerName("clang", (12, 2, 0))}, "made with clang"),
        ({"compiler": CompilerName("gcc", (9, 4, 0))}, "made with gcc 9.4.0"),
        ({"python_abi": "cpython-38-x86_64-linux-gnu"}, "made for cpython-38"),
    ],
)
def test_a_profile_of_another_compiler_or_python_is_refused(build, change, message):
    saved = build(compiler="gcc").profile
    bundle.write(dataclasses.replace(bundle.read(saved), **change), saved)
    with pytest.raises(UsageError, match=message):
        build(profile=saved, compiler="gcc")


def test_a_damaged_bundle_is_refused_or_unchanged():
    path = Path("sample.hfprofile")
    bundle.write(SAMPLE, path)
    whole, dice, refused = path.read_bytes(), random.Random(1), 0
    for _ in range(400):
        data = bytearray(whole)
        data[dice.randrange(len(data))] ^= 1 << dice.randrange(8)
        path.write_bytes(data[: dice.choice([None, dice.randrange(len(data))])])
        try:
            assert bundle.read(path) == SAMPLE
        except UsageError:
            refused += 1
    assert 200 < refused < 400


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": bundle.VERSION + 1}, "upgrade hotforge"),
        ({"files": {"../../escape.gcda": ""}}, "not the name of a profile file"),
        ({"build_tools": ["--index-url=elsewhere"]}, "not a valid"),
    ],
)
def test_a_manifest_that_cannot_be_followed_is_refused(change, message):
    bundle.write(SAMPLE, Path("good"))
    with zipfile.ZipFile("good") as good, zipfile.ZipFile("bad", "w") as bad:
        bad.writestr("manifest.json", json.dumps(json.loads(good.read("manifest.json")) | change))
        bad.writestr("profile/core.gcda", good.read("profile/core.gcda"))
    with pytest.raises(UsageError, match=message):
        bundle.read(Path("bad"))
