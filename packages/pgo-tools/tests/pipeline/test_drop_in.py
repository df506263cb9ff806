"""A default build behaves like the plain one also on inputs that training never saw."""

import re
from pathlib import Path

import pytest

import helpers
from helpers import output
from hotforge import pgo, probes
from hotforge.core import HotforgeError
from hotforge.pgo.artifacts import disassembly
from hotforge.pgo.pipeline.tuning import racing

pytestmark = [pytest.mark.requires("gcc"), pytest.mark.slow, pytest.mark.usefixtures("_any_speed")]

HEADERS = "#include <stdio.h>\n#include <stdlib.h>\n"
CHEAPER_WITH_CLANG = '#ifdef __clang__\n#define COST "1"\n#else\n#define COST "2"\n#endif\n'


def build(source, command=None, train="tool", **flags):
    return pgo.build(source, build=command, train=train, **{"budget": 0.01} | flags)


def instructions(program, function):
    listing = output("objdump", "-d", "--no-show-raw-insn", program)
    bodies = re.findall(rf"(?ms)^\w+ <{function}(?:\.\S+)?>:$(.*?)(?:\n\n|\Z)", listing)
    return {line.split()[1] for body in bodies for line in body.strip().splitlines()}


MODES = """
unsigned char bytes[4096];
struct record { long words[12]; } records[64];
%s void other_mode(long rounds) {
    for (long round = 0; round < rounds; round++) {
        for (int i = 0; i < 4096; i++) bytes[i] = bytes[i] * 3 + 1;
        records[round & 63] = records[(round * 7 + 1) & 63];
        records[0].words[0] = (unsigned long)records[1].words[round & 7] / 7;
    }
}
int main(int count, char **words) {
    unsigned long sum = 1;
    if (count > 1) other_mode(atol(words[1]));
    else for (long i = 0; i < 3000000; i++) sum = sum * 3 + (sum >> 7 & 1 ? i : 1);
    printf("%%lu\\n", sum + bytes[5]);
}
"""


@pytest.mark.skipif(output("uname", "-m") != "x86_64", reason="reads x86-64's instructions")
@pytest.mark.parametrize(
    ("kind", "train"),
    [
        ("static", ["tool"]),
        ("__attribute__((noinline))", ["tool"]),
        ("__attribute__((noinline))", ["tool", "tool 0"]),
    ],
    ids=["inlined", "never called", "called and left at once"],
)
def test_untrained_code_is_still_vectorised_and_not_made_small(compiler, kind, train):
    source = helpers.write("source", main_c=HEADERS + MODES % kind)
    result = build(source, "$CC -O3 main.c -o tool", train, compiler=compiler)
    used = instructions(result.artifact / "bin/tool", "(?:main|other_mode)")
    assert "paddb" in used
    assert not used & {"rep", "div"}


@pytest.mark.requires("rust.profdata")
def test_untrained_rust_is_not_made_small():
    code = """
#[no_mangle] #[inline(never)]
pub fn other_mode(records: &mut [[u64; 12]], rounds: usize) {
    for round in 0..rounds { records[round & 63] = records[(round * 7 + 1) & 63]; }
}
fn main() {
    let (mut records, mut sum) = ([[1; 12]; 64], 1u64);
    match std::env::args().nth(1) {
        Some(rounds) => other_mode(&mut records, rounds.parse().unwrap()),
        None => for i in 0..3000000 { sum = std::hint::black_box(sum ^ i); },
    }
    println!("{}", sum + records[3][3]);
}
"""
    source = helpers.write(
        "source",
        src__main_rs=code,
        Cargo_toml='[package]\nname = "tool"\nversion = "1.0.0"\nedition = "2021"\n',
    )
    used = instructions(build(source).artifact / "bin/tool", "other_mode")
    assert used
    assert "rep" not in used


ORDERED = {
    "first_cpp": '#include <string>\nstd::string folder = std::string("/etc/") + "a-name-too-long-to-be-kept-inline";\n',
    "second_cpp": '#include <string>\nextern std::string folder;\nstd::string settings = folder + "/settings";\n',
    "main_cpp": HEADERS
    + '#include <string>\nextern std::string settings;\nint main(int count, char **) { puts(count > 1 ? settings.c_str() : "work"); }\n',
}
SETTINGS = "/etc/a-name-too-long-to-be-kept-inline/settings"


