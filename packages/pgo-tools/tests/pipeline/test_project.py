import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import zipfile
from pathlib import Path

import pytest

import helpers
from helpers import edit, python, with_proof
from hotforge import pgo
from hotforge.core import CommandError, HotforgeError, MissingError
from hotforge.pgo.artifacts.wheel import Wheel


def test_a_faster_build_is_delivered_with_its_bundle_and_report(build, tiny, compiler):
    before = helpers.contents(tiny)
    result = build(compiler=compiler, cflags="-DMARK=2", budget=None, out="my dist")
    assert (result.verdict, result.speedup, result.interval) == ("faster", 2, (2, 2))
    assert {*Path("my dist").resolve().iterdir()} == {
        result.artifact,
        result.profile,
        result.report,
        result.summary,
    }
    assert Wheel.read(result.artifact).native
    assert b"gcda" not in result.artifact.read_bytes()
    assert b"__llvm_prf" not in result.artifact.read_bytes()
    assert (result.profiled_functions, result.functions) == (3, 9)
    assert "faster: 2.000" in result.summary.read_text()
    assert helpers.contents(tiny) == before


@pytest.mark.slow
def test_a_slower_build_is_not_delivered(build):
    with pytest.raises(pgo.SlowerError, match="slower") as caught:
        build(cflags="-DMARK=0.5", budget=None)
    assert caught.value.result.speedup == 0.5
    assert {*Path("dist").resolve().iterdir()} == {
        caught.value.result.report,
        caught.value.result.summary,
    }


@pytest.mark.slow
@pytest.mark.parametrize("one_call", [False, True])
def test_the_profile_decides_the_code_although_paths_change(build, tiny, compiler, one_call):
    edit(tiny / "backend.py", "ONE_CALL = False", f"ONE_CALL = {one_call}")
    marks = set()
    for trained in ("left", "right"):
        result = build(compiler=compiler, train=python(f"tiny.{trained}(100000)"))
        assert not result.notes
        marks.add(helpers.mark_of(result.artifact))
    assert marks == {"1.0 left", "1.0 right"}


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["setuptools", "cmake", "meson"])
def test_the_profile_applies_under_real_back_ends(build, backend):
    source = helpers.project("real", backend)
    assert not build(source=source, **with_proof()).notes


@pytest.mark.slow
@pytest.mark.requires("linkers.lld", "gcc.cxx")
def test_cxx_and_lto(build, compiler):
    source = helpers.project("mixed", "setuptools")
    (source / "other.c").unlink()
    (source / "other.cpp").write_text(
        '#include <string>\nextern "C" long other(long v) { return std::to_string(v).size(); }\n'
    )
    result = build(source=source, compiler=compiler, lto=True, train=python("tiny.right(9999)"))
    assert any(flag.startswith("-flto") for flag in result.flags)
    assert result.profiled_functions >= 4


@pytest.mark.slow
@pytest.mark.requires("gcc")
def test_the_plain_build_has_the_projects_flags_alone_and_the_report_names_all_others(
    build, monkeypatch
):
    helpers.rig_gcc(monkeypatch, f'echo "$1 $COLLECT_GCC_OPTIONS $*" >> {Path.cwd()}/calls')
    result = build(lto=True, cflags="-fwrapv")
    lines = [line for line in Path("calls").read_text().splitlines() if "/core.c " in line]
    calls = [{*re.findall(r"'(-[^']*)'", line)} for line in lines if not line.startswith("-E")]
    of_the_driver = {"-dumpdir", "-dumpbase", "-dumpbase-ext"}
    plain, instrumented, optimised = (
        {
            flag
            for flag in call - of_the_driver
            if not flag.startswith(("-mtune", "-march=x86-64", "-mlittle", "-mabi"))
        }
        for call in calls
    )
    assert plain == {"-O2", "-fPIC", "-I", "-c", "-o"}
    assert plain | {"-fwrapv"} <= instrumented & optimised
    assert not any(re.search("march|fast", flag) for flag in optimised)
    names_a_file = re.compile("-fprofile-(note|prefix-path)=|-frandom-seed=")
    added = (flag for flag in optimised - plain if not names_a_file.match(flag))
    report = result.summary.read_text()
    assert [each for each in added if re.sub("=/[^=].*", "=PROFILE", each) not in report] == []


@pytest.mark.slow
def test_cflags_in_the_environment_reach_both_builds_and_a_weak_plain_build_is_named(
    build, monkeypatch
):
    monkeypatch.setenv("CFLAGS", "-O0 -DMARK=7")
    result = build(
        source=helpers.project("real", "setuptools"),
        eval=python("assert not tiny.optimised(); print(tiny.mark())"),
    )
    assert {*result.comparison.baseline_samples, *result.comparison.candidate_samples} == {7}
    assert "the plain build is not optimised" in result.notes[0]
    assert "$CFLAGS: `-O0 -DMARK=7`" in result.summary.read_text()


