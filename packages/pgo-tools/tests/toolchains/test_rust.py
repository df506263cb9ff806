import shutil
import subprocess
from pathlib import Path

import pytest

import helpers
from hotforge import pgo
from hotforge.core import HotforgeError, MissingError
from hotforge.pgo import inspect, toolchains
from hotforge.pgo.exporting import exporting
from hotforge.pgo.pipeline import project
from hotforge.pgo.profiles import bundle
from hotforge.pgo.settings import BuildSettings, ExportSettings

pytestmark = [pytest.mark.slow, pytest.mark.requires("rust.profdata")]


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


def test_lto_is_off_when_asked(crate):
    def flags(**changes):
        settings = BuildSettings(source=str(crate), train=("counter left 9",), **changes)
        return " ".join(project.describe(settings).stages.values())

    assert "-Clto=fat" in flags()
    assert "-Clto" not in flags(lto=False)


def test_the_profile_decides_the_code(build_program, crate):
    def code(side):
        return (
            build_program(crate, train=f"counter {side} 99999", lto=False).artifact / "bin/counter"
        ).read_bytes()

    assert code("left") != code("right")


def test_a_profile_that_rustc_would_ignore_is_loud(build_program, crate):
    saved = build_program(crate, lto=False).profile
    helpers.edit(crate / ".cargo/config.toml", '"--cfg"', '"-Cmetadata=other", "--cfg"')
    with pytest.raises(HotforgeError, match="was not applied"):
        build_program(crate, profile=saved)
    (data,) = bundle.read(saved).profile.values()
    Path("merged.profdata").write_bytes(data[:8] + b"\x7f" + data[9:])  # A later format.
    with pytest.raises(HotforgeError, match="would ignore the profile"):
        toolchains.find("rustc").profiles.require_readable(Path.cwd(), Path.cwd())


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


def test_a_maturin_wheel_for_an_older_glibc_and_its_export(build_program, crate, monkeypatch):
    shutil.copytree(helpers.PROJECTS / "maturin", crate, dirs_exist_ok=True)
    command = "python -c 'import steps; print(steps.lib.walk(True, 99999))'"
    result = build_program(crate, train=command, eval=command, manylinux="2_17")
    assert "manylinux_2_17" in result.artifact.name
    monkeypatch.chdir(crate)
    exported = exporting.export(ExportSettings(profile=(str(result.profile),), source="."))
    assert 'RUSTC_WRAPPER = "$(sh pgo/select)"' in exported.commands[0]
    assert exported.applied_share > 0.9


def test_c_that_a_build_script_compiles_gets_a_profile_from_training_and_from_counts(build_program):
    """The script names its source by a path that is another in each build."""
    source = helpers.write(
        "mixed",
        Cargo_toml='[package]\nname = "counter"\nversion = "1.0.0"\nedition = "2021"\n',
        halve_c="__attribute__((noinline)) static long half(long n) { return n > 9 ? n / 2 : n - 1; }\n"
        "int halve(long n) { int steps = 0; for (; n > 1; n = half(n)) steps++; return steps; }",
        build_rs="""fn main() {
            let out = std::env::var("OUT_DIR").unwrap();
            let line = "cp halve.c $TMPDIR && $CC -O2 -fPIC -c $TMPDIR/halve.c -o $OUT_DIR/h.o && ar rc $OUT_DIR/libh.a $OUT_DIR/h.o";
            assert!(std::process::Command::new("sh").args(["-c", line]).status().unwrap().success());
            println!("cargo:rustc-link-search={out}\\ncargo:rustc-link-lib=static=h");
        }""",
        src__main_rs='extern "C" { fn halve(n: i64) -> i32; }\n'
        'fn main() { println!("{}", unsafe { halve(1 << 40) }); }',
    )
    program = pgo.instrument(source, lto=False).artifact / "bin/counter"
    assert not subprocess.run(
        [program], env={"HOTFORGE_COUNTS": "counts"}, capture_output=True
    ).stderr
    for flags in ({"train": "counter", "lto": False}, {"train": (), "counts": "counts"}):
        result = build_program(source, **flags)
        assert result.compiler.startswith("rustc")
        assert not any("stale" in note for note in result.notes)
        assert {"halve", "half"} <= {each.name for each in inspect(result.profile, top=100).hottest}