@pytest.mark.parametrize(
    ("compiler", "command"),
    [
        (
            "gcc",
            "$CXX -O2 -c first.cpp second.cpp && $CXX -O2 -c main.cpp && $CXX -s first.o second.o main.o -o tool",
        ),
        ("clang", "$CXX -O2 first.cpp second.cpp main.cpp -o tool"),
    ],
)
def test_constructors_keep_their_order_under_lto(compiler, command):
    result = build(helpers.write("source", **ORDERED), command, compiler=compiler, lto=True)
    assert output(result.artifact / "bin/tool", "show") == SETTINGS
    assert {each.path: each.form for each in result.sources}["main.cpp"] == "merged"


def test_a_binary_that_training_never_ran_is_the_plain_one_in_every_build_from_the_bundle():
    source = helpers.write("source", **ORDERED)
    command = "$CXX -O2 -g first.cpp second.cpp main.cpp -o tool && $CXX -O2 -g -DHELPER first.cpp second.cpp main.cpp -O1 -o helper"
    result = build(source, command, lto=True, keep_plain=True)
    again = pgo.build(source, build=command, profile=result.profile, out="again", fresh=True)

    def content(tree, name):
        return (tree / "bin" / name).read_bytes()

    assert (
        content(result.artifact, "helper")
        == content(result.plain_artifact, "helper")
        == content(again.artifact, "helper")
    )
    assert (
        content(result.plain_artifact, "tool")
        != content(result.artifact, "tool")
        == content(again.artifact, "tool")
    )


def test_training_that_runs_nothing_which_is_installed_is_refused():
    code = HEADERS + "int main(void) { puts(NAME); }"
    source = helpers.write("source", main_c=code)
    command = (
        """$CC -O2 -DNAME='"a"' main.c -o $PREFIX/tool && $CC -O1 -DNAME='"b"' main.c -o bench"""
    )
    with pytest.raises(HotforgeError, match="did not load hotforge's build of tool"):
        build(source, command, "bench")


WITH_STATICS = {
    "mix_c": """
static unsigned state = 1;
static __thread unsigned calls;
__attribute__((noinline)) static unsigned mix(unsigned n) { calls++; return state = state * 31 + n; }
unsigned step(unsigned n) { return mix(n) >> 3; }
__attribute__((noinline)) unsigned other(unsigned n) { return mix(n + calls) ^ state; }
""",
    "main_c": HEADERS
    + """
unsigned step(unsigned), other(unsigned);
int main(void) {
    unsigned sum = 0;
    for (unsigned i = 0; i < 3000; i++) sum += step(i) + other(i);
    printf("%u\\n", sum);
}
""",
}


def test_a_merge_in_partitions_keeps_statics_to_itself_and_is_the_same_with_one_job(monkeypatch):
    """The second cache has a name that gcc's makefile for several jobs could not hold."""
    source, programs = helpers.write("source", **WITH_STATICS), []
    command = "$CC -O2 --param=lto-min-partition=1 mix.c main.c -o tool"
    for cache in ("cache", "it's $here"):
        monkeypatch.setenv("HOTFORGE_CACHE_DIR", str(Path(cache).resolve()))
        result = build(source, command, compiler="gcc")
        assert [each.form for each in result.sources] == ["merged", "merged"]
        assert " t mix.lto_priv" in output("nm", result.artifact / "bin/tool")
        programs.append((result.artifact / "bin/tool").read_bytes())
    assert programs[0] == programs[1]


RECURSIVE = {
    "leaf_c": "unsigned leaf(unsigned seed) { volatile char text[900]; text[seed & 511] = seed >> 3; return seed * 31 + text[seed & 511]; }",
    "main_c": HEADERS
    + """
unsigned leaf(unsigned), down(unsigned, unsigned);
unsigned (*volatile pointer)(unsigned, unsigned) = down;
static volatile unsigned left;
unsigned down(unsigned depth, unsigned seed) {
    seed = leaf(seed);
    if (depth) seed ^= NEXT(depth - 1, seed);
    left++;
    return seed;
}
int main(int count, char **words) {
    unsigned sum = 0, depth = count > 1 ? atoi(words[1]) : 20;
    for (unsigned i = 0; i < 300000 / depth; i++) sum += down(depth, i);
    printf("%u\\n", sum);
}
""",
}


@pytest.mark.parametrize("call", ["down", "pointer"])
def test_a_deep_input_still_fits_on_the_stack(compiler, call):
    command = f"$CC -O2 -s -DNEXT={call} main.c leaf.c -o tool"
    flags = {"lto": True} if compiler == "gcc" else {}
    result = build(
        helpers.write("source", **RECURSIVE), command, compiler=compiler, keep_plain=True, **flags
    )
    assert output(result.artifact / "bin/tool", "50000") == output(
        result.plain_artifact / "bin/tool", "50000"
    )


