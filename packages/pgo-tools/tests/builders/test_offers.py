"""What is read from build files, before `init` tries it."""

import random
import shlex
from pathlib import Path

import pytest

import helpers
from hotforge.pgo.builders import SYSTEMS

FILES = {
    "cmake": {
        "CMakeLists.txt": """option(X_BUILD_BENCHMARKS "Time (it) \\"all\\"" OFF)
            OPTION(X_WITHOUT_TESTS "None" ON)
            option(X_TEST_WITH_VALGRIND "Slow" OFF)
            # option(OLD_BENCH "Gone" OFF)
            add_subdirectory(perf EXCLUDE_FROM_ALL)
            add_executable(tool EXCLUDE_FROM_ALL tool.c)""",
        "perf/CMakeLists.txt": "add_executable(speed speed.c)",
    },
    "meson": {
        "meson_options.txt": "option('benchmarks', description: '(a)', type: 'feature',\n"
        "value: 'disabled')\noption('tests', type: 'boolean', value: true)",
        "meson.build": "benchmark('a', a)\n# test('b', b)",
    },
    "autotools": {
        "configure.ac": "AC_ARG_ENABLE([bench], [--enable-bench])\n"
        "AC_ARG_ENABLE(tests, [--disable-tests])",
        "my tools/Makefile.am": "EXTRA_PROGRAMS = tool \\\n  bench_a $(MORE)",
    },
    "make": {"Makefile": "benchflags := 1\nbench-clean:\nbench.o: x\nbenchmark: x\ntest: y"},
    "cargo": {"Cargo.toml": "", "benches/a.rs": ""},
}
EXPECTED = {
    "cmake": (["-DX_BUILD_BENCHMARKS=ON", "speed"], ["-DX_WITHOUT_TESTS=OFF"]),
    "meson": (["-Dbenchmarks=enabled", "meson-benchmark-prereq"], []),
    "autotools": (["--enable-bench", "-C 'my tools' bench_a"], ["check TESTS="]),
    "make": (["benchmark"], ["test"]),
    "cargo": (["--bench=*"], []),
}


def offers(system, files):
    for name, text in files.items():
        helpers.script(name, "").write_bytes(text)
    return [SYSTEMS[system].offer(Path(), [*files], kind) for kind in ("benchmarks", "tests")]


@pytest.mark.parametrize("system", FILES)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_options_and_targets_of_benchmarks_and_tests(system, newline):
    found = offers(system, {n: t.replace("\n", newline).encode() for n, t in FILES[system].items()})
    assert tuple([*each.option, *each.also_build] for each in found) == EXPECTED[system]


@pytest.mark.parametrize("system", FILES)
def test_no_damage_to_a_build_file_puts_shell_code_in_an_offer(system):
    chance = random.Random(27)
    for _ in range(60):
        files = {name: bytearray(text.encode()) for name, text in FILES[system].items()}
        for text in files.values():
            for _ in range(4):
                text.insert(chance.randint(0, len(text)), chance.choice(b";`&\xff\0'\"()\n "))
        for each in offers(system, files):
            words = [*each.option, *(w for line in each.also_build for w in shlex.split(line))]
            assert not {*";`'\"\0\n"} & {*"".join(words)}
            assert not any("`" in command for command in each.commands)
