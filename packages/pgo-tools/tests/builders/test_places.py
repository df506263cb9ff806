"""The paths that a result keeps. It may name those in hotforge's workspace, but must need none."""

import shutil
from pathlib import Path

import pytest

import helpers
from hotforge import pgo
from hotforge.core import HotforgeError

pytestmark = [pytest.mark.requires("gcc"), pytest.mark.slow]
MAKEFILE = """tool: tool.c main.c ; $(CC) -O2 -DDATA='"$(CURDIR)/words.txt"' $^ -o $@
tool.c: tool.grammar ; (echo '#line 1 "$(CURDIR)/$<"'; cat $<) >$@
"""


def build_archive_that_uses(path):
    code = f'#include <stdio.h>\nint main(void) {{ printf("%d\\n", *({path} + getchar() + 1)); }}\n'
    helpers.write(
        "source", Makefile=MAKEFILE, tool_grammar=code, words_txt="", main_c="int unused;\n"
    )
    archive = shutil.make_archive("tool", "gztar", ".", "source")
    return pgo.build(archive, train="tool", metric="stdout", budget=0.01)


def test_generated_code_may_name_its_grammar():
    result = build_archive_that_uses("__FILE__")
    assert b"/tool.grammar\0" in (result.artifact / "bin/tool").read_bytes()
    assert not [note for note in result.notes if "workspace" in note]


def test_a_program_that_names_its_data_there_is_refused():
    with pytest.raises(HotforgeError, match=r"has the path \S+/words.txt in it"):
        build_archive_that_uses("DATA")


@pytest.mark.parametrize("run_path", ["$ORIGIN/../lib", "/opt/tool/lib"])
def test_a_run_path_that_cmake_adds_on_installing_needs_no_second_build(run_path):
    helpers.require_programs("cmake")
    source = helpers.write(
        "source",
        main_c='#include <stdio.h>\nint main(void) { puts("1"); }\n',
        CMakeLists_txt=f"""cmake_minimum_required(VERSION 3.16)
project(tool C)
file(APPEND "{Path("builds").absolute()}" "x")
set(CMAKE_INSTALL_RPATH "{run_path}")
add_executable(tool main.c)
install(TARGETS tool)
""",
    )
    result = pgo.build(source, train="tool", metric="stdout", budget=0.01)
    assert Path("builds").read_text() == "x"
    assert f"[{run_path}]" in helpers.output("readelf", "-d", result.artifact / "bin/tool")
