import shutil
import subprocess
from pathlib import Path

import pytest

import helpers
from helpers import output
from hotforge import pgo, probes
from hotforge.core import HotforgeError, UsageError
from hotforge.pgo.artifacts import elf
from hotforge.pgo.artifacts.install_tree import InstallTree
from hotforge.pgo.pipeline.tuning import remedies
from hotforge.pgo.remedies import allocators, own_libraries
from hotforge.pgo.remedies.base import Programs
from hotforge.pgo.toolchains import instruction_sets
from hotforge.pgo.workloads.time_profile import PAGE_FAULTS, Share, TimeProfile

pytestmark = [pytest.mark.requires("gcc"), pytest.mark.one_python]
QUICK = {"metric": "stdout", "budget": 0.01}
OFF = {"allocator": "system", "cpu": "baseline", "link_libraries": False}


@pytest.fixture
def churn():
    if allocators.installed() != list(allocators.NAMES):
        helpers.lacking("libmimalloc-dev and libjemalloc-dev")
    return helpers.churn()


@pytest.fixture
def qemu():
    if not instruction_sets.has_v3():
        pytest.skip("needs a processor with x86-64-v3")
    return [shutil.which("qemu-x86_64") or helpers.lacking("qemu-user"), "-cpu", "Nehalem"]


def needed(path):
    return elf.interface(path.read_bytes()).needed


def test_the_profile_proposes_allocators_and_the_bundle_repeats_the_winner(churn):
    result = pgo.build(churn, train="churn churn", eval="churn", **QUICK)
    names = [each.name for each in result.candidates]
    assert [name.rpartition(" ")[2] for name in names] == ["default", *allocators.NAMES]
    (remedy,) = result.remedies
    assert remedy.name.startswith(("jemalloc", "mimalloc"))
    assert [round(gain.factor, 2) for gain in result.gains] == [1, 3]
    assert result.speedup == pytest.approx(3)
    assert remedy.price in result.summary.read_text()
    again = pgo.build(churn, profile=result.profile, out="again")
    assert (again.artifact / "bin/churn").read_bytes() == (
        result.artifact / "bin/churn"
    ).read_bytes()
    without = pgo.build(churn, profile=result.profile, out="without", allocator="system")
    assert output(without.artifact / "bin/churn") == "24"


@pytest.mark.parametrize("name", allocators.NAMES)
def test_a_forced_allocator_is_in_use_wherever_the_tree_is_put(churn, name):
    result = pgo.build(
        churn, train="churn churn", eval="churn", **QUICK | OFF | {"allocator": name}
    )
    tree = result.artifact.rename("moved").resolve()
    program = tree / "bin/churn"
    assert output(program, env={}) == ("24" if name == "glibc" else "8")
    assert subprocess.run([program, "fork"], env={}).returncode == 0
    if probes.probe("allocators").value.huge_pages == "madvise":
        assert output(program, "huge", env={}) == "1"
        assert output(program, "arena", env={}) == "1"
    loaded = [line for line in output("ldd", program).splitlines() if "malloc" in line]
    assert [str(tree) in line for line in loaded] == [True] * (name == "mimalloc")
    assert (tree / f"share/licenses/{name}/LICENSE").exists() == (name != "glibc")
    assert not any("malloc" in each for each in needed(tree / "lib/libmix.so.1"))
    assert ".symtab" not in elf.section_names(program.read_bytes())


def test_a_library_that_does_not_replace_malloc_is_refused(churn):
    prefix = helpers.write(
        "prefix",
        include__mimalloc_h="#define mi_option_set_default(option, value)\n",
        empty_c="int unused;\n",
    )
    (prefix / "lib").mkdir()
    library = prefix / "lib/libmimalloc.so"
    output("cc", "-shared", "-Wl,-soname,libmimalloc.so", prefix / "empty.c", "-o", library)
    found = probes.probe("allocators").value.mimalloc._replace(
        library=str(library), include=str(prefix / "include")
    )
    tree = pgo.build(churn, train="churn churn", eval="churn", **QUICK | OFF).artifact
    (tree / "lib/hotforge").mkdir()
    shutil.copy(library, tree / "lib/hotforge")
    with pytest.raises(HotforgeError, match="does not take the place of malloc"):
        allocators.Allocator("mimalloc", False, found).confirm(tree, "bin/churn")


def compiled(code, *flags):
    helpers.write("source", main_c=f"#define _GNU_SOURCE\n#include <dlfcn.h>\n{code}\n")
    Path("tree").mkdir(exist_ok=True)
    output("cc", "source/main.c", *flags, "-o", "tree/program")
    return Programs(InstallTree.read(Path("tree")), [Path("source")])


