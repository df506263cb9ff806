import os
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

import helpers
from debugging import source_of, split_by_build_id
from helpers import edit, output
from hotforge import pgo
from hotforge.core import HotforgeError, UsageError
from hotforge.pgo.exporting import exporting
from hotforge.pgo.settings import ExportSettings

pytestmark = [pytest.mark.requires("gcc"), pytest.mark.slow]

# A system header's macro in the middle of a line makes gcc -E write line markers there.
WALK = """
long (*volatile doubler)(long) = twice;
long walk(int left, long count) {
    if (count < 0) { fputs("x", stderr); return 0; }
"""
TWICE = """#include <stdio.h>
#include "steps.h"
static long twice(long value) { return value * 2; }
"""
INDIRECT = """
extern long (*volatile doubler)(long);
__attribute__((noinline)) static long doubled(long count) {
    long sum = 0;
    while (count-- > 0) sum += doubler(count);
    return sum;
}
int main(int argc, char **argv) {
    if (argc == 3 && doubled(atol(argv[2])) < 0) return 1;
"""
CMAKE = """cmake_minimum_required(VERSION 3.18)
project(counter C)
include(CheckIncludeFile)
check_include_file(stdio.h HAS_STDIO)
add_library(steps STATIC src/steps.c)
add_executable(counter src/main.c)
add_executable(selftest src/selftest.c)
target_link_libraries(counter steps)
target_link_libraries(selftest steps)
install(TARGETS counter steps)
"""
MESON = "project('counter', 'c')\nexecutable('counter', 'src/main.c', 'src/steps.c', install: true)"
MAKE = "CC = gcc\ncounter: src/main.c src/steps.c\n\t$(CC) -O2 -o $@ $^\n"
BUILD = "$CC -O2 -c src/main.c && $CC -O2 -c src/steps.c && $CC -o counter main.o steps.o"
TRAINING = {"train": "counter left 100000", "eval": "counter"}


def project(folder):
    """The counter program in a folder `src`, with the files of three build systems."""
    sources = shutil.copytree(helpers.PROJECTS / "counter", folder / "src")
    edit(sources / "steps.c", '#include "steps.h"\n', TWICE)
    edit(sources / "steps.c", "__attribute__((noinline))\nlong walk(int left, long count) {", WALK)
    edit(sources / "steps.c", "\nlong walk", "\n__attribute__((noinline)) long walk")
    edit(sources / "main.c", "int main(int argc, char **argv) {", INDIRECT)
    (folder / "Makefile").write_text(MAKE)
    return helpers.write(folder, CMakeLists_txt=CMAKE, meson_build=MESON)


@pytest.fixture(scope="module")
def trained(compiler, train_and_export, tmp_path_factory):
    source = project(tmp_path_factory.mktemp("export") / "counter")
    settings = {"compiler": compiler, "system": "cmake", "env": {"CFLAGS": "-g"}}
    built, exported = train_and_export(source, **settings, **TRAINING)
    return SimpleNamespace(source=source, built=built, exported=exported, compiler=compiler)


def export(bundle, **settings):
    return exporting.export(ExportSettings(profile=(str(bundle),), **settings))


def has_profile(program):
    """Which static function the profile shows to be cold."""
    return {"right": True, "left": False}[output(program, "cold")]


def compiler_of(program):
    return "clang" if b"clang version" in Path(program).read_bytes() else "gcc"


def test_unchanged_source_is_not_stale(trained):
    assert trained.exported.applied_share > 0.999


@pytest.mark.parametrize("system", ["cmake", "meson", "make"])
def test_the_printed_command_applies_the_profile_in_any_folder(trained, checkout, shell, system):
    command = dict(zip(["cmake", "meson", "make"], trained.exported.commands, strict=True))[system]
    then = {"cmake": " && cmake --build build -t counter", "meson": " && ninja -C build"}
    shell("find pgo -type f -exec chmod 644 {} +", checkout)  # As from a CI artifact.
    said = shell(command + then.get(system, ""), checkout)
    assert not re.search(r"(?m)^\S* ?warning:", said)
    program = checkout / ("counter" if system == "make" else "build/counter")
    assert has_profile(program)
    assert compiler_of(program) == trained.compiler  # The Makefile asks for gcc.


def test_scripts_that_cannot_be_made_executable_are_named(checkout, shell):
    line = "chmod 644 pgo/bin/cc && chmod() { false; } && . pgo/env.sh"
    assert "bin/cc cannot be run" in shell(line, checkout)


