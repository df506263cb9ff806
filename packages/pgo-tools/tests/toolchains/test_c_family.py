import dataclasses
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import helpers
from hotforge.core import HotforgeError
from hotforge.pgo import toolchains
from hotforge.pgo.toolchains.recipe import compose

pytestmark = [pytest.mark.slow, pytest.mark.requires("gcc")]


def test_a_cxx_compiler_of_another_version_is_named_and_not_used(build_program):
    real = shutil.which("gcc")
    gcc = helpers.script("odd/gcc", f'exec {real} -U__GNUC__ -D__GNUC__=77 "$@"')
    gcc.with_name("g++").symlink_to(real)
    with pytest.raises(HotforgeError, match=r"needs a C\+\+ compiler.*odd/g\+\+ is gcc \d"):
        build_program(helpers.program("make"), compiler=str(gcc), build="$CXX main.c steps.c")


@pytest.mark.requires("clang")
def test_the_other_compiler_gets_the_firsts_built_in_defaults():
    body = f'exec {shutil.which("gcc")} -fstack-protector-strong "$@"'
    (clang,) = toolchains.alternatives(toolchains.find(str(helpers.script("hardened/gcc", body))))
    assert "-fstack-protector-strong" in clang.default_flags


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="pads x86 jumps")
def test_padding_jumps_changes_the_code(compiler):
    toolchain = dataclasses.replace(toolchains.find(compiler), pads_jumps=True)
    cases = "".join(f"if (next({n}) > {n * 99}) return {n};" for n in range(40))
    Path("jumps.c").write_text(f"int next(int); int main(void) {{ {cases} }}")

    def code(option):
        recipe = compose(toolchain, {"jump padding": option, "lto": "off"})
        subprocess.run(
            [toolchain.compiler.cc, "-O2", *recipe.all_flags, "-c", "jumps.c"], check=True
        )
        return Path("jumps.o").read_bytes()

    assert code("on") != code("off")
