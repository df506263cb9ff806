"""Builds for a distribution's package."""

import shutil
from pathlib import Path

import pytest

import helpers
from hotforge.core import HotforgeError, UsageError
from hotforge.pgo.artifacts import elf
from hotforge.pgo.artifacts.install_tree import InstallTree
from hotforge.pgo.pipeline import project
from hotforge.pgo.settings import BuildSettings, dependencies

pytestmark = [pytest.mark.requires("gcc"), pytest.mark.slow]


def plain_build(source, **changes):
    settings = BuildSettings(source=str(source), train=("counter",), **changes)
    return project.with_work(settings, lambda work, _: work.target.build_plain())


@pytest.mark.requires("clang", "linkers.lld")
@pytest.mark.parametrize("system", ["cmake", "meson", "make", "autotools"])
def test_a_package_has_the_whole_destdir_and_the_distributions_flags(
    build_program, system, monkeypatch
):
    monkeypatch.setenv("CFLAGS", "-O2 -fstack-protector-all")
    monkeypatch.setenv("LDFLAGS", "-Wl,-z,now")
    source, triplet = helpers.program(system), helpers.output("cc", "-print-multiarch")
    wrong = "#if defined NDEBUG || !defined __OPTIMIZE__\n#error Not the caller's flags\n#endif\n"
    helpers.edit(source / "steps.c", "#include", f"{wrong}#include")
    if system == "cmake":
        helpers.edit(source / "CMakeLists.txt", "include(", "include(GNUInstallDirs)\ninclude(")
    if system == "make":
        helpers.edit(source / "Makefile", "CFLAGS =", "CFLAGS ?=")
        install = "install -Dt $(DESTDIR)$(PREFIX)/bin counter; install -D main.c $(DESTDIR)/etc/c"
        helpers.edit(source / "Makefile", "cp counter $(ESCAPE)", install)
    check = 'test "$(counter cold)" = right'
    result = build_program(source, prefix="/usr", compiler="clang", check=check)
    tree = InstallTree.read(result.artifact)
    assert not result.notes
    program = elf.interface(tree.content("usr/bin/counter"))
    assert {"BIND_NOW", "the stack protector"} <= program.hardening
    assert not any(elf.interface(each).run_path for each in tree.binaries().values())
    if system in ("cmake", "meson") and Path("/etc/debian_version").exists():
        assert f"usr/lib/{triplet}/libsteps.so" in tree.native
    assert ("etc/c" in tree.files) == (system == "make")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"prefix": "usr"}, "absolute path"),
        ({"prefix": "/usr/../.."}, "absolute path"),
        ({"prefix": "/usr", "option": ("PREFIX=/opt",)}, "makes it /opt"),
        ({"prefix": "/usr", "system": "wheel"}, "a wheel has no --prefix"),
        ({"also_build": ("bench",), "build": "make"}, "names a target"),
    ],
)
def test_what_does_not_fit_is_refused_before_any_build(changes, message):
    settings = BuildSettings(source=str(helpers.program("make")), train=("counter",), **changes)
    with pytest.raises(UsageError, match=message):
        project.describe(settings)


def test_a_library_under_the_lgpl_is_linked_in_only_on_request():
    lgpl = "GNU LESSER GENERAL PUBLIC LICENSE\n Version 2.1"
    library = helpers.write(
        "steps",
        COPYING_LIB=lgpl,
        CMakeLists_txt="cmake_minimum_required(VERSION 3.18)\nproject(steps C)\n"
        "add_library(steps steps.c)\ninstall(TARGETS steps)",
    )
    source = helpers.program("make")
    for name in ("steps.c", "steps.h"):
        shutil.copy(source / name, library)
    helpers.edit(source / "Makefile", "$@ main.c steps.c", "$@ main.c -lsteps")

    def files(**how):
        beneath = dependencies({"source": str(library), **how})
        return plain_build(source, dependency=beneath, prefix="/opt/c").artifact.files

    licence = "opt/c/share/licenses/steps/COPYING.LIB"
    assert {licence, "opt/c/bin/counter", "opt/c/lib/libsteps.so"} <= {*files()}
    archive = "$CC -c steps.c && mkdir $PREFIX/lib && ar rc $PREFIX/lib/libsteps.a steps.o"
    with pytest.raises(HotforgeError, match="names the LGPL, and would be linked statically"):
        files(build=archive)
    assert {licence, "opt/c/lib/libsteps.a"} <= {*files(build=archive, static=True)}
