"""A later run repeats only what an edit has touched, and still gives what a fresh one would."""

import logging
import marshal
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import helpers
from helpers import edit, output
from hotforge import pgo
from hotforge.core import HotforgeError
from hotforge.pgo.assets import compiler_memo

pytestmark = [pytest.mark.requires("gcc"), pytest.mark.slow, pytest.mark.usefixtures("own_cache")]

BUILD = "$CC -O2 -Ifirst -Isecond -c main.c && $CC -O2 -MD -c other.c && $CC main.o other.o -o tool"
MAIN = """#include <stdio.h>
#include "value.h"
int other(void);
int main(void) { printf("%d %d\\n", VALUE, other()); }
"""


@pytest.fixture
def source():
    return helpers.write(
        "source",
        main_c=MAIN,
        other_c="int other(void) { return 1; }\n",
        second__value_h="#define VALUE 1\n",
    )


def build(source, command=BUILD, **flags):
    flags = {"eval": "tool; echo 1", "metric": "stdout", "budget": 0.01} | flags
    return pgo.build(source, build=command, train="tool", **flags).artifact / "bin/tool"


def made(cache, names=("main.o", "other.o")):
    """For each object that is kept, by its name, the times at which the compiler made it."""
    found = {name: set() for name in names}
    for facts in cache.glob(f"*/entries/objects/*/*/{compiler_memo.FACTS}"):
        for path, _ in marshal.loads(facts.read_bytes())["outputs"]:
            found.get(os.path.basename(path), set()).add(facts.stat().st_mtime_ns)
    return found


def test_an_edit_compiles_its_own_file_alone_and_gives_the_bytes_of_a_fresh_run(
    source, compiler, own_cache
):
    build(source, compiler=compiler)
    before = made(own_cache)
    assert [len(each) for each in before.values()] == [3, 3]
    edit(source / "main.c", "VALUE,", "VALUE + 1,")
    tool = build(source, compiler=compiler)
    after = made(own_cache)
    assert after["other.o"] == before["other.o"]
    assert not after["main.o"] & before["main.o"]
    assert output(tool) == "2 1"
    assert tool.read_bytes() == build(source, compiler=compiler, fresh=True, out="b").read_bytes()


def test_another_environment_compiles_nothing(source, own_cache, monkeypatch):
    build(source)
    before = made(own_cache)
    monkeypatch.setenv("CI_JOB_ID", "2")
    monkeypatch.setenv("PATH", f"{Path('venv/bin').resolve()}:{os.environ['PATH']}")
    build(source)
    assert made(own_cache) == before


def test_all_that_a_compilation_read_or_sought_counts(source, monkeypatch):
    def printed(**files):
        helpers.write(source, **files)
        return output(build(source))

    assert printed() == "1 1"
    assert printed(second__value_h="#define VALUE 2\n") == "2 1"
    assert printed(first__value_h="#define VALUE 3\n") == "3 1"
    embedded = 'extern char data; __asm__("data: .incbin \\"data.bin\\"");\n'
    code = embedded + "int other(void) { return data; }\n"
    assert printed(other_c=code, data_bin="A") == "3 65"
    assert printed(data_bin="B") == "3 66"

    shutil.rmtree(source / "first")
    shutil.rmtree(source / "second")
    for value in (4, 5):
        monkeypatch.setenv(
            "CPATH", str(helpers.write(f"{value}", value_h=f"#define VALUE {value}\n"))
        )
        assert printed() == f"{value} 66"
    helpers.write("5", value_h="#define VALUE 6\n")
    assert printed() == "6 66"


@pytest.mark.parametrize("place", ["source/second", "outside"])
def test_an_object_that_holds_the_date_gets_the_new_one(source, monkeypatch, place):
    shutil.rmtree(source / "second")
    helpers.write(place, value_h="#define VALUE (__DATE__[10] - '0')\n")
    monkeypatch.setenv("CPATH", str(Path("outside").resolve()))
    for date, year in (("1000000000", "1"), ("1100000000", "4")):
        monkeypatch.setenv("SOURCE_DATE_EPOCH", date)
        assert output(build(source)) == f"{year} 1"


