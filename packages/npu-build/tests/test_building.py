import json
import os
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import helpers
from hotforge import probes
from hotforge.core import CommandError, MissingError
from hotforge.npu_build.compiling import compiler, depfiles

pytestmark = pytest.mark.requires("gcc.cxx")
OPS = {f"op{number}" for number in range(6)}


@pytest.fixture(autouse=True)
def _one_group(monkeypatch):
    monkeypatch.setenv("MAX_JOBS", "1")


def flags(sample):
    return json.loads((sample.root / "compile_commands.json").read_text())[0]["arguments"]


def ninja_file(sample):
    return next(sample.root.glob("build/*/build.ninja")).read_text()


@pytest.mark.parametrize(
    "cc", ["gcc", pytest.param("clang", marks=pytest.mark.requires("clang.cxx"))]
)
def test_only_what_changed_is_compiled(sample, torch, monkeypatch, cc):
    monkeypatch.setenv("CC", cc)
    assert (sample.build(), sample.total()) == (OPS | {"Module"}, 606)
    assert "unity-" in ninja_file(sample)
    assert "/torch.h" in ninja_file(sample)
    assert sample.build() == set()
    sample.op(2, "return 1;")
    assert (sample.build(), sample.total()) == (OPS, 506)
    sample.op(2, "return 2;")
    assert (sample.build(), sample.total()) == ({"op2"}, 507)

    header = sample.csrc / "aten/Common.h"
    helpers.edit(header, "kOwn = 1", "kOwn = 2")
    os.utime(header, (0, 0))
    assert (sample.build(), sample.total()) == (OPS, 512)
    helpers.edit(torch / "include/ATen/ATen.h", "100", "200")
    assert (sample.build(), sample.total()) == (OPS, 1012)
    sample.write({"ops/Common.h": "constexpr int kTorch = 0, kOwn = 0;"})
    assert (sample.build(), sample.total()) == (OPS, 2)
    assert sample.build() == set()


def test_another_flag_compiler_or_torch_rebuilds_all(sample, torch, monkeypatch):
    wrapper = helpers.script("bin/g++", f'exec {shutil.which("g++")} "$@"')
    sample.build()
    for change in (
        lambda: monkeypatch.setenv("CXXFLAGS", "-DX -Wstrict-prototypes"),
        lambda: monkeypatch.setenv("CXX", str(wrapper)),
        lambda: helpers.edit(wrapper, '"$@"', '-DY "$@"'),
        lambda: helpers.edit(torch / "version.py", "9.1", "9.2"),
    ):
        change()
        assert sample.build() == OPS | {"Module"}
    assert "-Wstrict-prototypes" not in flags(sample)


def test_projects_share_the_header_and_a_pruned_one_is_made_again(sample, own_cache):
    sample.write({"Alone.cpp": "int alone() { return 1; }"})
    sample.build()
    other = type(sample)(Path("other").resolve())
    other.write({"Alone.cpp": "int alone() { return 1; }"})
    other.build()
    first, second = ({path.name for path in each.root.rglob("*.o")} for each in (sample, other))
    assert first == second != set()
    assert len([*own_cache.glob("*/entries/precompiled/*")]) == 1
    shutil.rmtree(own_cache)
    other.op(0, "return 0;")
    other.build()
    assert other.total() == 505


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("static int f() { return 1; }", "static int f() { return 2; }"),
        ("static int f(int = 0) { return 1; }", "static int f(long = 0) { return 2; }"),
        ("#define f() 1", "int f() { return 2; }"),
        ("enum { kA = 1 };\n#define f() kA", "enum { kA = 2 };\n#define f() kA"),
        (
            "namespace { int f() { return 1; } }",
            "namespace b { int f() { return 2; } }\nusing namespace b;",
        ),
    ],
)
def test_files_that_clash_keep_their_own_meaning(sample, first, second):
    sample.op(0, "return 10 * f();", first)
    sample.op(1, "return f();", second)
    sample.build()
    assert sample.total() == 404 + 12
    assert sample.build() == set()


def test_a_file_that_steers_torchs_headers_gets_no_precompiled_one(sample, torch):
    helpers.edit(
        torch / "include/ATen/ATen.h",
        "constexpr int kTorch = 100;",
        "#ifdef LIGHT\nconstexpr int kTorch = 0;\n#else\nconstexpr int kTorch = 100;\n#endif",
    )
    helpers.edit(sample.csrc / "ops/op3.cpp", "#include", "#define LIGHT\n#include")
    sample.build()
    assert sample.total() == 506


def test_an_error_names_the_users_file_and_line(sample):
    sample.op(4, "return nonsense;")
    with pytest.raises(CommandError, match=r"ops/op4.cpp:3:\d+: error") as caught:
        sample.build()
    assert "unity" not in str(caught.value)
    sample.op(4, "return 0;")
    assert (sample.build(), sample.total()) == ({"op4"}, 505)


