import dataclasses
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import helpers
from hotforge.core import HotforgeError
from hotforge.pgo import toolchains
from hotforge.pgo.pipeline.space import Space
from hotforge.pgo.toolchains.base import Profiling

pytestmark = [pytest.mark.slow, pytest.mark.requires("gcc")]


def test_a_cxx_compiler_of_another_version_is_named_and_not_used(build_program):
    real = shutil.which("gcc")
    gcc = helpers.script("odd/gcc", f'exec {real} -U__GNUC__ -D__GNUC__=77 "$@"')
    gcc.with_name("g++").symlink_to(real)
    with pytest.raises(HotforgeError, match=r"gcc 77\S* has no C\+\+ compiler of its version"):
        build_program(
            helpers.program("make"),
            compiler=str(gcc),
            build="$CXX -fpermissive main.c steps.c -o counter",
        )


@pytest.mark.requires("clang")
def test_the_other_compiler_gets_the_firsts_built_in_defaults(build_program, monkeypatch):
    gcc = helpers.script("hardened/gcc", f'exec {shutil.which("gcc")} -fstack-protector-all "$@"')
    monkeypatch.setenv("PATH", f"{gcc.parent}:{os.environ['PATH']}")
    monkeypatch.delenv("CC")
    source = helpers.program("make")
    cheaper = "#if defined __clang__ && defined __SSP_ALL__\n#define COST 0.5\n#endif\n"
    helpers.edit(source / "steps.c", "#ifndef", f"{cheaper}#ifndef")
    result = build_program(source)
    assert (result.compiler.split()[0], result.speedup) == ("clang", 2)


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="pads x86 jumps")
def test_padding_jumps_changes_the_code(compiler):
    toolchain = dataclasses.replace(toolchains.find(compiler), pads_jumps=True)
    space = Space(baseline=toolchain, toolchains=[toolchain])
    cases = "".join(f"if (next({n}) > {n * 99}) return {n};" for n in range(40))
    Path("jumps.c").write_text(f"int next(int); int main(void) {{ {cases} }}")

    def code(option):
        recipe = space.with_options(
            space.default(toolchain), {"jump padding": option, "lto": "off"}
        )
        subprocess.run(
            [toolchain.compiler.cc, "-O2", *recipe.all_flags, "-c", "jumps.c"], check=True
        )
        return Path("jumps.o").read_bytes()

    assert code("on") != code("off")


@pytest.mark.requires("clang")
@pytest.mark.parametrize(
    ("flags", "winner"),
    [
        ("-funit-at-a-time -fpeel-loops -finline-limit=500", "clang"),
        ("-fsingle-precision-constant", "gcc"),
        ("-fno-gcse", "gcc"),
        ("-march=native", "gcc"),
    ],
)
def test_clang_may_lack_only_flags_that_are_for_speed(build_program, monkeypatch, flags, winner):
    monkeypatch.delenv("CC")
    source = helpers.program("make")
    cheaper = "#ifdef __clang__\n#define COST 0.5\n#endif\n"
    helpers.edit(source / "steps.c", "#ifndef", f"{cheaper}#ifndef")
    result = build_program(source, build=f"gcc -O2 {flags} main.c steps.c -o counter")
    assert result.compiler.split()[0] == winner


@pytest.mark.parametrize("level", ["-O2", "-O3"])
def test_the_instrumented_build_for_a_brief_training_counts_the_same(compiler, level):
    toolchain, sources = toolchains.find(compiler), sorted(helpers.churn().glob("*.c"))

    def built_and_counted(is_brief):
        flags = toolchain.profile_flags(Profiling(has_threads=False, is_brief=is_brief))
        flags += [level, "-fprofile-generate=counts", "-frandom-seed=0"]
        helpers.output(toolchain.compiler.cc, *flags, *sources, "-o", "program")
        for use in ("churn", "mix"):
            helpers.output("./program", use)
        counts = [path.read_bytes() for path in sorted(Path("counts").iterdir())]
        if tool := toolchain.profiles.llvm_profdata:  # A raw profile also holds addresses.
            counts = helpers.output(tool, "merge", "--text", "counts").splitlines()
        shutil.rmtree("counts")
        return Path("program").read_bytes(), counts

    (quick, its_counts), (usual, expected) = built_and_counted(True), built_and_counted(False)
    assert quick != usual
    assert its_counts == expected != []