INLINED_BY_GCC = RECURSIVE | {
    "leaf_c": RECURSIVE["leaf_c"].replace("900", "200").replace("511", "127")
}


def test_only_the_source_of_a_recursion_steps_down_also_in_a_build_from_the_bundle():
    source = helpers.write("source", **INLINED_BY_GCC)
    command = "for f in *.c; do $CC -O2 -DNEXT=down -c $f; done; $CC *.o -o tool"
    result = build(source, command, compiler="gcc")
    main, leaf = sorted(result.sources, key=lambda each: each.path, reverse=True)
    assert (leaf.form, main.reason) == ("merged", "a recursion through down would take more stack")
    assert f"main.c: {main.reason}" in result.summary.read_text()
    again = build(source, command, profile=result.profile, out="again")
    assert (again.candidates, again.sources) == ((), result.sources)
    assert (again.artifact / "bin/tool").read_bytes() == (result.artifact / "bin/tool").read_bytes()


@pytest.mark.requires("clang", "linkers.lld")
def test_a_candidate_steps_down_before_the_one_race(monkeypatch):
    fields, race = [], racing.run
    monkeypatch.delenv("CC")
    monkeypatch.setattr(racing, "run", lambda *args: fields.append(args[1]) or race(*args))
    source = helpers.write("source", **INLINED_BY_GCC)
    build(source, "$CC -O2 -DNEXT=down main.c leaf.c -o tool", allocator="system", race=True)
    assert sorted(each.recipe.toolchain.family for each in fields[0]) == ["clang", "gcc"]
    assert any(each.recipe.hot for each in fields[0])


@pytest.mark.requires("clang", "linkers.lld")
def test_a_frame_that_grows_is_named_and_can_be_allowed():
    source = helpers.write("source", **RECURSIVE)
    helpers.edit(source / "main.c", "300000 /", "30000 /")

    def reasons(**flags):
        result = build(
            source, "$CC -O2 -DNEXT=down main.c leaf.c -o tool", compiler="clang", **flags
        )
        return {each.reason for each in result.sources} - {""}

    assert reasons() == {"a recursion through down would take more stack"}
    assert not reasons(max_stack_ratio=1000)


@pytest.mark.parametrize("target", ["x86_64-linux-gnu", "aarch64-linux-gnu"])
@pytest.mark.parametrize("flags", [["-O0"], ["-O2"], ["-O2", "-fstack-clash-protection"]])
@pytest.mark.requires("clang", "linkers.lld")
def test_frames_are_read_as_the_compiler_reports_them(target, flags):
    sizes = 8, 200, 5000, 70000
    code = "void use(void *);\n" + "".join(
        f"void f{n}(void) {{ char a[{n}]; use(a); use(a); }}\n" for n in sizes
    )
    source = helpers.write(".", frames_c=code) / "frames.c"
    clang = probes.probe("clang").value.path
    output(clang, f"--target={target}", *flags, "-w", "-fPIC", "-fstack-usage", "-c", source)
    output(
        clang,
        f"--target={target}",
        "-fuse-ld=lld",
        "-nostdlib",
        "-shared",
        "frames.o",
        "-o",
        "frames.so",
    )
    binary = disassembly.read(Path("frames.so").read_bytes())
    read = {binary.names[address]: code.frame for address, code in binary.functions.items()}
    for line in Path("frames.su").read_text().splitlines():
        place, size, _ = line.split("\t")
        assert read[place.rpartition(":")[2]] == pytest.approx(int(size), rel=0.07, abs=16)


@pytest.mark.parametrize(
    "winner", ["gcc", pytest.param("clang", marks=pytest.mark.requires("clang"))]
)
def test_a_call_reaches_the_programs_replacement_of_a_librarys_function(winner, monkeypatch):
    if winner == "clang":
        monkeypatch.delenv("CC")
    library = (
        HEADERS
        + 'void complain(void) { puts("library"); }\nlong work(long n) { if (n < 0) complain(); return n * 2; }'
    )
    program = (
        HEADERS
        + CHEAPER_WITH_CLANG
        + 'long work(long); void complain(void) { puts("program"); }\nint main(int c, char **w) { c > 2 ? puts(COST) : printf("%ld\\n", work(c > 1 ? -1 : 4)); }'
    )
    source = helpers.write("source", lib_c=library, main_c=program)
    command = "$CC -O2 -fPIC -shared lib.c -o libwork.so && $CC -O2 main.c -o tool -L. -lwork"
    result = build(source, command, eval="tool its cost", metric="stdout")
    assert result.compiler.startswith(winner)
    assert {each.path: each.form for each in result.sources} == {
        "lib.c": "merged",
        "main.c": "merged",
    }
    assert output(result.artifact / "bin/tool", "bad").split() == ["program", "-2"]
    assert ("-fsemantic-interposition" in result.summary.read_text()) == (winner == "clang")


