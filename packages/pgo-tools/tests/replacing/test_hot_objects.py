"""A candidate is the plain build with its hot objects replaced, and means what that one means."""

import os
import re
from pathlib import Path

import pytest

import helpers
from helpers import output
from hotforge import pgo
from hotforge.pgo.artifacts import disassembly
from hotforge.pgo.artifacts.call_graph import CallGraph

pytestmark = [pytest.mark.requires("gcc"), pytest.mark.slow, pytest.mark.usefixtures("_any_speed")]

MAIN = r"""
#include <stdio.h>
unsigned step(unsigned), cold(void);
%s
int main(int count, char **words) {
    unsigned sum = 1;
    if (count > 1) return printf("%%u\n", cold()) < 0;
    for (long i = 0; i < 30000000; i++) sum = step(sum) + sum / (i | 1);
    printf("%%u\n", sum);
}
"""
STEP = "unsigned step(unsigned x) { return x / (x >> 20 | 3) + 12345; }\n"
COLD = "unsigned cold(void) { return 7; }\n"
COMPILE = "gcc -O2 -c main.c step.c cold.c"
LINK = "gcc main.o step.o cold.o -o tool"


def build(command=f"{COMPILE} && {LINK}", main="", step="", compiler="gcc"):
    source = helpers.write("source", main_c=MAIN % main, step_c=STEP + step, cold_c=COLD)
    return pgo.build(source, build=command, train="tool", compiler=compiler, budget=0.01)


def forms(result):
    return {os.path.basename(each.path): each.form for each in result.sources}


def calls_step(result):
    return re.search(r"call.*<step>", output("objdump", "-d", result.artifact / "bin/tool"))


def test_the_project_is_built_once_and_only_its_hot_sources_are_merged():
    count = Path("builds").absolute()
    result = build(f"echo >>{count}; env -i PATH=/usr/bin:/bin {COMPILE} && {LINK}")
    assert count.read_text() == "\n"
    assert forms(result) == {"main.c": "merged", "step.c": "merged"}
    assert not calls_step(result)
    assert output(result.artifact / "bin/tool", "cold") == "7"


def test_a_source_without_lto_stays_a_boundary():
    result = build(f"{COMPILE} && gcc -O2 -fno-lto -c step.c && {LINK}")
    assert forms(result) == {"main.c": "merged", "step.c": "alone"}
    assert calls_step(result)


def test_a_wrapped_call_still_reaches_its_wrapper():
    wrapper = "unsigned __wrap_cold(void) { return 8; }"
    result = build(f"{COMPILE} && {LINK} -Wl,--wrap=cold", main=wrapper)
    assert forms(result)["main.c"] == "alone"
    assert output(result.artifact / "bin/tool", "cold") == "8"


def test_a_source_with_a_named_section_is_not_merged():
    result = build(step='__attribute__((section("table"), used)) static int entry = 1;')
    assert forms(result)["step.c"] == "alone"


def test_a_payload_that_follows_the_link_is_kept():
    result = build(f"{COMPILE} && {LINK} && printf PAYLOAD >>tool")
    assert (result.artifact / "bin/tool").read_bytes().endswith(b"PAYLOAD")
    assert not calls_step(result)


def test_a_partial_link_and_a_static_library_lead_to_the_hot_objects():
    steps = (
        "ld -r step.o cold.o -o both.o && ar rc libboth.a both.o && gcc main.o libboth.a -o tool"
    )
    result = build(f"{COMPILE} && {steps}")
    assert forms(result).keys() == {"main.c", "step.c"}
    assert output(result.artifact / "bin/tool", "cold") == "7"


def test_cxx_in_a_static_library_is_merged_though_lto_finds_that_it_never_throws():
    source = helpers.write(
        "source",
        main_cc=MAIN % "",
        step_cc="""unsigned part(unsigned); struct Guard { ~Guard() { asm(""); } };
        unsigned step(unsigned x) { Guard guard; return part(x) / (x >> 20 | 3); }""",
        part_cc=STEP.replace("step", "part") + COLD,
    )
    command = "g++ -O2 -c *.cc && ar rc libs.a step.o part.o && g++ main.o libs.a -o tool"
    result = pgo.build(source, build=command, train="tool", compiler="gcc", budget=0.01)
    assert forms(result) == dict.fromkeys(["main.cc", "step.cc", "part.cc"], "merged")


@pytest.mark.parametrize("debug", ["", "-g"])
def test_line_tables_do_not_make_the_counts_of_nested_endless_loops_stale(compiler, debug):
    loops = """unsigned cold(void);
    unsigned step(unsigned x) {
        for (;;) { x /= x >> 20 | 3; if (cold()) return x; for (;;) if (cold()) break; }
    }"""
    source = helpers.write("source", main_c=MAIN % "", step_c=loops, cold_c=COLD)
    command = f"$CC -O2 {debug} -c *.c && $CC *.o -o tool"
    result = pgo.build(source, build=command, train="tool", compiler=compiler, budget=0.01)
    assert result.profiled_share == 1


def test_a_call_that_wipes_memory_stays():
    wipe = "void wipe(char *p, unsigned long n) { __builtin_memset(p, 0, n); }"
    user = (
        "void wipe(char *, unsigned long);"
        "void use(void) { char key[64]; fgets(key, 64, stdin); wipe(key, 64); }"
    )
    result = build(main=user, step=wipe)
    listing = output("objdump", "--disassemble=use", result.artifact / "bin/tool")
    assert forms(result)["step.c"] == "merged"
    assert "<wipe>" in listing


@pytest.mark.requires("clang", "linkers.lld")
def test_an_attribute_that_clang_ignores_rules_it_out(monkeypatch):
    monkeypatch.delenv("CC")
    header = 'struct __attribute__((scalar_storage_order("big-endian"))) header { int n; };'
    result = build(main=header, step=header, compiler=None)
    assert result.compiler.startswith("gcc")
    assert any("scalar_storage_order" in note for note in result.notes)


def test_a_cycle_of_tail_calls_that_becomes_calls_is_found():
    Path("a.c").write_text(
        "int odd(int), even(int); int (*next[2])(int) = {odd, even};"
        "int odd(int n) { return n ? next[n & 1](n - 1) : 0; }"
        "int even(int n) { return n ? next[n >> 1 & 1](n - 2) : 1; }"
        "int main(int n, char **words) { return odd(n); }"
    )

    def graph(*flags):
        output("gcc", "-O2", *flags, "a.c")
        return CallGraph([disassembly.read(Path("a.out").read_bytes())])

    plain = graph()
    assert not [*plain.lost_tail_calls(graph("-O3"))]
    assert {*plain.lost_tail_calls(graph("-fno-optimize-sibling-calls"))} == {"odd", "even"}
