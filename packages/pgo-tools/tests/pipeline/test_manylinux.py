"""Wheels to publish: an older glibc, the project's settings for cibuildwheel, and exports."""

import os
import platform
import random
import shutil
import sys
from pathlib import Path

import pytest

import helpers
from helpers import edit
from hotforge import pgo
from hotforge.core import HotforgeError, MissingError, UsageError
from hotforge.pgo.artifacts import elf
from hotforge.pgo.artifacts.wheel import Wheel
from hotforge.pgo.internal_api import exporting
from hotforge.pgo.profiles import bundle
from hotforge.pgo.python import cibuildwheel, interpreter
from hotforge.pgo.settings import ExportSettings
from hotforge.pgo.toolchains import installing

MACHINE = platform.machine()
NEEDS_NEW_GLIBC = """
#include <pthread.h>
int start(pthread_t *thread) { return pthread_create(thread, 0, 0, 0); }
"""


def append(path, text):
    with Path(path).open("a") as stream:
        stream.write(text)


def module_of(wheel):
    (content,) = Wheel.read(wheel).binaries().values()
    return content


@pytest.mark.slow
def test_the_projects_settings_give_its_wheels_for_an_older_glibc(build, monkeypatch):
    monkeypatch.delenv("CC")
    source = helpers.project("published", "setuptools")
    append(source / "other.c", f'{NEEDS_NEW_GLIBC}#include "made.h"\n')
    append(
        source / "pyproject.toml",
        f"""
[tool.cibuildwheel]
build = "cp3{{11,12}}-* cp315t-*"
manylinux-{MACHINE}-image = "manylinux2014"
before-all = "yum install -y zlib-devel"
before-build = "echo > {{project}}/made.h"
environment = {{ CFLAGS = "-O2 -DMARK=$(echo 2)" }}
test-command = "python -c 'import tiny; assert tiny.mark() == 2'"
""",
    )
    count = f"{helpers.TRAIN}; {helpers.COUNT_TRAININGS}"
    first = build(source=source, manylinux="auto", train=count)
    (second,) = first.others
    for result, tag in ((first, "cp311"), (second, "cp312")):
        assert f"{tag}-{tag}-manylinux_2_17_{MACHINE}" in Wheel.read(result.artifact).tags
        assert not elf.interface(module_of(result.artifact)).run_path
        assert "passed" in next(each.detail for each in result.checks if each.name == "tests")
    assert (len(first.candidates), second.candidates) == (2, ())
    assert Path("trainings").read_text() == "\n" * 3
    assert "not honoured: before-all" in " ".join(first.notes)
    assert "no wheel is built for cp315t" in " ".join(first.notes)

    assert any(each.startswith("sysroot_") for each in bundle.read(first.profile).toolchain_pins)
    again = pgo.build(source, profile=first.profile, python="3.11", out="again")
    assert again.artifact.read_bytes() == first.artifact.read_bytes()


@pytest.mark.slow
def test_cxx_needs_no_newer_library_and_shows_none_of_it():
    code = '#include <filesystem>\nextern "C" bool f() { return std::filesystem::exists("."); }\n'
    Path("a.cc").write_text(code)
    helpers.output(installing.gcc("", "2_17").compiler.cxx, "-shared", "-fPIC", "-O2", "a.cc")
    found = elf.interface(Path("a.out").read_bytes())
    assert ("libstdc++.so.6" in found.needed, found.exports) == (False, {"f"})
    assert {each.partition("_")[0] for each in found.import_versions.values()} == {"GLIBC", "GCC"}


@pytest.mark.slow
def test_a_tag_that_cannot_be_had_names_the_symbols_and_the_flag(build, tiny, monkeypatch):
    append(tiny / "other.c", NEEDS_NEW_GLIBC)
    monkeypatch.setenv("AUDITWHEEL_PLAT", f"manylinux_2_17_{MACHINE}")
    with pytest.raises(HotforgeError, match=r"pthread_create@GLIBC_2\.34") as raised:
        build(repair=True)
    assert "--manylinux 2_17" in raised.value.fix


@pytest.mark.usefixtures("own_cache")
def test_offline_the_error_names_the_toolchain(monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    with pytest.raises(MissingError, match=r"gcc 14\.2 for glibc 2\.28 is not in hotforge's cache"):
        installing.gcc("", "2_28")


@pytest.mark.slow
def test_an_installed_gcc_compiles_only_the_hot_sources(build_program):
    result = build_program(helpers.program("make"), compiler="gcc@14.2")
    assert (result.compiler, result.plain_compiler == result.compiler) == ("gcc 14.2.0", False)


@pytest.mark.parametrize("changes", [{"manylinux": "2_5"}, {"compiler": "clang@22"}])
def test_what_cannot_be_installed_is_refused(build, changes):
    with pytest.raises(UsageError, match="cannot"):
        build(**changes)


def test_a_version_finds_the_python_behind_a_shim(monkeypatch):
    version = "{}.{}".format(*sys.version_info)
    helpers.script(f"pyenv/shims/python{version}", "exit 127")
    Path("pyenv/versions/one/bin").mkdir(parents=True)
    Path(f"pyenv/versions/one/bin/python{version}").symlink_to(os.path.realpath(sys.executable))
    monkeypatch.setenv("PATH", str(Path("pyenv/shims").absolute()))
    assert interpreter.find(version).version == platform.python_version()


@pytest.mark.slow
def test_a_free_threaded_python_gets_a_wheel(build):
    helpers.require_programs("python3.14t")
    source = helpers.project("free", "setuptools")
    assert "-cp314-cp314t-" in build(source=source, python="3.14t").artifact.name


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "is_bound"),
    [
        ("", True),
        ("int abs(int x) { return x < 0 ? -x : x; }", False),
    ],
)
def test_calls_are_bound_early_unless_another_library_has_the_name(build, code, is_bound):
    source = helpers.project("bound", "setuptools")
    append(source / "other.c", code)
    assert ("-fno-plt" in build(source=source).flags) == is_bound