def test_a_wheel_by_setuptools_rust(build_program, crate):
    helpers.write(
        crate,
        pyproject_toml='[build-system]\nrequires = ["setuptools", "setuptools-rust"]\n'
        'build-backend = "setuptools.build_meta"\n[project]\nname = "steps"\nversion = "1"\n'
        "[tool.setuptools]\npackages = []\n"
        '[[tool.setuptools-rust.ext-modules]]\ntarget = "steps"\nbinding = "NoBinding"\n',
    )
    command = (
        "python -c 'import ctypes, importlib.util as u; "
        'print(ctypes.CDLL(u.find_spec("steps").origin).walk(1, 9999))\''
    )
    result = build_program(crate, train=command, eval=command, lto=False)
    assert (result.system, result.compiler[:5]) == ("wheel", "rustc")
    assert any("step" in each.name.split("::") for each in inspect(result.profile).hottest)


@pytest.mark.requires("allocators.jemalloc")
def test_a_program_gets_an_allocator_and_its_export_builds(build_program, crate, monkeypatch):
    result = build_program(crate, allocator="jemalloc")
    assert b"<jemalloc>" in (result.artifact / "bin/counter").read_bytes()
    monkeypatch.chdir(crate)
    exported = exporting.export(ExportSettings(profile=(str(result.profile),), source="."))
    assert exported.applied_share > 0.99
    helpers.output("sh", "-c", f"{exported.commands[0]} --quiet")
    assert b"<jemalloc>" in Path("target/release/counter").read_bytes()
    assert helpers.output("target/release/counter", "left", "3") == "9"


RECURSIVE = """
fn leaf(seed: u32) -> u32 {
    let mut text = [seed as u8; 400];
    if seed == 0x12345678 {
        for place in [1, 5, 7, 11, 13, 17, 19, 23] {
            println!("{place} {seed} {:?}", &text[place..]);
            eprintln!("{seed} {place} {:?}", &text[..place]);
        }
    }
    seed.wrapping_mul(31) + std::hint::black_box(&mut text)[seed as usize & 255] as u32
}
#[inline(never)]
fn down(depth: u32, seed: u32) -> u32 {
    let seed = leaf(seed);
    std::hint::black_box(if depth > 0 { seed ^ down(depth - 1, seed) } else { seed })
}
fn main() {
    let depth: u32 = std::env::args().nth(1).unwrap().parse().unwrap();
    let all = (0..300000 / depth).fold(leaf(depth), |sum, seed| sum ^ down(depth, seed));
    println!("{all}");
}
"""


def test_only_the_function_of_a_recursion_steps_down_also_in_an_export(build_program, monkeypatch):
    manifest = '[package]\nname = "deep"\nversion = "1.0.0"\nedition = "2021"\n'
    source = helpers.write("deep", Cargo_toml=manifest, src__main_rs=RECURSIVE).resolve()
    result = build_program(source, train="deep 20", eval="deep 9", lto=False, keep_plain=True)
    (line,) = bundle.read(result.profile).profile["attributes.csv"].split()
    assert (b"4down" in line, "stacksize" in result.recipe) == (True, False)
    expected = helpers.output(result.plain_artifact / "bin/deep", "50000")
    assert helpers.output(result.artifact / "bin/deep", "50000") == expected

    monkeypatch.chdir(source)
    exported = exporting.export(ExportSettings(profile=(str(result.profile),), source="."))
    helpers.output("sh", "-c", f"{exported.commands[0]} --quiet")
    assert helpers.output("target/release/deep", "50000") == expected
