from pathlib import Path

import pytest

import helpers
from helpers import output
from hotforge.pgo import assets
from hotforge.pgo.remedies.allocators import WRAP_MMAP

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