def test_the_build_starts_beside_an_older_library(monkeypatch):
    for name, code in (
        ("new", "int version(void) { return 2; } int added(void) { return 7; }"),
        ("old", "int version(void) { return 1; }"),
    ):
        folder = helpers.write(name, lib_c=code)
        output("cc", "-shared", "-fPIC", folder / "lib.c", "-o", folder / "libsystem.so")
    source = helpers.write(
        "source",
        main_c=HEADERS
        + 'int version(void), added(void); int main(void) { printf("%d\\n", version() > 1 ? added() : 0); }',
    )
    monkeypatch.setenv("LD_LIBRARY_PATH", str(Path("new").resolve()))
    result = build(source, "$CC -O2 main.c -o tool -L$LD_LIBRARY_PATH -lsystem")
    assert output(result.artifact / "bin/tool", env={"LD_LIBRARY_PATH": "old"}) == "0"


def test_new_still_throws_with_the_slabs():
    code = (
        HEADERS
        + """#include <new>
int main(int count, char **words) {
    std::set_new_handler([] { puts("handler"); std::set_new_handler(nullptr); });
    try { delete[] *(char *volatile *)&(words[0] = new char[count > 1 ? -1UL / 4 : 1]); } catch (std::bad_alloc &) { puts("thrown"); }
    puts(count > 1 && !(words[0] = new (std::nothrow) char[-1UL / 4]) ? "null" : "fits");
}"""
    )
    result = build(
        helpers.write("source", main_cpp=code), "$CXX -O2 main.cpp -o tool", allocator="slabs"
    )
    assert output(result.artifact / "bin/tool", "large").split() == ["handler", "thrown", "null"]


@pytest.mark.requires("clang")
def test_sums_that_omp_simd_may_reorder_stay_as_they_are(monkeypatch):
    monkeypatch.delenv("CC")
    adding = 'float sum(float *x, int n) { float s = 0;\n_Pragma("omp simd reduction(+:s)")\nfor (int i = 0; i < n; i++) s += x[i]; return s; }'
    program = (
        HEADERS
        + 'float sum(float *, int), x[4096];\nint main(int c, char **w) { for (int i = 0; i < 4096; i++) x[i] = 1.f / (i + 1); printf("%a\\n", sum(x, c > 1 ? 4096 : 1)); }'
    )
    command = "$CC -O2 -fopenmp-simd -c sum.c && $CC -O2 -fopenmp-simd -c main.c && $CC main.o sum.o -o tool"
    result = build(helpers.write("source", sum_c=adding, main_c=program), command, keep_plain=True)
    assert output(result.artifact / "bin/tool", "all") == output(
        result.plain_artifact / "bin/tool", "all"
    )
    assert {each.path: each.form for each in result.sources} == {
        "sum.c": "plain",
        "main.c": "merged",
    }
    assert "sum.c: the order of its `omp simd` sums" in result.summary.read_text()


@pytest.mark.requires("clang")
def test_the_flags_that_the_project_would_give_another_compiler_play_no_part(monkeypatch):
    monkeypatch.delenv("CC")
    refusal = "#ifdef __FAST_MATH__\n#error\n#endif\n"
    program = 'int main(int c, char **w) { puts(c > 1 ? COST : "work"); }'
    source = helpers.write("source", main_c=HEADERS + refusal + CHEAPER_WITH_CLANG + program)
    command = "$CC -O2 $($CC --version | grep -q clang && echo -ffast-math) main.c -o tool"
    assert build(source, command, eval="tool cost", metric="stdout").compiler.startswith("clang")


@pytest.mark.parametrize(("level", "note"), [("", "is not optimised"), ("-Os", "for size")])
def test_a_project_with_a_slow_optimisation_level_is_told_so(level, note):
    source = helpers.write("source", main_c=HEADERS + 'int main(void) { puts("work"); }')
    notes = build(source, f"$CC {level} main.c -o tool").notes
    assert any(note in each for each in notes)