@pytest.mark.parametrize(
    ("body", "is_proposed"), [("return 0;", False), ("return !mmap(0, 1, 0, 0, 0, 0);", True)]
)
def test_few_page_faults_call_for_huge_pages_if_the_program_maps_memory(body, is_proposed):
    programs = compiled(f"#include <sys/mman.h>\nint main() {{ {body} }}")
    shares = Share("main", "own", 0.98, "program"), Share(PAGE_FAULTS, "kernel", 0.02)
    profile = TimeProfile(
        shares=shares, seconds=1, sampler="perf", binaries=("program",), vector_share=0
    )
    allowed = {"allocator": ["system", "glibc"]}
    found = remedies.propose(allowed, programs, profile, lambda: profile, is_thorough=False)
    assert found.changes == [{"allocator": "glibc"}] * is_proposed


def loading(call):
    return f"int main(int count, char **words) {{ return count > 9 && {call}; }}"


@pytest.mark.parametrize(
    ("code", "flags", "reason"),
    [
        ("int main() {}", [], None),
        (loading("dlopen(words[1], RTLD_NOW)"), [], None),
        (loading("dlopen(words[1], RTLD_NOW | RTLD_DEEPBIND)"), [], "plug-ins"),
        (loading("dlopen(words[1], RTLD_NOW | 0x8)"), [], "plug-ins"),
        (loading("dlmopen(LM_ID_NEWLM, words[1], RTLD_NOW)"), [], "plug-ins"),
        ("void *malloc(unsigned long size) { return 0; } int main() {}", ["-s"], "of its own"),
        ("int main() {}", ["-fsanitize=address"], "sanitizer"),
        ("int main() {}", ["-static"], "statically"),
    ],
)
def test_programs_that_must_keep_their_allocator(code, flags, reason):
    found = allocators.obstacle(compiled(code, *flags), "program", "mimalloc")
    assert reason in found if reason else found is None


def test_a_setuid_program_keeps_its_allocator():
    programs = compiled("int main() {}")
    Path("tree/program").chmod(0o4755)
    assert "setuid" in allocators.obstacle(programs, "program", "glibc")


def test_a_wheel_never_gets_an_allocator(build):
    with pytest.raises(UsageError, match="free each other's memory"):
        build(allocator="glibc")


def test_own_libraries_are_linked_in_and_still_installed(churn, compiler):
    flags = QUICK | OFF | {"link_libraries": True, "compiler": compiler}
    tree = pgo.build(churn, train="churn mix", eval="churn", **flags).artifact
    assert "libmix.so.1" not in needed(tree / "bin/churn")
    assert "mix" in elf.interface((tree / "lib/libmix.so.1").read_bytes()).exports
    assert output(tree / "bin/churn", "sets") == "baseline baseline"


def test_a_program_with_plug_ins_keeps_loading_its_libraries(churn):
    Path("tree").mkdir()
    output("cc", "-shared", "-fPIC", churn / "mix.c", "-o", "tree/libmix.so")
    code = "double mix(long);" + loading("mix(1) && dlopen(words[1], RTLD_NOW)")
    assert "second copy" in own_libraries.obstacle(compiled(code, "-Ltree", "-lmix"), "program")


def test_a_dispatch_keeps_the_baseline_working(churn, qemu):
    flags = QUICK | OFF | {"cpu": "auto"}
    result = pgo.build(churn, train=["churn mix"] * 8, eval="churn width", **flags)
    assert [each.name for each in result.remedies] == ["x86-64-v3 behind a dispatch"]
    program = result.artifact.rename("moved").resolve() / "bin/churn"
    assert output(program, "sets") == "v3 v3"
    assert output(*qemu, program, "sets") == "baseline baseline"
    assert output(*qemu, program, "mix") == output(program, "mix")
    next(program.parent.glob(".churn.*")).unlink()
    assert output(program, "sets") == "baseline v3"


def test_a_build_for_a_newer_processor_says_so_on_an_older_one(churn, qemu):
    flags = QUICK | OFF | {"cpu": "x86-64-v3"}
    program = (
        pgo.build(churn, train="churn mix", eval="churn width", **flags).artifact / "bin/churn"
    )
    assert output(program, "sets") == "v3 v3"
    older = subprocess.run([*qemu, program, "sets"], capture_output=True, text=True)
    assert older.returncode == 126
    assert "built with --cpu x86-64-v3" in older.stderr
