"""Each check on two trees that differ in one way, and the pipeline on projects that provoke one."""

import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

import helpers
from hotforge.core import HotforgeError, cache
from hotforge.pgo import checks, toolchains
from hotforge.pgo.artifacts.install_tree import InstallTree
from hotforge.pgo.checks.base import Subject

pytestmark = [pytest.mark.slow, pytest.mark.requires("gcc")]

LIBRARY = """
#include <stdlib.h>
#include <string.h>
int counter;
int work(const char *text) { char copy[99]; strcpy(copy, text); return atoi(copy) + counter; }
#ifndef LESS
int more(void) { return 1; }
#endif
#ifdef NEWER
void *grow(void *old) __attribute__((visibility("hidden")));
void *grow(void *old) { return reallocarray(old, 2, 2); }
#endif
"""
HARDENED = "-fstack-protector-all -Wl,-z,relro,-z,now"
LINK = "gcc -shared -fPIC ../work.c -o libwork.so -Wl,-soname,libwork.so.1"
PROGRAM = "echo 'int main(){}' | gcc -xc - -o tool"
VERSIONED = "-Wl,--version-script=../work.map"


def judge(before, after):
    Path("work.c").write_text(LIBRARY)
    Path("work.map").write_text("WORK_1 { global: work; more; local: *; };")
    for folder, command in (("before", before), ("after", after)):
        Path(folder).mkdir()
        subprocess.run(f"{PROGRAM} && {command}", shell=True, cwd=folder, check=True)
    with cache.opened() as store:
        plain = SimpleNamespace(artifact=InstallTree.read(Path("before")), store=store)
        subject = Subject(plain, InstallTree.read(Path("after")), tolerances=None)
        names = "files", "exports", "libraries", "hardening"
        return [checks.CHECKS[name](subject) for name in names]


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ("touch a", "true", "left out a"),
        ("true", "touch a", "adds a"),
        ("echo 1 > table", "echo 2 > table", "table differs from the plain build's"),
        ("echo 1 | gzip > a.gz", "echo 2 | gzip > a.gz", "a.gz differs"),
        ("ln -s tool a", "ln -s other a", "not the kind of file"),
        (LINK, f"{LINK} -DLESS", "no longer exports more"),
        (f"{LINK} -DLESS", LINK, "exports more, which the plain build does not"),
        (f"{LINK} {VERSIONED}", LINK, "no longer exports more@@WORK_1, work@@WORK_1"),
        (LINK, f"{LINK} -Wl,-soname,libwork.so.2", "soname"),
        (LINK, f"{LINK} -Wl,--no-as-needed -lstdc++", "would need libstdc"),
        (f"{LINK}; rm tool", f"{LINK} -DNEWER; rm tool", "would need GLIBC_2.26"),
        (f"{LINK} {HARDENED}", f"{LINK} {HARDENED} -fno-stack-protector", "stack protector"),
        (f"{LINK} {HARDENED}", f"{LINK} {HARDENED} -Wl,-z,lazy", "BIND_NOW"),
        (f"{LINK} {HARDENED}", f"{LINK} {HARDENED} -Wl,-z,norelro", "RELRO"),
        (LINK, f"{LINK} -Wl,-z,execstack", "not executable"),
        (f"{PROGRAM} -pie -fPIE", f"{PROGRAM} -no-pie", "PIE"),
    ],
)
def test_a_changed_interface_is_found(before, after, message):
    with pytest.raises(HotforgeError, match=message):
        judge(before, after)


@pytest.mark.requires("clang", "linkers.lld")
def test_another_compiler_and_linker_and_more_hardening_change_nothing():
    clang = f"{toolchains.find('clang').compiler.cc} -fuse-ld=lld"
    program = (
        "echo '#include <stdio.h>\nint main(){fputs(\"\", stderr);}' | gcc -xc - -o tool -rdynamic"
    )
    commands = f"{LINK} {VERSIONED} && {program}"
    findings = judge(commands, commands.replace("gcc", f"{clang} {HARDENED} -Qunused-arguments"))
    assert all(each.is_verified for each in findings)


def test_data_may_differ_in_the_checksum_of_a_binary_and_the_time_of_its_compression():
    stamp = "sha256sum tool > sums && touch -d @{} sums && gzip -k sums"
    findings = judge(stamp.format(1), f"{PROGRAM} -O2 && {stamp.format(2)}")
    assert Path("before/sums").read_text() != Path("after/sums").read_text()
    assert all(each.is_verified for each in findings)


def test_a_static_library_from_an_lto_build_links_with_gcc(build_program, compiler):
    source = helpers.program("cmake")
    helpers.edit(source / "CMakeLists.txt", "TARGETS counter", "TARGETS archived counter")
    result = build_program(source, compiler=compiler, lto=True)
    library = result.artifact / "lib/libarchived.a"
    subprocess.run(["gcc", "-fno-lto", source / "main.c", library, "-o", "user"], check=True)
    assert subprocess.check_output(["./user", "left", "3"]) == b"3\n"
    assert not re.search(rb"\.gnu\.lto_|BC\xc0\xde", library.read_bytes())
