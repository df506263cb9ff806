import subprocess
from pathlib import Path

import pytest

import helpers
from helpers import output
from hotforge import pgo
from hotforge.pgo import assets
from hotforge.pgo.exporting import exporting
from hotforge.pgo.remedies.allocators import WRAP_MMAP, huge_page_mode
from hotforge.pgo.settings import ExportSettings

pytestmark = [pytest.mark.requires("gcc"), pytest.mark.one_python]
WITH_HUGE_PAGES = [assets.FOLDER / "heap.c", "-DGLIBC", "-DHUGE_PAGES=1", WRAP_MMAP]


@pytest.mark.parametrize("flags", [[], ["-D_FILE_OFFSET_BITS=64", "-flto"], ["-static"]])
def test_memory_on_huge_pages_behaves_as_any_that_mmap_gives(flags):
    source = Path(__file__).with_name("arenas.c")
    output("gcc", "-O2", "-pthread", *flags, source, *WITH_HUGE_PAGES, "-o", "program")
    assert output("./program") == "1 0 0"


def test_a_program_that_wraps_mmap_itself_keeps_its_wrapper():
    code = (
        "#include <stdio.h>\nlong mmap(void);\nlong __wrap_mmap(void) { return 7; }\n"
        'int main(void) { printf("%ld", mmap()); }\n'
    )
    source = helpers.write("source", main_c=code)
    output("gcc", source / "main.c", *WITH_HUGE_PAGES, "-o", "program")
    assert output("./program") == "7"


def test_a_program_with_deeply_bound_plug_ins_gets_huge_pages_and_keeps_its_malloc(monkeypatch):
    if huge_page_mode() != "madvise":
        pytest.skip("needs huge pages in the mode madvise")
    source = helpers.churn()
    loading = "void *load(char *name) { return dlopen(name, RTLD_NOW | RTLD_DEEPBIND); }"
    with (source / "main.c").open("a") as file:
        file.write(f"#include <dlfcn.h>\n{loading}\n")
    quick = {"metric": "stdout", "budget": 0.01, "compiler": "gcc", "cpu": "baseline"}
    # A cost of 2 without huge pages, and of 1 with them.
    result = pgo.build(source, train="churn churn", eval="echo $((2 - $(churn arena)))", **quick)
    assert [each.name for each in result.remedies] == ["huge pages for the program's own arenas"]
    assert any("keeps its allocator" in note for note in result.notes)
    program = result.artifact / "bin/churn"
    assert [output(program, what) for what in ("arena", "huge")] == ["1", "0"]

    again = pgo.build(source, profile=result.profile, out="again", huge_pages=True)
    assert (again.artifact / "bin/churn").read_bytes() == program.read_bytes()
    without = pgo.build(source, profile=result.profile, out="without", allocator="system")
    assert output(without.artifact / "bin/churn", "arena") == "0"

    monkeypatch.chdir(source)
    exporting.export(ExportSettings(profile=str(result.profile)))
    subprocess.run(". pgo/env.sh && make", shell=True, cwd=source, check=True)
    assert output(source / "bin/churn", "arena", env={"LD_LIBRARY_PATH": source / "lib"}) == "1"