def test_the_export_of_a_meson_build_is_confirmed(train_and_export, tmp_path):
    source = project(tmp_path / "counter")
    _, exported = train_and_export(source, compiler="gcc", system="meson", **TRAINING)
    assert exported.applied_share > 0.999


def test_an_indirect_call_to_another_files_static_function_is_inlined(checkout, shell):
    shell('. pgo/env.sh && $CC -O2 -o counter "$PWD"/src/main.c "$PWD"/src/steps.c', checkout)
    code = output("objdump", "--disassemble=doubled", checkout / "counter")
    assert "<twice" in code  # It compares the pointer with that address.


@pytest.mark.parametrize("moved", ["lib/steps.c", "steps.c", "src/stages.c"])
def test_a_source_that_was_moved_keeps_its_profile(checkout, shell, moved):
    (checkout / "lib").mkdir()
    (checkout / "src/steps.c").rename(checkout / moved)
    line = f". pgo/env.sh && $CC -O2 -Isrc -o counter src/main.c {moved}"
    assert not shell(line, checkout)
    assert has_profile(checkout / "counter")


def test_a_unity_build_is_told_what_it_loses(checkout, shell):
    (checkout / "unity.c").write_text('#include "src/main.c"\n#include "src/steps.c"\n')
    said = shell(". pgo/env.sh && $CC -O2 -o counter unity.c", checkout)
    assert re.search(r"unity.c joins sources that were trained apart \(.*main.c .*steps.c\)", said)


def test_a_source_that_training_never_saw_compiles_in_silence(checkout, shell):
    """A hand-written configure script may take any message for a failure."""
    (checkout / "try.c").write_text("int main(void) { return 0; }")
    assert not shell(". pgo/env.sh && $CC try.c && ./a.out", checkout)


def test_a_changed_function_is_named_even_with_warnings_off(checkout, shell):
    edit(checkout / "src/steps.c", "i < count;", "i < count && sink != 77777;")
    assert "walk" in shell(". pgo/env.sh && $CC -O2 -w -Werror -c src/steps.c", checkout)


def test_the_dependency_file_names_the_real_files(checkout, shell):
    shell(". pgo/env.sh && mkdir out && $CC -O2 -MMD -c src/steps.c -o out/it.o", checkout)
    assert (checkout / "out/it.d").read_text() == "out/it.o: src/steps.c src/steps.h\n"


def test_the_profiles_own_compiler_may_be_named_by_its_version(trained, checkout, shell):
    name = trained.exported.commands[0].split()[0]
    shell(f". pgo/env.sh && make {name}", checkout)
    assert has_profile(checkout / "counter")


@pytest.mark.requires("clang")
@pytest.mark.parametrize(
    "line",
    [
        "CC={0}; . pgo/env.sh && " + BUILD,
        ". pgo/env.sh && make CC={0}",
        ". pgo/env.sh && {0} -O2 -o counter src/main.c src/steps.c",
    ],
)
def test_another_compiler_runs_and_warns(trained, checkout, shell, line):
    other = "clang" if trained.compiler == "gcc" else "gcc"
    assert "builds without it" in shell(line.format(other), checkout)
    assert compiler_of(checkout / "counter") == other
    assert not has_profile(checkout / "counter")


@pytest.mark.parametrize("line", ['CC="ccache {}"; . pgo/env.sh', '. pgo/env.sh; CC="ccache cc"'])
def test_ccache_keeps_no_object_of_the_previous_profile(trained, checkout, shell, line):
    helpers.require_programs("ccache")
    line = line.format(trained.exported.commands[0].split()[0].removeprefix("CC="))
    cache = {"CCACHE_DIR": str(checkout / "ccache")}
    shell(f"{line} && {BUILD}", checkout, **cache)
    assert has_profile(checkout / "counter")
    # As git would, this changes the profile and its manifest, and leaves the scripts as they are.
    for path in (checkout / "pgo/profile").glob("*.base64"):
        path.write_text("damaged?")
    edit(checkout / "pgo/hotforge-export.json", '.base64": "', '.base64": "0')
    assert "base64: invalid" in shell(f"{line} && ! $CC -O2 -c src/steps.c", checkout, **cache)


