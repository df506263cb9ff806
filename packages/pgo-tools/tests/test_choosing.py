import subprocess

import pytest

import helpers
from hotforge.pgo import choosing, plan

pytestmark = [pytest.mark.requires("gcc", "clang", "linkers.lld"), pytest.mark.one_python]


@pytest.fixture
def source(monkeypatch):
    monkeypatch.delenv("CC")
    monkeypatch.setattr(choosing, "PREFERRED_CLANG", 1)
    return helpers.program("make")


def only_with_clang(source, code):
    helpers.edit(source / "steps.c", "#ifndef", f"#ifdef __clang__\n{code}\n#endif\n#ifndef")


def test_clang_is_preferred_unless_it_is_old_or_the_user_has_chosen(source, monkeypatch):
    def family(**flags):
        (made,) = plan.make(plan.Request(source=source, train="x", **flags))
        return made.recipe.toolchain.compiler.family

    assert family() == "clang"
    assert [family(compiler="gcc"), family(cflags="-g"), family(no_isolation=True)] == ["gcc"] * 3
    with monkeypatch.context() as changed:
        changed.setenv("CC", "gcc")
        assert family() == "gcc"
    monkeypatch.setattr(choosing, "PREFERRED_CLANG", 999)
    assert family() == "gcc"


def test_clang_with_thinlto_is_compared_with_the_plain_build_of_gcc(source, build_program):
    only_with_clang(source, "#define COST 0.5")
    result = build_program(source)
    assert (result.speedup, "-flto=thin" in result.flags) == (2, True)


def test_a_project_that_clang_cannot_build_gets_gcc(source, build_program):
    only_with_clang(source, "#error for gcc alone")
    result = build_program(source)
    assert result.compiler.startswith("gcc")
    assert any("since with clang" in note for note in result.notes)


def test_so_does_one_that_would_need_another_library(source, build_program, monkeypatch, tmp_path):
    subprocess.run(
        ["gcc", "-shared", "-fPIC", source / "steps.c", "-o", "libtheirs.so"], check=True
    )
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    flags = f"$($CC --version | grep -q clang && echo -L{tmp_path} -ltheirs)"
    result = build_program(source, build=f"$CC -O2 main.c steps.c {flags} -o counter")
    assert result.compiler.startswith("gcc")
    assert any("would need libtheirs.so" in note for note in result.notes)
