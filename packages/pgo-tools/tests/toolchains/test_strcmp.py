import subprocess

import pytest

import helpers
from hotforge import pgo
from hotforge.pgo import assets
from hotforge.pgo.exporting import exporting
from hotforge.pgo.settings import ExportSettings
from hotforge.pgo.toolchains.c_family import INLINES_STRCMP, STRCMP_HEADER

pytestmark = pytest.mark.requires("gcc")

CORNERS = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>
static const char *volatile texts[] = {"", "a", "ab", "b", "\377", "\177a"};
int main(void) {
    int (*volatile own)(const char *, const char *) = strcmp, i, j = 0;
    for (i = 0; i < 36; i++)
        if (strcmp(texts[i / 6], texts[j++ % 6]) != own(texts[i / 6], texts[i % 6]))
            return 1;
    return (size_t)own != (size_t)dlsym(RTLD_DEFAULT, "strcmp");
}
"""
OWN = """
static int strcmp(const char *first, const char *second) { return first == second; }
int main(void) { return strcmp("a", "b"); }
"""
SEARCH = r"""
#include <stdio.h>
#include <string.h>
static char names[999][8];
int main(void) {
    int found = 0;
    for (int i = 0; i < 999; i++)
        sprintf(names[i], "%c%d", 'A' + i % 50, i);
    for (int i = 0; i < 20000; i++)
        for (int j = 0; j < 999; j++)
            found += !strcmp(names[i % 999], names[j]);
    printf("%d\n", found);
}
"""


@pytest.mark.parametrize(("code", "flag"), [(CORNERS, "-pedantic"), (OWN, "-fno-builtin")])
def test_the_results_and_the_address_stay_and_a_strcmp_of_ones_own_too(compiler, code, flag):
    source = helpers.write("source", main_c=code) / "main.c"
    options = ["-O2", "-g", "-std=c89", "-Wall", "-Wextra", "-Werror", flag]
    helpers.output(compiler, *options, "-include", assets.FOLDER / STRCMP_HEADER, source, "-ldl")
    assert subprocess.run("./a.out").returncode == 0
    assert bytes(assets.FOLDER) not in source.parent.with_name("a.out").read_bytes()


@pytest.mark.slow
@pytest.mark.usefixtures("_any_speed")
def test_it_is_inlined_where_the_time_profile_points_to_it_and_exported(compiler):
    source = helpers.write("source", main_c=SEARCH)
    flags = {"build": "$CC -O2 main.c -o tool", "train": "tool", "compiler": compiler}
    result = pgo.build(source, **flags, budget=0.01)
    assert INLINES_STRCMP in result.flags
    before, after = (
        sum(each.share for each in found.shares if "strcmp" in each.name)
        for found in (result.plain_hotspots, result.hotspots)
    )
    assert after < before
    wanted = ExportSettings(
        profile=(str(result.profile),), source=str(source), build=flags["build"]
    )
    assert exporting.export(wanted).applied_share > 0.999