def test_a_typing_error_loses_no_object(source, own_cache):
    build(source)
    before = made(own_cache)
    edit(source / "main.c", "int main", "mistake main")
    with pytest.raises(HotforgeError, match="mistake"):
        build(source)
    edit(source / "main.c", "mistake main", "/* Mended. */ int main")
    build(source)
    assert made(own_cache)["other.o"] == before["other.o"]


@pytest.mark.requires("clang", "linkers.lld")
def test_the_last_winner_and_its_verdict_stand_until_the_code_changes(
    build_program, monkeypatch, caplog
):
    def stages(**flags):
        caplog.clear()
        result = build_program(source, eval="cat cost >/dev/null; counter", **flags)
        ran = {each.removesuffix(" ...") for each in caplog.messages}
        return result, ran & {"race", "comparison"}

    monkeypatch.delenv("CC")
    caplog.set_level(logging.INFO)
    source = helpers.program("make")
    Path("cost").write_text("1")
    edit(source / "steps.c", "#ifndef", "#ifdef __clang__\n#define COST 0.5\n#endif\n#ifndef")
    first, ran = stages(budget=None)
    assert (first.compiler[:5], first.verdict, ran) == ("clang", "faster", {"race", "comparison"})
    edit(source / "steps.c", "static volatile", "/* A comment. */\nstatic volatile")
    second, ran = stages(budget=None)
    assert second.compiler == first.compiler
    assert ran == ({"comparison"} if first.comparison.was_busy else set())
    Path("cost").write_text("2")
    assert stages(budget=None)[1] == {"comparison"}
    edit(source / "steps.c", "COST 0.5", "COST 0.25")
    assert stages(budget=None)[0].speedup == 4
    assert stages(budget=None, race=True)[1] == {"race", "comparison"}


@pytest.mark.parametrize(("kept", "times"), [("rm probe.o", 1), (":", 3)])
def test_configure_runs_once_unless_it_keeps_code_that_it_compiled(source, kept, times):
    helpers.script(
        source / "configure",
        f"""echo >> {Path.cwd()}/runs
echo 'int probe;' > probe.c && $CC -c probe.c && {kept}
rm other.c && ln -s "$PWD/second/value.h" value.h
echo 'int other(void) {{ return 7; }}' > made.c
printf 'tool:\\n\\t%s -O2 %s/*n.c %s/made.c -o tool && test ! -e other.c\\n' "$CC" "$PWD" "$PWD" > Makefile
""",
    )
    assert output(build(source, None)) == "1 7"
    assert len(Path("runs").read_text()) == times


PROGRAMS = """all: tool extra selftest
tool: main.o libparts.a
\t$(CC) main.o -L. -lparts -o $@
extra: extra.o libparts.a
\t$(CC) extra.o -L. -lparts -o $@
selftest: selftest.o libparts.a
\t$(CC) selftest.o -L. -lparts -o $@
libparts.a: other.o
\t{}
%.o: %.c
\t$(CC) -O2 -Isecond -c $< -o $@
install:
\tinstall -D -t $(DESTDIR)/usr/bin tool extra
check:
\t./selftest
"""


@pytest.mark.parametrize(
    ("archive", "tests", "made_by"),
    [
        ("ar rc $@ $<", False, {"other.o": 3, "extra.o": 1, "extra": 1, "selftest.o": 1}),
        ("ar rcT $@ $<", True, {"other.o": 3, "extra.o": 2, "extra": 1, "selftest.o": 2}),
        ("ld -r $< -o p.o && ar rc $@ p.o", False, {"other.o": 3, "extra.o": 3, "extra": 1}),
    ],
)
def test_only_what_feeds_a_trained_binary_is_compiled_again(
    source, own_cache, archive, tests, made_by
):
    main = "int other(void);\nint main(void) { return other() - %d; }\n"
    helpers.write(source, Makefile=PROGRAMS.format(archive), extra_c=main % 0, selftest_c=main % 1)
    tool = build(source, None, tests=tests, lto=False)
    assert output(tool) == "1 1"
    assert subprocess.run(tool.with_name("extra")).returncode == 1
    assert {name: len(times) for name, times in made(own_cache, made_by).items()} == made_by
