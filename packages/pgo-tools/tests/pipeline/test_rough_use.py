"""Nothing of the user's is touched or given away, and the source is taken as it is."""

import os
import sys
import zipfile
from pathlib import Path

import pytest

import helpers
from helpers import output
from hotforge import pgo
from hotforge.core import HotforgeError, UsageError
from hotforge.pgo.sources import listing

pytestmark = [pytest.mark.requires("gcc"), pytest.mark.slow]
MAIN = '#include <stdio.h>\nint main(void) { puts("1"); }\n'


def build(source, **flags):
    return pgo.build(source, **{"train": "tool", "metric": "stdout", "budget": 0.01} | flags)


def with_makefile(text):
    source = helpers.write("source", main_c=MAIN)
    (source / "Makefile").write_text(text)
    return source


def state(folder):
    return {
        path: (path.lstat().st_mode, path.lstat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in [folder, *folder.rglob("*")]
    }


@pytest.fixture
def home():
    return helpers.write("home", rc_txt="mine", other_txt="mine too", folder__file_txt="also mine")


def test_an_install_rule_changes_nothing_outside_its_workspace(home):
    lines = [
        "echo theirs > rc.txt", "echo more >> other.txt", "chmod 600 rc.txt", "touch other.txt", "rm other.txt", "mv rc.txt moved",
        "ln -s rc.txt link", "ln rc.txt $(DESTDIR)/hard; echo x > $(DESTDIR)/hard; rm $(DESTDIR)/hard", "rm -r folder", "truncate -s 0 rc.txt",
        f"ln -s {home}/new $(CURDIR)/way; echo x > $(CURDIR)/way", "install -D $(CURDIR)/tool deep/er/tool",
        f"{sys.executable} -c 'import multiprocessing; multiprocessing.Lock()' || true",
    ]  # fmt: skip
    rule = "".join(f"\tcd {home}; {line}\n" for line in lines)
    source = with_makefile(
        f"tool: main.c\n\t$(CC) -O2 main.c -o tool\ninstall:\n\tmkdir -p $(DESTDIR)\n{rule}\tinstall -D tool $(DESTDIR)/usr/local/bin/tool\n"
    )
    before = state(home)
    result = build(source)
    assert state(home) == before
    assert output(result.artifact / "bin/tool") == "1"
    assert any(f"kept from changing {home}/" in note for note in result.notes)
    assert not any("/dev/shm" in note for note in result.notes)


@pytest.mark.parametrize("system", ["cmake", "meson"])
def test_nor_does_an_install_script(home, system):
    helpers.require_programs(system)
    files = {
        "CMakeLists_txt": f'cmake_minimum_required(VERSION 3.16)\nproject(t C)\nadd_executable(tool main.c)\ninstall(TARGETS tool)\ninstall(CODE "file(WRITE {home}/rc.txt theirs)")\n',
        "meson_build": f"project('t', 'c')\nexecutable('tool', 'main.c', install: true)\nmeson.add_install_script('sh', '-c', 'echo theirs > {home}/rc.txt')\n",
    }
    before = state(home)
    assert build(helpers.write("source", main_c=MAIN, **files), system=system).artifact
    assert state(home) == before


def test_no_detached_process_of_a_build_or_a_command_is_left():
    detach = f"setsid env -i sh -c 'echo $$ >> {Path.cwd()}/pids; exec sleep 600' > /dev/null 2>&1 & sleep 0.05"
    build(
        helpers.write("source", main_c=MAIN),
        build=f"$CC -O2 main.c -o tool; {detach}",
        train=f"tool; {detach}",
        eval=f"{detach}; tool",
    )
    pids = Path("pids").read_text().split()
    assert len(pids) > 5
    assert not any(map(helpers.alive, pids))


def test_a_server_that_ignores_sigterm_ends_the_run_after_one_wait():
    serve = "echo >> starts; trap '' TERM; tool; : > up; while :; do sleep 0.1; done"
    with pytest.raises(HotforgeError, match="did not end within 2 s of SIGTERM"):
        build(
            helpers.write("source", main_c=MAIN),
            build="$CC -O2 main.c -o tool",
            serve=serve,
            ready="rm up",
            timeout=2,
        )
    assert Path("starts").read_text() == "\n"


def test_what_the_build_uses_is_in_the_snapshot_and_the_rest_is_named():
    source = with_makefile(
        "tool: main.c $(wildcard plugins/*.c vendored/build/*.a)\n\t$(CC) -O2 $^ blob.o -Wl,--undefined=built -o obj/tool\n"
    )
    built_elsewhere = "CMAKE_HOME_DIRECTORY:INTERNAL=/elsewhere\n"
    announce = '#include <stdio.h>\nint %s; __attribute__((constructor)) static void start(void) { puts("%s"); }'
    helpers.write(
        source,
        plugins__CMakeCache_txt="",
        plugins__extra_c=announce % ("extra", "plug-in"),
        vendored__build__CMakeCache_txt=built_elsewhere,
        unused__CMakeCache_txt=f"CMAKE_HOME_DIRECTORY:INTERNAL={source}\n",
    )
    (source / "obj").mkdir()
    helpers.write(".", blob_c=announce % ("blob", "blob"), built_c=announce % ("built", "vendored"))
    output(
        "sh",
        "-c",
        f"cc -c blob.c -o {source}/blob.o && cc -c built.c && ar rc {source}/vendored/build/lib.a built.o",
    )
    result = build(source)
    assert output(result.artifact / "bin/tool").split() == ["plug-in", "vendored", "blob", "1"]
    assert any(note.endswith("as caches and earlier builds: unused") for note in result.notes)


def test_an_edit_during_the_run_is_told_at_the_end():
    source = with_makefile("tool: main.c\n\t$(CC) -O2 main.c -o tool\n")
    helpers.write(source, result_txt="old")
    edited = [
        note
        for note in build(
            source, train=f"tool > {source}/result.txt; touch -c {source}/Makefile; tool"
        ).notes
        if "edited" in note
    ]
    assert edited == []
    options = {
        "train": f"tool; {helpers.COUNT_TRAININGS}; test ! -e trainings || {helpers.IF_TIMED} echo // >> {source}/main.c"
    }
    assert build(source, **options).notes[-1].endswith("this build lacks that: main.c")


@pytest.mark.parametrize(
    "files", [{"go_mod": "", "main_go": ""}, {"go_mod": "", "main_go": "", "glue_c": MAIN}]
)
@pytest.mark.parametrize("command", [None, "go build"])
def test_go_is_refused_at_once(files, command):
    with pytest.raises(UsageError, match="Go is not supported"):
        build(helpers.write("source", **files), build=command)


def test_a_zip_with_a_password_is_refused():
    with zipfile.ZipFile("source.zip", "w") as archive:
        archive.writestr("main.c", MAIN)
        archive.infolist()[0].flag_bits |= 1
    with pytest.raises(HotforgeError, match="protected by a password"):
        build("source.zip")


def test_a_source_past_the_limit_is_refused_before_anything_is_copied():
    source = with_makefile("")
    (source / "data").touch()
    os.truncate(source / "data", listing.MAX_BYTES + 1)
    with pytest.raises(UsageError, match="past the limit"):
        build(source)


@pytest.mark.parametrize("system", ["make", "autotools"])
def test_an_input_whose_ctime_changes_during_every_build_loses_no_run(system):
    header = helpers.write("outside", tag_h="#define TAG 1\n").resolve() / "tag.h"
    rule = f"tool:\n\tchmod 644 {header}; $(CC) -O2 -include {header} main.c -o tool\n"
    source = with_makefile(rule)
    (source / "configure").write_text(f"#!/bin/sh\ncat {header}\n")
    assert output(build(source, system=system).artifact / "bin/tool") == "1"
