import dataclasses
import shutil
import subprocess
from pathlib import Path

import pytest

import helpers
from hotforge.core import HotforgeError, MissingError
from hotforge.pgo import inspect
from hotforge.pgo.profiles import bundle

pytestmark = [pytest.mark.one_python, pytest.mark.requires("rust.profdata")]


@pytest.fixture
def crate(monkeypatch):
    monkeypatch.setenv("CARGO_NET_OFFLINE", "true")
    monkeypatch.delenv("RUSTFLAGS", raising=False)
    return Path(shutil.copytree(helpers.PROJECTS / "cargo", "counter")).resolve()


def test_cargo_keeps_its_configured_flags_and_plain_build_scripts(
    build_program, crate, monkeypatch
):
    """The crate does not compile without those flags, and its build script checks itself."""
    monkeypatch.setenv("CARGO_TARGET_DIR", str(shared := Path("shared").resolve()))
    with (crate / ".cargo/config.toml").open("a") as config:
        config.write(f'build-dir = "{shared}"\n')
    result = build_program(crate, cflags="--cfg cheap", lto=True, train=["counter left 100000"] * 2)
    assert (result.system, result.speedup, result.notes) == ("cargo", 2, ())
    assert subprocess.check_output([result.artifact / "bin/counter", "left", "3"]) == b"9\n"
    assert not Path("shared").exists()
    counts = {each.name: each.count for each in inspect(result.profile).hottest}
    assert [count for name, count in counts.items() if "step" in name.split("::")] == [200000]


def test_the_profile_decides_the_code(build_program, crate):
    def code(side):
        return (
            build_program(crate, train=f"counter {side} 99999").artifact / "bin/counter"
        ).read_bytes()

    assert code("left") != code("right")


def test_a_profile_that_rustc_cannot_read_is_loud(build_program, crate):
    saved = build_program(crate).profile
    (data,) = (whole := bundle.read(saved)).profile.values()
    too_new = data[:8] + b"\x7f" + data[9:]
    bundle.write(dataclasses.replace(whole, profile={"merged.profdata": too_new}), saved)
    with pytest.raises(HotforgeError, match="would ignore the profile"):
        build_program(crate, profile=saved)


def test_a_profile_of_a_crate_with_other_symbols_is_loud(build_program, crate):
    saved = build_program(crate).profile
    helpers.edit(crate / ".cargo/config.toml", '"--cfg"', '"-Cmetadata=other", "--cfg"')
    with pytest.raises(HotforgeError, match="was not applied"):
        build_program(crate, profile=saved)


def test_llvm_profdata_must_be_of_rustcs_version(build_program, crate, monkeypatch):
    monkeypatch.setenv("LLVM_PROFDATA", str(helpers.script("old", "echo 'LLVM version 3.9.1'")))
    with pytest.raises(MissingError, match="rustup component add llvm-tools"):
        build_program(crate)


@pytest.mark.requires("bolt")
def test_a_maturin_wheel_with_bolt(build_program, crate):
    shutil.copytree(helpers.PROJECTS / "maturin", crate, dirs_exist_ok=True)
    command = "python -c 'import steps; print(steps.lib.walk(True, 99999))'"
    result = build_program(crate, train=command, eval=command, bolt=True)
    assert (result.system, result.speedup) == ("wheel", 1)
    assert result.compiler.startswith("rustc")
    assert any(name.endswith(".fdata") for name in bundle.read(result.profile).profile)
