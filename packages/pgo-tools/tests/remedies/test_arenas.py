from pathlib import Path

import pytest

import helpers
from helpers import output
from hotforge import pgo
from hotforge.pgo import assets
from hotforge.pgo.remedies import REMEDIES

pytestmark = [pytest.mark.requires("gcc"), pytest.mark.slow]
HOW = REMEDIES["allocator"].exported("glibc with huge pages")
WITH_HUGE_PAGES = [assets.FOLDER / HOW.source, *HOW.flags, *HOW.link_flags]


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


def test_a_program_with_deeply_bound_plug_ins_can_be_given_huge_pages():
    if not helpers.has_huge_pages_on_request():
        pytest.skip("needs huge pages in the mode madvise")
    source = helpers.churn()
    loading = "void *load(char *name) { return dlopen(name, RTLD_NOW | RTLD_DEEPBIND); }"
    with (source / "main.c").open("a") as file:
        file.write(f"#include <dlfcn.h>\n{loading}\n")
    result = pgo.build(
        source, train="churn mix", eval="churn", metric="stdout", budget=0.01, huge_pages=True
    )
    assert [each.name for each in result.remedies] == ["glibc with huge pages"]
    assert [output(result.artifact / "bin/churn", what) for what in ("arena", "huge")] == ["1", "1"]
