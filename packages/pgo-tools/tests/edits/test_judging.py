"""`pgo.try` builds an edit from the last run's record, and races it against that run's build."""

from pathlib import Path

import pytest

import helpers
from helpers import edit
from hotforge import pgo
from hotforge.core import HotforgeError

pytestmark = [pytest.mark.requires("gcc"), pytest.mark.slow]

MAIN = r"""#include <stdio.h>
#include "number.h"
unsigned step(unsigned);
double cost(void);
int main(void) {
    unsigned sum = NUMBER;
    for (long i = 0; i < 6000000; i++) sum = step(sum) + sum / (i | 1);
    printf("%u\n%f\n", sum, cost());
}
"""
STEP = '#include "step.h"\nunsigned step(unsigned x) { return x / (x >> 20 | 3) + STEP; }\n'
MAKEFILE = """CFLAGS = -O2
tool: main.o step.o cost.o ; $(CC) $^ -o $@ && echo >>$(BUILDS)
main.o step.o cost.o: number.h
number.h: number.in ; sed 's/.*/#define NUMBER &/' number.in >$@
"""
QUICK = {"metric": "stdout", "budget": 0.01}


@pytest.fixture
def source(monkeypatch):
    """The program prints its own cost, so that no verdict depends on the machine's load."""
    monkeypatch.setenv("BUILDS", str(Path("builds").absolute()))
    return helpers.write(
        "source",
        main_c=MAIN,
        step_c=STEP,
        step_h="#define STEP 12345\n",
        cost_c="double cost(void) { return 1; }\n",
        number_in="1\n",
        Makefile=MAKEFILE,
        README="Nothing reads this.\n",
    )


def builds():
    return Path("builds").read_text().count("\n")


def test_edits_are_judged_by_the_winners_recipe_without_the_projects_build(source, compiler):
    delivered = helpers.contents(
        pgo.build(source, train="tool", compiler=compiler, **QUICK).artifact
    )
    assert pgo.try_edit(source).files == ()

    edit(source / "cost.c", "return 1", "return 0.5")
    cold = pgo.try_edit(source)
    assert (cold.verdict, cold.speedup, cold.compiled) == ("faster", 2, ("cost.c",))
    assert (cold.recipe.startswith(compiler), cold.trained, cold.verified) == (True, False, True)

    edit(source / "step.c", "{ return", "{ while (x == 77) x = step(5); return")
    hot = pgo.try_edit(source)
    assert (hot.compiled, hot.trained, hot.speedup) == (("cost.c", "step.c"), True, 2)
    assert pgo.try_edit(source, plain=True).recipe == "plain"

    edit(source / "step.h", "12345", "54321")
    with pytest.raises(HotforgeError, match=r"(?s)the edit changes the output.*line 1"):
        pgo.try_edit(source)
    assert builds() == 1
    assert helpers.contents(Path("dist/source").absolute()) == delivered


def test_what_the_record_cannot_follow_gets_a_whole_build(source):
    pgo.hotspots(source, train="tool")
    edit(source / "step.h", "#define", "/* A comment. */\n\n#define")
    edit(source / "README", "Nothing", "No step")
    unchanged = pgo.try_edit(source)
    assert (unchanged.files, unchanged.comparison, builds()) == (("README", "step.h"), None, 1)

    edit(source / "step.h", "/* A comment. */", "#error unfinished")
    with pytest.raises(HotforgeError, match="unfinished"):
        pgo.try_edit(source)
    edit(source / "step.h", "#error unfinished", "")

    edit(source / "Makefile", "-O2", "-O1")
    found = pgo.try_edit(source, **QUICK)
    assert ("Makefile" in found.whole_build, found.speedup, builds()) == (True, 1, 2)

    edit(source / "Makefile", "-O1", "-O2")
    edit(source / "number.in", "1", "9999999")
    assert "number.in to sed" in pgo.try_edit(source, ignore_output=r"^\d+$", **QUICK).whole_build


def test_a_header_that_a_generator_reads_by_itself_is_not_followed(source):
    edit(source / "Makefile", "sed 's/.*/#define NUMBER &/' number.in", "sh generate")
    (source / "generate").write_text("read a b c <step.h; sleep 0.1; echo '#define NUMBER' $c\n")
    pgo.hotspots(source, train="tool")
    edit(source / "step.h", "12345", "12345 + 0")
    assert "reads step.h before it compiles" in pgo.try_edit(source, **QUICK).whole_build


def test_an_edit_in_a_wheel_is_followed(build, tiny):
    build()
    edit(tiny / "core.c", "#include <Python.h>", "#define MARK 4\n#include <Python.h>")
    found = pgo.try_edit(tiny)
    assert (found.speedup, found.whole_build) == (4, None)


@pytest.mark.parametrize(
    "generator",
    [
        "python3 count.py",
        "grep -c 3 step.c",
        "grep -rhc 3 --include='st*p.c' .",
        "{ read a; read b; echo $${#b}; } <step.c",
        "$(CC) count.c -o count && ./count && rm count",
    ],
)
def test_a_source_that_a_generator_reads_after_its_compilation_is_not_followed(source, generator):
    (source / "count.py").write_text("print(open('step.c').read().count('3'))")
    (source / "count.c").write_text(
        '#include <stdio.h>\nint main(void) { printf("%d", getc(fopen("step.c", "r"))); }'
    )
    rule = f"number.h: step.o ; echo '#define NUMBER' $$({generator}) >$@\n"
    (source / "Makefile").write_text(
        MAKEFILE.partition(" step.o cost.o: ")[0] + f": number.h\n{rule}"
    )
    pgo.hotspots(source, train="tool")

    edit(source / "step.c", "| 3", "| 2 | 1")
    assert "may read step.c to make number.h" in pgo.try_edit(source, **QUICK).whole_build