def test_commands_load_the_build_even_from_inside_the_checkout(build, tiny, monkeypatch):
    monkeypatch.chdir(tiny)
    monkeypatch.setenv("PYTHONPATH", str(tiny))
    Path("helper.py").write_text("COUNT = 1000")
    assert build(source=".", train=python("import helper; tiny.left(helper.COUNT)")).artifact


def test_an_eval_on_another_python_is_refused(build):
    with pytest.raises(HotforgeError, match="did not import it"):
        build(eval=f"{sys.executable} -c 'print(1)'")


@pytest.mark.slow
def test_without_eval_it_compares_on_all_training_and_says_so(build):
    result = build(eval=None, train=[python(f"print(tiny.left({n}))") for n in (100, 20)])
    assert (result.compared_on, {*result.comparison.baseline_samples}) == ("train", {120})
    assert "training command" in result.notes[0]


@pytest.mark.slow
def test_a_failed_check_gives_no_wheel(build):
    with pytest.raises(CommandError, match=r"(?s)check of the optimised build failed.*wrong sum"):
        build(check=python("raise SystemExit('wrong sum')"))
    assert not Path("dist").exists()


def test_requirements_and_their_scripts_run_in_the_builds_venv(build):
    Path("test_it.py").write_text("import tiny\ndef test_it(): assert tiny.left(500) == 500")
    assert build(requires="pytest", train="pytest -q test_it.py").profiled_functions == 3


@pytest.mark.slow
def test_a_compile_error_shows_the_compilers_words_and_the_log(build, tiny):
    (tiny / "other.c").write_text("long other(long value) { return missing_name; }")
    with pytest.raises(CommandError, match=r"(?s)missing_name.*Log: "):
        build()


@pytest.mark.slow
@pytest.mark.requires("gcc")
def test_a_profile_that_the_compiler_misses_is_loud(build, tiny, monkeypatch):
    helpers.rig_gcc(monkeypatch, 'case "$*" in *-fprofile-use*) set -- "$@" -DOTHER;; esac')
    edit(tiny / "core.c", "left_step(i);", "\n#ifdef OTHER\nif (i % 3)\n#endif\nleft_step(i);")
    with pytest.raises(HotforgeError, match=r"was not applied.* stale, in left"):
        build()


@pytest.mark.slow
def test_a_macro_that_changes_with_each_build_does_not_lose_a_bundles_profile(build, tiny):
    edit(tiny / "backend.py", '"-fPIC"', '"-fPIC", f"-DSTAMP={os.getpid()}"')
    assert not build(**with_proof(), profile=build().profile).notes


@pytest.mark.slow
def test_a_compiler_that_is_called_by_its_whole_path_is_seen(build, tiny):
    edit(tiny / "backend.py", 'CC = "cc"', f"CC = {shutil.which('cc')!r}")
    assert not build(**with_proof()).notes


@pytest.mark.slow
def test_a_compiler_may_be_a_script_that_calls_gcc_by_its_name(build):
    script = helpers.script("own/gcc", 'exec gcc -DMARK=3 "$@"')
    result = build(**with_proof() | {"compiler": str(script)}, timeout=60)
    assert helpers.mark_of(result.artifact) == "3.0 right"


@pytest.mark.slow
def test_a_binary_that_no_compiler_made_is_loud(build, tiny):
    include = sysconfig.get_path("include")
    helpers.output(
        "cc", "-shared", "-fPIC", "-I", include, "core.c", "other.c", "-o", "made", cwd=tiny
    )
    edit(
        tiny / "backend.py",
        "    compile_to(library)",
        '    library.write_bytes(Path("made").read_bytes())',
    )
    with pytest.raises(HotforgeError, match="hotforge saw no compiler make it"):
        build()


@pytest.mark.slow
@pytest.mark.requires("gcc")
def test_instrumentation_left_in_the_wheel_is_loud(build, tiny):
    edit(tiny / "backend.py", '"-shared"', '"-shared", "-Wl,-u,__gcov_init", "-lgcov"')
    with pytest.raises(HotforgeError, match="still has instrumentation"):
        build(compiler="gcc")


