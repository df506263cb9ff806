"""`init` builds a project, and takes its benchmarks or tests."""

import json
import shutil
import tomllib
from pathlib import Path

import pytest

import helpers

pytestmark = [pytest.mark.requires("gcc"), pytest.mark.slow]
BENCHMARK = '#include "../steps.h"\nint main(void) { return !walk(1, 100000); }'


def project(system, **added):
    source = helpers.program(system)
    helpers.write(source, benchmarks__bench_c=BENCHMARK)
    for name, text in added.items():
        with (source / name.replace("_", ".")).open("a") as stream:
            stream.write(text)
    return source


def written(hotforge, source):
    hotforge("init", "--project", source)
    text = (source / "hotforge.toml").read_text()
    return tomllib.loads(text)["pgo"], text


def test_a_benchmark_behind_an_option_is_preferred_to_tests(hotforge):
    added = """enable_testing()
        add_test(NAME self COMMAND selftest)
        option(COUNTER_BENCHMARKS "Build them" OFF)
        if(COUNTER_BENCHMARKS)
          add_executable(speed EXCLUDE_FROM_ALL benchmarks/bench.c)
          target_link_libraries(speed steps)
        endif()"""
    found, text = written(hotforge, project("cmake", CMakeLists_txt=added))
    option = ["-DCOUNTER_BENCHMARKS=ON"]
    assert found == {"option": option, "also-build": ["speed"], "train": ["speed"]}
    assert "stand-in" not in text
    assert "never runs bin/counter, which" in text


def test_a_benchmark_that_fails_gives_way_to_tests_and_the_settings_say_so(hotforge):
    added = "benchmark('b', executable('bench', 'fails.c'))\n"
    added += "test('t', executable('checks', 'selftest.c', link_with: steps))"
    source = project("meson", meson_build=added, fails_c="int main(void) { return 2; }")
    found, text = written(hotforge, source)
    assert found["train"][0].startswith("meson test -C")
    assert "Not used: `bench` failed" in text
    assert "poor stand-in for real work" in text


def test_automakes_tests_are_built_with_the_project(hotforge):
    added = "check_PROGRAMS = selftest\nselftest_SOURCES = selftest.c steps.c\n"
    added += "TESTS = selftest run.sh\n"
    source = helpers.program("autotools")
    (source / "Makefile.am").write_text((source / "Makefile.am").read_text() + added)
    helpers.script(source / "run.sh", "./counter left 9")
    found, _ = written(hotforge, source)
    assert found == {
        "also-build": ["check TESTS="],
        "train": ['make -s -C "$HOTFORGE_BUILD" check'],
    }


@pytest.mark.usefixtures("_any_speed")
def test_tests_that_run_a_program_where_it_was_linked_train_the_installed_one(
    hotforge, monkeypatch
):
    monkeypatch.chdir(project("make", Makefile="test: counter\n\t./counter left 100000\n"))
    monkeypatch.setenv("HOTFORGE_CACHE_DIR", f"{Path.cwd()}/.cache")  # As in a CI job.
    written(hotforge, Path.cwd())
    result = json.loads(hotforge("pgo.build", "--budget", "0.01", "--json").stdout)
    assert helpers.output(f"{result['artifact']}/bin/counter", "cold") == "right"
    assert not any("edited" in note for note in result["notes"])


def test_a_goal_that_compiles_its_own_copy_is_no_training(hotforge):
    added = "bench:\n\t$(CC) benchmarks/bench.c steps.c -o b && ./b\n"
    refused = hotforge("init", "--project", project("make", Makefile=added), status=2).stderr
    assert "compiles each time that it runs" in refused
    assert "`b` runs none of the programs and libraries that are delivered" in refused


@pytest.mark.requires("rust.profdata")
def test_cargos_tests_serve_where_its_benchmarks_never_run_the_program(hotforge):
    source = Path(shutil.copytree(helpers.PROJECTS / "cargo", "crate"))
    run = 'std::process::Command::new(env!("CARGO_BIN_EXE_counter")).status().unwrap();'
    helpers.write(
        source,
        benches__walk_rs="#[test] fn walk() { steps::walk(true, 9); }",
        tests__cli_rs=f"#[test] fn runs() {{ {run} }}",
    )
    found, text = written(hotforge, source)
    assert found["also-build"] == ["--test=*"]
    assert "runs none of the programs and libraries that are delivered" in text
