"""`pgo.hotspots` names the lines that take the time, and what they spend it in."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import helpers
from hotforge import pgo

pytestmark = [pytest.mark.requires("gcc"), pytest.mark.slow]

MAIN = r"""#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include "mix.h"
void *volatile kept;
int main(int count, char **words) {
    unsigned long sum = count;
    for (long i = 0; i < 20000000; i++) { /* <script>document.title = "ran"</script> */
        sum = mix(sum, i); /* inlined */
    }
    for (int i = 0; i < 4000000; i++)
        free(kept = malloc(2000)); /* allocates */
    for (int i = 0; i < 1000000; i++)
        sum += getppid() < 0; /* asks the kernel */
    printf("%lu\n", sum);
}
"""
MIX = """static inline unsigned long mix(unsigned long sum, long i) {
    return sum / (i % 7 + 1) + sum * 31 + i; /* divides */
}
"""


def line_with(found, words):
    return next(each for each in found.lines if words in each.text)


def of_program(compiler="gcc", flags="", **settings):
    source = helpers.write("my sources", main_c=MAIN, mix_h=MIX)
    build = f"$CC -O2 {flags} main.c -s -o tool"
    return pgo.hotspots(source, build=build, train="tool", compiler=compiler, **settings)


def test_time_goes_to_the_line_that_causes_it(compiler):
    found = of_program(compiler, "-ffile-prefix-map=/=/elsewhere/")
    inner, outer = line_with(found, "divides"), line_with(found, "inlined")
    assert (inner.path, inner.line, inner.function, inner.runs) == ("mix.h", 2, "mix", 20_000_000)
    assert outer.share >= inner.share > 0.05
    assert line_with(found, "allocates").causes[0].kind == "allocator"
    assert ("getppid", "system call") in [
        (each.name, each.kind) for each in line_with(found, "asks the kernel").causes
    ]
    loop = next(each for each in found.loops if each.line == 8)
    assert (loop.last_line, loop.share >= outer.share) == (9, True)
    shares = [each.share for each in found.findings]
    assert shares == sorted(shares, reverse=True)
    assert any(e.line == 12 and "Allocate once" in e.suggestion for e in found.findings)


def test_a_static_program_has_lines_without_callers():
    helpers.require_programs("perf")
    assert line_with(of_program(flags="-static"), "divides").share > 0.05


def test_the_report_shows_source_as_text_in_a_browser(tmp_path):
    helpers.require_programs("chromium")
    found = of_program()
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    quiet += ["--disable-quic", "--no-first-run", "--host-resolver-rules=MAP * ~NOTFOUND"]
    page = helpers.output(
        *("chromium", "--headless", "--disable-gpu", f"--user-data-dir={tmp_path}/browser"),
        *(quiet + ["--no-sandbox"] * (os.geteuid() == 0)),
        *("--dump-dom", found.report.as_uri()),
        stderr=subprocess.DEVNULL,
    )
    assert "where the time goes</title>" in page
    assert "&lt;script&gt;" in page
    assert not re.search(r"<script|\b(src|href)=\"(?!#)", page)
    assert 'id="mix.h:2"' in page
    assert re.search(r'<div title="main: \d', page)
    profile = json.loads(found.samples.read_text())
    names = {node["id"]: node["callFrame"]["functionName"] for node in profile["nodes"]}
    assert "mix" in {names[each] for each in profile["samples"]}
    assert len(profile["timeDeltas"]) == len(profile["samples"])


def test_simulation_tells_a_branch_that_cannot_be_predicted():
    helpers.require_programs("valgrind")
    main = r"""#include <stdio.h>
    volatile unsigned odd, even;
    int main(void) {
        for (unsigned i = 0, x = 1; i < 3000000; i++) {
            x = x * 1103515245 + 12345;
            if (x >> 31) /* either way */
                odd++;
            else
                even--;
        }
        printf("%u\n", odd);
    }
    """
    source = helpers.write("source", main_c=main)
    found = pgo.hotspots(source, build="gcc -O1 main.c -o tool", train="tool", simulate=True)
    assert found.events == "simulated"
    assert "branches are mispredicted, most in line 6" in found.findings[0].evidence


def test_templates_are_charged_to_the_caller_under_a_short_name():
    main = r"""#include <algorithm>
    #include <cstdio>
    #include <vector>
    int main() {
        std::vector<unsigned> numbers(1500000);
        unsigned x = 1;
        for (auto &each : numbers) each = x = x * 1103515245 + 12345;
        std::sort(numbers.begin(), numbers.end());
        std::printf("%u\n", numbers[9]);
    }
    """
    source = helpers.write("source", main_cc=main)
    found = pgo.hotspots(source, build="g++ -O2 main.cc -o tool", train="tool")
    assert (found.lines[0].path, found.lines[0].line) == ("main.cc", 8)
    assert found.lines[0].causes[0].name == "std::sort<>"
    assert any(each.path.startswith("/") and each.text for each in found.lines)


def test_fortran_has_lines():
    helpers.require_programs("gfortran")
    main = """program tool
      integer(8) :: i, total = 1
      do i = 1, 20000000
        total = total / (mod(i, 7_8) + 2) + i
      end do
      print *, total
    end program
    """
    source = helpers.write("source", main_f90=main)
    found = pgo.hotspots(source, build="gfortran -O2 main.f90 -o tool", train="tool")
    assert (found.lines[0].line, found.lines[0].runs // 1000) == (4, 20_000)
    assert (found.loops[0].line, found.loops[0].last_line) == (3, 5)


@pytest.mark.requires("rust")
def test_rust_has_lines():
    main = """fn main() {
        let mut total = std::env::args().count() as u64;
        for i in 0..30_000_000u64 {
            total = total / (i % 7 + 2) + i;
        }
        println!("{total}");
    }
    """
    manifest = '[package]\nname = "tool"\nversion = "1.0.0"\nedition = "2021"\n'
    manifest += "[profile.release]\nstrip = true\n"
    found = pgo.hotspots(
        helpers.write("source", src__main_rs=main, Cargo_toml=manifest), train="tool"
    )
    assert (found.lines[0].path, found.lines[0].line) == ("src/main.rs", 4)


def test_cython_leads_back_to_its_source_with_its_calls_into_python():
    source = shutil.copytree(helpers.PROJECTS / "cython", "source")
    code = "def names(int n):\n    found = {}\n    for i in range(n):\n        found[str(i % 999)] = i\n"
    Path(source, "collatz.pyx").write_text(code)
    found = pgo.hotspots(source, train="python -c 'import collatz; collatz.names(3000000)'")
    assert (found.lines[0].path, found.lines[0].line) == ("collatz.pyx", 4)
    assert "PyDict_SetItem" in [each.name for each in found.calls if each.kind == "python"]


@pytest.mark.usefixtures("_any_speed")
def test_a_winner_has_lines_in_its_report_and_none_in_its_binary(compiler):
    source = helpers.write("source", main_c=MAIN.replace("000000;", "00000;"), mix_h=MIX)
    build = "gcc -O2 main.c -o tool"
    result = pgo.build(source, build=build, train="tool", compiler=compiler, budget=0.01)
    assert line_with(result.hotspots, "divides").line == 2
    assert 'id="mix.h:2"' in result.report.read_text()
    assert b".debug_line" not in (result.artifact / "bin/tool").read_bytes()