@pytest.mark.slow
def test_left_over_profiles_and_objects_are_not_used(build, tiny, compiler, monkeypatch):
    for name in ("core.gcda", "default.profraw", "core.o", "build/temp.linux/core.o"):
        (tiny / name).parent.mkdir(parents=True, exist_ok=True)
        (tiny / name).write_text("stale")
    monkeypatch.setenv("GCOV_PREFIX", str(tiny))
    monkeypatch.setenv("LLVM_PROFILE_FILE", str(tiny / "default.profraw"))
    before = helpers.contents(tiny)
    result = build(**with_proof(compiler))
    assert (result.profiled_functions, helpers.contents(tiny)) == (
        3 + (compiler == "clang"),
        before,
    )


def test_a_package_without_native_code_is_refused_before_any_build(build, tiny):
    for source in tiny.glob("*.c"):
        source.unlink()
    (tiny / "backend.py").write_text("raise SystemExit('must not run')")
    with pytest.raises(HotforgeError, match="has no native code"):
        build()


@pytest.mark.slow
@pytest.mark.requires("gcc")
def test_a_program_whose_only_source_is_a_grammar_is_built():
    source = helpers.write(
        "source",
        tool_y='#include <stdio.h>\nint main(void) { puts("1"); }\n',
        Makefile="tool: tool.c ; $(CC) -O2 $< -o $@\ntool.c: tool.y ; cp $< $@\n",
    )
    result = pgo.build(source, train="tool", metric="stdout", budget=0.01)
    assert helpers.output(result.artifact / "bin/tool") == "1"


@pytest.mark.slow
def test_a_pure_wheel_from_native_source_is_refused(build, tiny):
    edit(tiny / "backend.py", "library.read_bytes()", "b''")
    with pytest.raises(HotforgeError, match="which has no native code"):
        build()


def test_all_missing_tools_are_reported_at_once(build):
    with pytest.raises(MissingError, match=r"(?s)no-python.*no-cc"):
        build(python="no-python", compiler="no-cc")


@pytest.mark.requires("clang")
def test_llvm_profdata_of_another_version_is_refused(build, monkeypatch):
    other = helpers.script("llvm-profdata", "echo 'LLVM version 3.9.1'")
    monkeypatch.setenv("LLVM_PROFDATA", str(other))
    with pytest.raises(MissingError, match=r"needs llvm-profdata of version \d+.* is version 3"):
        build(compiler="clang")


@pytest.mark.requires("clang")
def test_a_missing_profile_runtime_is_reported_before_any_build(build, tiny):
    real = os.path.realpath(shutil.which("clang"))
    Path("resources").mkdir()
    own = subprocess.check_output([real, "-print-resource-dir"], text=True).strip()
    Path("resources/include").symlink_to(f"{own}/include")
    bare = helpers.script("bin/clang", f'exec {real} -resource-dir {Path.cwd()}/resources "$@"')
    Path("bin/llvm-profdata").symlink_to(Path(real).with_name("llvm-profdata"))
    (tiny / "backend.py").write_text("raise SystemExit('must not run')")
    with pytest.raises(MissingError, match="libclang-rt"):
        build(compiler=str(bare))


@pytest.mark.parametrize("kind", ["tar.gz", "zip"])
def test_an_sdist_as_source(build, tiny, kind):
    if kind == "zip":
        with zipfile.ZipFile("tiny.zip", "w") as archive:
            for path in tiny.rglob("*"):
                archive.write(path, path.relative_to(tiny.parent))
    else:
        with tarfile.open("tiny.tar.gz", "w:gz") as archive:
            archive.add(tiny, "tiny-1.0")
    assert build(source=f"tiny.{kind}").profiled_functions == 3


@pytest.mark.slow
def test_a_git_url_with_ref_and_subdirectory_as_source(build):
    source = helpers.project("repo/python")
    helpers.commit_all("repo")
    helpers.git("repo", "tag", "v1")
    (source / "core.c").write_text("broken")
    helpers.commit_all("repo")
    assert build(source=f"git+file://{source.parent}@v1#subdirectory=python").artifact


@pytest.mark.slow
def test_a_requirement_as_source(build):
    code = "import markupsafe as m; [m.escape('<a>' * n) for n in range(300)]; print(1)"
    result = build(source="markupsafe==3.0.2", train=f'python -c "{code}"', eval=None)
    assert result.artifact.name.lower().startswith("markupsafe-3.0.2-cp3")


@pytest.mark.slow
def test_paths_with_spaces_quotes_and_other_scripts(build, compiler, monkeypatch):
    odd = Path("it's 東京 $HOME: 100%").resolve()
    source = helpers.project(odd / "src")
    monkeypatch.setenv("HOTFORGE_CACHE_DIR", str(odd / "cache"))
    monkeypatch.chdir(odd)
    result = build(source=source, **with_proof(compiler))
    assert result.artifact.parent == odd / "dist"