@pytest.mark.slow
def test_a_bundle_binds_early_only_while_the_changed_source_allows_it(build):
    source = helpers.project("bound", "setuptools")
    saved = {"source": source, "profile": build(source=source).profile, "train": (), "out": "new"}
    append(source / "other.c", "int own_name(int x) { return x; }")
    assert "-fno-plt" in build(**saved, max_stale=1).flags
    append(source / "other.c", "int abs(int x) { return x < 0 ? -x : x; }")
    assert "-fno-plt" not in build(**saved, max_stale=1).flags


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["setuptools", "cmake", "meson"])
def test_an_export_has_a_profile_for_each_python(build, backend):
    source = helpers.project("exported", backend)
    first = build(source=source, python=["3.11", "3.12"][: 1 + (backend == "setuptools")])
    profiles = tuple(str(each.profile) for each in (first, *first.others))
    os.chdir(source)
    result = exporting.export(ExportSettings(profile=profiles, source="."))
    assert result.applied_share == 1
    assert 'environment = { PATH = "$(sh pgo/select):$PATH" }' in result.commands[0]
    other = helpers.script("other/python", "echo cpython-39-other")
    env = os.environ | {"PATH": f"{other.parent}:{os.environ['PATH']}"}
    assert helpers.output("sh", "pgo/select", env=env).endswith("/none")


@pytest.mark.slow
def test_a_requirement_is_compared_with_its_published_wheel_too(build, tiny, monkeypatch):
    plain = build(keep_plain=True).plain_artifact
    (index := Path("index").absolute()).mkdir()
    shutil.copy(plain, index)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(index))
    edit(tiny / "core.c", "#include <Python.h>", "#define MARK 2\n#include <Python.h>")
    name, version = plain.name.split("-")[:2]
    archive = shutil.make_archive(f"{name}-{version}", "gztar", ".", tiny.name)
    monkeypatch.setattr("hotforge.pgo.sources.fetching._download", lambda *_: Path(archive))
    result = build(source=f"{name}=={version}")
    assert (result.speedup, result.published.speedup) == (1, 2)


def test_overrides_replace_or_extend_for_their_pythons(monkeypatch):
    folder = helpers.write(
        "project",
        pyproject_toml="""
[project]
requires-python = ">=3.11"
[tool.cibuildwheel]
skip = ["*t-*", "*-musllinux*"]
before-build = ["one", "two {project}"]
config-settings = "a=1 'b=2 3'"
[tool.cibuildwheel.linux]
environment = 'A="x y"'
[[tool.cibuildwheel.overrides]]
select = "cp3{12..13}-*"
inherit.before-build = "append"
before-build = "three"
config-settings = { c = ["4", "5"] }
""",
    )
    old, new = (cibuildwheel.Settings(folder, each) for each in ("cp311", "cp313"))
    assert [*filter(old.builds, ["cp310", "cp311", "cp314t"])] == ["cp311"]
    assert new.command("before-build", "/a b") == "one && two '/a b' && three"
    assert (old.config_settings("."), new.config_settings(".")) == (
        ["a=1", "b=2 3"],
        ["c=4", "c=5"],
    )
    assert new.assignments(".") == 'A="x y"'
    monkeypatch.setenv("CIBW_BUILD", "cp312-*")
    assert not old.builds("cp311")


def test_settings_of_any_shape_raise_nothing():
    dice = random.Random(36)
    values = [
        '"a {b"',
        '"\'"',
        "1",
        "true",
        "[]",
        '["x", 2]',
        "{ a = 1 }",
        "[{ select = 3 }]",
        "{}",
    ]
    keys = ["build", "skip", "environment", "before-build", "config-settings", "overrides", "linux"]
    for _ in range(200):
        rows = [f"{key} = {dice.choice(values)}" for key in dice.sample(keys, 4)]
        Path("pyproject.toml").write_text("\n".join(["[tool.cibuildwheel]", *rows]))
        own = cibuildwheel.Settings(Path(), "cp312")
        texts = [own.assignments("."), own.command("before-build", "."), *own.config_settings(".")]
        assert all(isinstance(each, str) for each in [*texts, *own.not_honoured(), own.image])
        assert own.builds("cp312") in (True, False)
