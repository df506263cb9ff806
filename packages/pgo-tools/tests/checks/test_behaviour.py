from pathlib import Path

import pytest

import helpers
from hotforge.core import HotforgeError

pytestmark = pytest.mark.slow

HEADERS = "#include <time.h>\n#include <unistd.h>\n#include <sys/stat.h>\n"


@pytest.fixture
def with_code(build_program):
    """Builds the counter with more C in its training. CHANGED is 1 in all but the plain build."""

    def call(code, **changes):
        source = helpers.program("make")
        helpers.edit(
            source / "main.c",
            "int main",
            f"{HEADERS}#ifndef CHANGED\n#define CHANGED 0\n#endif\nint main",
        )
        helpers.edit(
            source / "main.c", "    return 0;", f"    if (argc == 3) {{ {code} }}\n    return 0;"
        )
        return build_program(source, cflags="-DCHANGED=1", **changes)

    return call


def finding(result, name):
    return next(each for each in result.checks if each.name == name)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (
            'printf("%d: sum %d\\n", getpid(), CHANGED);',
            r"(?s)standard output differs.*plain: .*sum 0.*optimised: .*sum 1",
        ),
        ('fprintf(fopen("result", "w"), "%d", CHANGED);', "result differs"),
        (
            'mkdir("t", 0777); FILE *f = fopen("t/r", "w"); fprintf(f, "%d", CHANGED); fclose(f); system("rm -rf d; mv t d");',
            "d/r differs",
        ),
        ('if (!CHANGED) fopen("result", "w");', "does not write result"),
        ('if (CHANGED) fopen("more", "w");', "only the optimised build writes more"),
        (
            'if (CHANGED && !getenv("GCOV_PREFIX") && !getenv("LLVM_PROFILE_FILE")) return 3;',
            "optimised build failed with exit status 3",
        ),
        (
            "char *p = malloc(CHANGED * 60000000 + 1); for (int i = 0; i <= CHANGED * 60000000; i += 999) *(volatile char *)(p + i) = 1;",
            r"(?s)needs a peak of 6\d.*--max-memory-ratio",
        ),
    ],
    ids=["stdout", "file", "renamed folder", "missing file", "extra file", "exit status", "memory"],
)
def test_a_build_that_behaves_otherwise_is_not_delivered(with_code, code, message):
    with pytest.raises(HotforgeError, match=message) as caught:
        with_code(code)
    assert caught.value.exit_status == 1
    assert not Path("dist").exists()


def test_times_process_ids_and_a_growing_log_are_no_difference(with_code):
    """The optimised build takes half the time, by both clocks."""
    code = """
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (volatile long i = 0; i < (CHANGED ? 1 : 2) * 50000000; i++);
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("process %d at %ld\\n", getpid(), (long)time(0));
    printf("wall %.1f\\n", end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) / 1e9);
    printf("processor %.1f\\n", (double)clock() / CLOCKS_PER_SEC);
    fprintf(fopen("log", "a"), "ran %s\\n", argv[0]);
    """
    result = with_code(code)
    assert finding(result, "behaviour").status == "passed"
    assert "1 written file" in finding(result, "behaviour").detail
    assert not result.notes


def test_the_tolerances_can_be_widened(with_code):
    code = 'printf("built by compiler %d\\n", CHANGED); memset(malloc(CHANGED * 30000000), argc, CHANGED * 30000000); __asm__("" ::: "memory");'
    result = with_code(
        code.replace("memset(", "char *volatile p; memset(p = "),
        ignore_output="built by",
        max_memory_ratio=100,
    )
    assert "--ignore-output leaves out 1 line" in finding(result, "behaviour").detail
    assert result.peak_memory > result.plain_peak_memory + 25_000_000


def test_what_cannot_be_compared_is_reported(with_code):
    result = with_code('char name[30]; sprintf(name, "out-%d", getpid()); fopen(name, "w");')
    assert finding(result, "behaviour").status == "unverified"
    assert "whose name varies" in result.notes[0]


def test_a_candidate_that_is_out_gives_way_to_the_one_without_lto(build_program, monkeypatch):
    helpers.rig_gcc(monkeypatch, 'case "$*" in *-flto*) set -- "$@" -DWRONG;; esac')
    source = helpers.program("make")
    helpers.edit(
        source / "steps.c",
        "    return count;",
        "#ifdef WRONG\n    count++;\n#endif\n    return count;",
    )
    result = build_program(source)
    assert [each.status for each in result.candidates] == ["failed", "chosen"]
    assert not any("lto" in flag for flag in result.flags)
    assert "100001" in result.report.read_text()
