"""However a build calls the compiler, `pgo.build` and the exported script apply the profile."""

from types import SimpleNamespace

import pytest

import helpers
from helpers import output

pytestmark = [pytest.mark.requires("gcc"), pytest.mark.slow]

CALLS = {
    "one_source": "$CC -O2 -o $P whole.c",
    "no_output": "$CC -O2 -flto whole.c -lm && mv a.out $P",
    "standard_input": "echo 'int stamp;' | $CC -O2 -o $P whole.c -x c -",
    "source_and_object": "$CC -O2 -c main.c && $CC -O2 -o $P main.o steps.c",
    "two_sources": "$CC -O2 -c main.c steps.c && $CC main.o steps.o && mv a.out $P",
    "whole_paths": '$CC -O2 -w -I"$PWD" -o $P "$PWD/main.c" "$PWD/steps.c"',
    "response_file": """echo "-O2 '-DA=b c' main.c" > a && echo '@a "steps.c"' > b && $CC @b -o $P""",
    "named_language": "cp whole.c whole.txt && $CC -O2 -o $P -x c whole.txt",
    "value_like_a_source": "$CC -O2 -include steps.c -o $P main.c",
    "assembly": "$CC -O2 -S main.c && $CC -c main.s && $CC -O2 -o $P main.o steps.c",
    "cp": "cp whole.c whole.cp && $CXX -O2 -o $P whole.cp",
    "capital_cpp": "cp whole.c whole.CPP && $CXX -O2 -o $P whole.CPP",
}
FORTRAN = """
      program main
      integer i, n
      n = command_argument_count()
      do i = 1, 1000
        if (mod(i, 7 + n) .eq. 99) print *, i
      end do
      end
"""
TRAINING = {"train": " && ".join(f"{name} left 100000" for name in CALLS), "eval": "one_source"}


@pytest.fixture(scope="module")
def trained(compiler, train_and_export, shell, tmp_path_factory):
    source, lines = tmp_path_factory.mktemp("calls") / "project", []
    for name, call in CALLS.items():
        folder = helpers.program("make", source / name)
        helpers.edit(folder / "steps.c", "= __builtin_return", "= (char *)__builtin_return")
        helpers.edit(folder / "steps.c", "#define COST 1", f"#define COST {len(lines) + 1}")
        (folder / "whole.c").write_text('#include "main.c"\n#include "steps.c"\n')
        lines.append(f"(cd {name} && P={name} && {call})")
    (source / "build.sh").write_text("\n".join(["set -e", *lines]))
    built, exported = train_and_export(
        source, build="sh build.sh", compiler=compiler, allocator="system", **TRAINING
    )
    return SimpleNamespace(source=source, built=built, exported=exported)


@pytest.mark.parametrize("name", CALLS)
def test_the_profile_applies_however_the_compiler_is_called(trained, name, checkout, shell):
    assert not trained.built.notes
    assert not any("outside" in each for each in trained.exported.not_carried)
    assert output(trained.built.artifact / "bin" / name, "cold") == "right"
    said = shell(f". pgo/env.sh && cd {name} && P={name} && {CALLS[name]}", checkout)
    assert "profile" not in said
    assert output(checkout / name / name, "cold") == "right"


def test_fortran_has_its_profile_under_each_suffix(train_and_export, tmp_path):
    helpers.require_programs("gfortran")
    source = helpers.write(tmp_path / "project", one_ftn=FORTRAN, two_fpp=FORTRAN)
    build = "gfortran -O2 -o one one.ftn && gfortran -O2 -o two two.fpp"
    _, exported = train_and_export(
        source, build=build, compiler="gcc", train="one && two", eval="one && echo 1"
    )
    assert exported.applied_share == 1