def test_two_builds_at_once(sample):
    with ThreadPoolExecutor(2) as pool:
        results = sorted(pool.map(lambda _: len(sample.build()), range(2)))
    assert (results, sample.total()) == ([0, 7], 606)


def test_a_killed_build_leaves_nothing_running_or_half_made(sample, monkeypatch):
    here = Path.cwd()
    hang = f'case "$*" in *unity*) test -e {here}/go || {{ for a; do :; done; echo junk > "$a"; echo $$ > {here}/pid; sleep 600; }};; esac'
    monkeypatch.setenv(
        "CXX", str(helpers.script("bin/g++", f'{hang}\nexec {shutil.which("g++")} "$@"'))
    )
    monkeypatch.setenv("CCACHE_DISABLE", "1")
    code = f"from hotforge import npu_build; npu_build.build({str(sample.root)!r})"
    with subprocess.Popen([sys.executable, "-c", code]) as first:
        pid = helpers.pid_in("pid")
        first.kill()
    helpers.eventually(lambda: not helpers.alive(pid))
    Path("go").touch()
    sample.build()
    assert sample.total() == 606


@pytest.mark.parametrize(
    ("value", "debug"), [("on", True), ("Y", True), ("0", False), ("2", False)]
)
def test_debug(sample, monkeypatch, value, debug):
    monkeypatch.setenv("DEBUG", value)
    sample.build()
    assert {"-O0", "-g", "-DNDEBUG"} & {*flags(sample)} == (
        {"-O0", "-g"} if debug else {"-DNDEBUG"}
    )
    assert {
        "-std=c++20",
        "-DFROM_THE_BUILDER",
        "-D_GLIBCXX_USE_CXX11_ABI=1",
        "-Wno-return-type",
    } <= {*flags(sample)}
    assert "-Wno-macro-redefined" not in flags(sample)
    link = next(line for line in ninja_file(sample).splitlines() if "-ltorch_python" in line)
    assert (" -O0 -g " in link) == debug


@pytest.mark.requires("clang.cxx", "ccache")
def test_the_compiler_is_asked_what_it_is(sample, monkeypatch):
    monkeypatch.setenv(
        "CC", f"""ccache {helpers.script("x/mine", f'exec {shutil.which("clang")} "$@"')}"""
    )
    sample.build()
    assert ("-Wno-macro-redefined" in flags(sample), sample.total()) == (True, 606)


@pytest.mark.parametrize(
    ("variables", "gibibytes", "jobs"),
    [
        ({}, 256, 16),
        ({}, 7, 3),
        ({}, 1, 1),
        ({"MAX_JOBS": "5"}, 256, 5),
        ({"COMPILE_PARALLEL": "off"}, 256, 1),
    ],
)
def test_jobs_go_by_cpus_memory_and_switches(monkeypatch, variables, gibibytes, jobs):
    granted = {"cpus": 16, "memory": gibibytes << 30}
    results = {name: probes.Result(probes.Status.OK, value, "") for name, value in granted.items()}
    monkeypatch.setattr(probes, "probe_all", lambda names: results)
    monkeypatch.delenv("MAX_JOBS")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert compiler.max_jobs() == jobs


def test_cann_without_a_toolkit_or_stubs_is_explained(sample):
    sample.op(0, "return 0;", '#include "hccl/hccl.h"')
    with pytest.raises(MissingError, match="no toolkit and no stub"):
        sample.build()


@pytest.mark.parametrize("script", ["scripts/generate_code.sh", "generate_code.sh"])
def test_the_projects_own_generator_runs_only_when_its_inputs_change(sample, script):
    from hotforge import npu_build

    lines = "echo >> runs\ncp scripts/table torch_npu/csrc/aten/Table.h"
    helpers.script(sample.root / script, lines)
    sample.write({"../../scripts/table": "constexpr int kTable = 1;"})
    sample.op(0, "return kTable;", '#include "Table.h"')
    sample.build()
    assert (sample.build(), (sample.root / "runs").read_text()) == (set(), "\n")
    assert (npu_build.codegen(sample.root), sample.build()) == ([], set())
    (sample.root / "scripts/table").write_text("constexpr int kTable = 2;")
    assert ("op0" in sample.build(), sample.total()) == (True, 507)


def test_depfiles_with_any_names():
    rng = random.Random(4)
    for _ in range(200):
        names = ["/" + "".join(rng.choices("ab #$é':", k=6)) + "h" for _ in range(4)]
        escaped = (n.replace("$", "$$").replace(" ", "\\ ").replace("#", "\\#") for n in names)
        Path("deps").write_text("out.o: " + " \\\n ".join(escaped) + "\n")
        assert depfiles.read(Path("deps")) == names


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("import os,", "import absent,", "No module named 'absent'"),
        (', "-std=c++20"', "", "no C.. standard"),
    ],
)
def test_a_torch_whose_builder_gives_no_flags_is_refused(sample, torch, old, new, message):
    helpers.edit(torch / "utils/cpp_extension.py", old, new)
    with pytest.raises(MissingError, match=message):
        sample.build()
