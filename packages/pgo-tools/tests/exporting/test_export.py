import os
import shutil
import subprocess
from pathlib import Path

import pytest

import helpers
from helpers import output
from hotforge import pgo
from hotforge.core import HotforgeError, UsageError
from hotforge.pgo.exporting import exporting
from hotforge.pgo.settings import ExportSettings

pytestmark = [pytest.mark.requires("gcc"), pytest.mark.slow]


def export(bundle, **settings):
    return exporting.export(ExportSettings(profile=str(bundle), **settings))


def shell(line, folder):
    env = {name: value for name, value in os.environ.items() if name != "CC"}
    finished = subprocess.run(line, shell=True, cwd=folder, env=env, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout + finished.stderr


@pytest.mark.parametrize("system", ["cmake", "meson", "make"])
def test_the_printed_command_applies_the_profile_in_any_folder(
    system, compiler, build_program, monkeypatch
):
    source = helpers.program(system)
    bundle = build_program(source, compiler=compiler).profile
    monkeypatch.chdir(source)
    result = export(bundle, source=".")
    assert result.applied_share > 0.999
    moved = shutil.copytree(source, source.parent / "other place" / "checkout")
    command = dict(zip(["cmake", "meson", "make"], result.commands, strict=True))[system]
    shell(
        command
        + {"cmake": " && cmake --build build", "meson": " && ninja -C build"}.get(system, ""),
        moved,
    )
    program = moved / ("counter" if system == "make" else "build/counter")
    assert output(program, "cold") == "right"  # Which static function the profile shows to be cold.


@pytest.mark.requires("clang")
def test_another_compiler_warns_and_builds_plainly(build_program, monkeypatch):
    source = helpers.program("make")
    bundle = build_program(source, compiler="gcc").profile
    monkeypatch.chdir(source)
    export(bundle)
    assert "builds without it" in shell("CC=clang; . pgo/env.sh && make", source)
    assert output(source / "counter", "left", "5") == "5"


def test_an_allocator_is_carried_and_what_is_not_is_named(compiler, monkeypatch):
    source = helpers.churn()
    flags = {
        "allocator": "jemalloc",
        "huge_pages": True,
        "link_libraries": True,
        "compiler": compiler,
    }
    built = pgo.build(source, train="churn", metric="stdout", budget=0.01, **flags)
    monkeypatch.chdir(source)
    not_carried = export(built.profile).not_carried
    assert "own libraries linked in" in not_carried
    assert any("indirect calls" in each for each in not_carried) == ("-flto=thin" in built.flags)
    shell(". pgo/env.sh && make", source)
    assert output("bin/churn", env={"LD_LIBRARY_PATH": "lib"}) == "8"
    if helpers.has_huge_pages_on_request():
        assert output("bin/churn", "arena", env={"LD_LIBRARY_PATH": "lib"}) == "1"


def test_a_profile_that_does_not_apply_is_an_error_and_edits_are_kept(build_program, compiler):
    source = helpers.program("make")
    bundle = build_program(source, compiler=compiler).profile
    export(bundle)
    export(bundle)
    helpers.edit(source / "steps.c", "i < count;", "i < count && sink != 77777;")
    with pytest.raises(HotforgeError, match=r"did not apply.* in walk"):
        export(bundle, source=str(source))
    Path("pgo/env.sh").write_text("mine")
    with pytest.raises(UsageError, match=r"env\.sh is not as"):
        export(bundle)
    assert Path("pgo/env.sh").read_text() == "mine"


@pytest.mark.requires("clang", "linkers.lld")
def test_a_static_library_is_archived_by_clangs_own_tools(build_program, monkeypatch):
    source = helpers.program("make")
    bundle = build_program(source, compiler="clang").profile
    monkeypatch.chdir(source)
    export(bundle)
    assert "LLVM" in shell(". pgo/env.sh && ar --version", source)
    line = "$CC -O2 -c steps.c && ar rc lib.a steps.o && ranlib lib.a && $CC main.c lib.a -o tool"
    shell(f". pgo/env.sh && {line}", source)
    assert output(source / "tool", "left", "5") == "5"
