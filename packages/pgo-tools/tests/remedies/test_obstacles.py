from pathlib import Path

import pytest

import helpers
from helpers import output
from hotforge.core import HotforgeError
from hotforge.pgo.artifacts.install_tree import InstallTree
from hotforge.pgo.remedies import REMEDIES
from hotforge.pgo.remedies.programs import Programs

pytestmark = [pytest.mark.requires("gcc"), pytest.mark.slow]
CONSTRUCTOR = (
    "static volatile int set; __attribute__((constructor)) static void start(void) { set = 1; }"
)


def compile_to(target, code, *flags):
    name = Path(target).name.replace(".", "-")
    helpers.write("source", **{f"{name}_c": f"#define _GNU_SOURCE\n#include <dlfcn.h>\n{code}\n"})
    Path(target).parent.mkdir(parents=True, exist_ok=True)
    output("cc", "-w", f"source/{name}.c", "-Wl,--no-as-needed", *flags, "-o", target)


def obstacle(remedy, option, code, *flags):
    compile_to("tree/bin/program", code, *flags)
    programs = Programs(InstallTree.read(Path("tree").resolve()), [Path("source")])
    return REMEDIES[remedy].obstacle(programs, "bin/program", option)


def calling(call):
    return f"int main(int count, char **words) {{ return count > 9 && {call}; }}"


def system_library(code, *flags):
    compile_to("system/libtheirs.so", code, "-shared", "-fPIC", *flags)
    return "-Lsystem", "-ltheirs", f"-Wl,-rpath,{Path('system').resolve()}"


@pytest.mark.parametrize(
    ("code", "flags", "against_slabs", "against_mimalloc"),
    [
        ("int main() {}", [], None, None),
        (calling("dlopen(words[1], RTLD_NOW)"), [], "calls dlopen", None),
        (calling("dlopen(words[1], RTLD_NOW | RTLD_DEEPBIND)"), [], "calls dlopen", "plug-ins"),
        (calling("dlopen(words[1], RTLD_NOW | 0x8)"), [], "calls dlopen", "plug-ins"),
        (calling("dlmopen(LM_ID_NEWLM, words[1], RTLD_NOW)"), [], "calls dlmopen", "plug-ins"),
        ("int mallopt(int, int);" + calling("mallopt(1, 1)"), [], "calls mallopt", None),
        ("int mallinfo2(void);" + calling("mallinfo2()"), [], "calls mallinfo2", None),
        ("int prctl(int);" + calling("prctl(22)"), [], "calls prctl", None),
        ("int mlockall(int);" + calling("mlockall(3)"), [], "calls mlockall", "calls mlockall"),
        (
            "void *malloc(unsigned long size) { return 0; } int main() {}",
            ["-s"],
            "of its own",
            "of its own",
        ),
        ("int main() {}", ["-fsanitize=address"], "sanitizer", "sanitizer"),
        ("int main() {}", ["-static"], "statically", "statically"),
    ],
)
def test_programs_that_must_keep_their_allocator(code, flags, against_slabs, against_mimalloc):
    for remedy, option, reason in (
        ("slabs", "slab allocator", against_slabs),
        ("allocator", "mimalloc", against_mimalloc),
    ):
        found = obstacle(remedy, option, code, *flags)
        assert reason in found if reason else found is None


def test_a_setuid_program_keeps_its_allocator():
    assert obstacle("allocator", "glibc", "int main() {}") is None
    Path("tree/bin/program").chmod(0o4755)
    programs = Programs(InstallTree.read(Path("tree")), [])
    assert "setuid" in REMEDIES["allocator"].obstacle(programs, "bin/program", "glibc")


def test_an_allocator_that_did_not_replace_malloc_is_refused():
    compile_to("tree/bin/program", "int main() {}")
    programs = Programs(InstallTree.read(Path("tree").resolve()), [])
    with pytest.raises(HotforgeError, match="does not take the place of malloc"):
        REMEDIES["slabs"].confirm(programs, "bin/program", "slab allocator")


@pytest.mark.parametrize("remedy", ["slabs", "libraries"])
def test_a_library_of_the_system_that_loads_plug_ins_counts_too(remedy):
    compile_to("tree/lib/libown.so", "int own;", "-shared", "-fPIC")
    flags = system_library("void *load(char *name) { return dlopen(name, 1); }")
    found = obstacle(remedy, "", "int main() {}", "-Ltree/lib", "-lown", *flags)
    assert "libtheirs.so calls dlopen" in found


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("void *load(char *name) { return dlopen(name, 1); }", "libtheirs.so calls dlopen"),
        ("void *malloc(unsigned long size) { return 0; }", "a malloc of its own"),
    ],
)
def test_a_library_that_is_linked_by_its_path_counts_too(code, reason):
    library = Path("their folder/libtheirs.so").resolve()
    compile_to(library, code, "-shared", "-fPIC")
    assert reason in obstacle("slabs", "", "int main() {}", library)


def test_libraries_stay_apart_if_a_library_of_the_system_needs_them():
    compile_to("tree/lib/libown.so", "int own;", "-shared", "-fPIC")
    own = "-Ltree/lib", "-lown"
    flags = system_library("int theirs;", *own)
    assert "second copy" in obstacle("libraries", "", "int main() {}", *own, *flags)


def test_libraries_stay_apart_if_two_binaries_have_constructors():
    compile_to("tree/lib/libown.so", CONSTRUCTOR, "-shared", "-fPIC")
    assert obstacle("libraries", "", "int main() {}", "-Ltree/lib", "-lown") is None
    assert "another order" in obstacle(
        "libraries", "", CONSTRUCTOR + "int main() {}", "-Ltree/lib", "-lown"
    )