def test_cmake_takes_a_compiler_behind_ccache(trained, checkout, shell):
    helpers.require_programs("ccache")
    name, _, rest = trained.exported.commands[0].removeprefix("CC=").partition(" ")
    line = f'CC="ccache {name}" {rest} && cmake --build build -t counter'
    shell(line, checkout, CCACHE_DIR=str(checkout / "ccache"))
    assert has_profile(checkout / "build/counter")


def test_two_folders_give_the_same_bytes_and_the_files_are_text(trained, checkout, shell):
    second = shutil.copytree(checkout, checkout.parent.with_name("second"))
    sources = '"$PWD"/src/main.c "$PWD"/src/steps.c'
    for folder in (checkout, second):
        shell(f'. pgo/env.sh && $CC -g -O2 -ffile-prefix-map="$PWD"=. -o counter {sources}', folder)
    assert (checkout / "counter").read_bytes() == (second / "counter").read_bytes()
    assert source_of("left_step", "./counter", second) == second / "src/steps.c"
    assert not any(b"\0" in data for data in helpers.contents(checkout / "pgo").values())


def test_a_static_library_is_archived_and_linked(trained, checkout, shell):
    line = "$CC -O2 -c src/steps.c && ar rc lib.a steps.o && ranlib lib.a"
    shell(f". pgo/env.sh && {line}", checkout)
    if trained.compiler == "gcc":  # Debian strips the LTO code from it.
        shell("strip -g -R '.gnu.lto_*' lib.a && gcc src/main.c lib.a -o tool", checkout)
    else:
        assert "LLVM" in shell(". pgo/env.sh && ar --version", checkout)
        shell(". pgo/env.sh && $CC src/main.c lib.a -o tool", checkout)
    assert has_profile(checkout / "tool")


def test_the_plain_build_is_plain_in_a_shell_that_uses_the_export(checkout, shell, monkeypatch):
    for line in shell(". pgo/env.sh && . pgo/env.sh && env -0", checkout, CC="cc").split("\0")[:-1]:
        monkeypatch.setenv(*line.split("=", 1))
    before, quick = dict(os.environ), {"metric": "stdout", "budget": 0.01, "lto": False}
    built = pgo.build(checkout, system="make", keep_plain=True, **TRAINING, **quick)
    assert has_profile(built.artifact / "bin/counter")
    assert not has_profile("dist/plain/checkout/bin/counter")
    assert compiler_of("dist/plain/checkout/bin/counter") == "gcc"
    assert os.environ == before


def test_a_profile_that_does_not_apply_is_an_error_and_edits_are_kept(trained, checkout):
    bundle = trained.built.profile
    export(bundle)
    export(bundle)
    edit(checkout / "src/steps.c", "i < count;", "i < count && sink != 77777;")
    with pytest.raises(HotforgeError, match=r"did not apply.* in walk"):
        export(bundle, source=str(checkout), build=BUILD)
    Path("pgo/env.sh").write_text("mine")
    with pytest.raises(UsageError, match=r"env\.sh is not as"):
        export(bundle)
    assert Path("pgo/env.sh").read_text() == "mine"


def test_an_allocator_is_carried_and_what_is_not_is_named(compiler, monkeypatch, shell):
    source = helpers.churn()
    flags = {
        "allocator": "jemalloc",
        "huge_pages": True,
        "link_libraries": True,
        "compiler": compiler,
    }
    built = pgo.build(source, train="churn", metric="stdout", budget=0.01, **flags)
    monkeypatch.chdir(source)
    assert "own libraries linked in" in export(built.profile).not_carried
    shell(". pgo/env.sh && make", source)
    assert output("bin/churn", env={"LD_LIBRARY_PATH": "lib"}) == "8"
    if helpers.has_huge_pages_on_request():
        assert output("bin/churn", "arena", env={"LD_LIBRARY_PATH": "lib"}) == "1"


def test_gdb_finds_the_delivered_builds_source_after_a_split_by_build_id(trained):
    program = shutil.copy(trained.built.artifact / "bin/counter", Path.cwd())
    split_by_build_id(program, "strip")
    assert source_of("left_step", program, trained.source) == trained.source / "src/steps.c"


def test_gdb_finds_the_source_of_a_delivered_static_library(trained, checkout):
    library = trained.built.artifact / "lib/libsteps.a"
    output("gcc", "src/main.c", library, "-o", "tool", cwd=checkout)
    assert source_of("left_step", "./tool", checkout) == trained.source / "src/steps.c"
