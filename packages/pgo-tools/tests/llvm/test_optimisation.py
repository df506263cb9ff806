import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import helpers
from hotforge import pgo, probes
from hotforge.core import HotforgeError, MissingError, UsageError
from hotforge.pgo.llvm import optimisation, plan
from hotforge.pgo.settings import LlvmSettings

pytestmark = [
    pytest.mark.slow,
    pytest.mark.requires("gcc.cxx"),
    pytest.mark.usefixtures("_any_speed"),
]


@pytest.fixture(autouse=True)
def _tree():
    if not shutil.which("ninja") or not shutil.which("cmake"):
        helpers.lacking("cmake and ninja")
    shutil.copytree(helpers.PROJECTS / "llvm", "llvm project")


def set_up(**options):
    return optimisation.set_up(LlvmSettings(source="llvm project", budget=0.001, **options))


def run(**options):
    return optimisation.optimise(set_up(**options))


def test_clang_is_trained_on_c_and_cxx_and_its_profile_is_named_by_revision(compiler):
    result = run(compiler=compiler, revision="500000", out="my dist")
    assert (result.profile.name.split(".")[0], result.same_output) == (
        "llvm-profdata-r500000",
        True,
    )
    assert json.loads(Path(f"{result.profile}.json").read_text())["compiler"] == result.compiler
    Path("input").write_text("ab {")
    assert subprocess.check_output([result.artifact, "-c", "input"]) == b"4\n"
    assert result.artifact.read_bytes() != Path("my dist/llvm-work/plain/bin/clang").read_bytes()
    hottest = {each.name.partition("(")[0] for each in pgo.inspect(result.profile).hottest}
    assert {"weigh", "is_blank"} <= hottest


@pytest.mark.requires("clang.cxx", "linkers.lld", "bolt")
def test_thinlto_and_bolt():
    result = run(thinlto=True, bolt=True)
    assert (result.revision, result.same_output) == ("1.2.3", True)
    assert b".bolt.org.text" in result.artifact.read_bytes()


LEAF = """
unsigned leaf(unsigned seed) {
  volatile char text[900];
  text[seed & 511] = seed >> 3;
  return seed * 31 + text[seed & 511];
}
"""
DRIVER = """
#include <cstdio>
#include <cstdlib>
extern "C" unsigned leaf(unsigned);
static volatile unsigned left;
__attribute__((noinline)) unsigned down(unsigned depth, unsigned seed) {
  seed = leaf(seed);
  if (depth) seed ^= down(depth - 1, seed);
  left++;
  return seed;
}
int main(int, char **argv) {
  unsigned sum = 0, depth = atoi(argv[1]);
  for (unsigned i = 0; i < 300000 / depth; i++) sum += down(depth, i);
  printf("%u\\n", sum);
}
"""


def test_a_recursion_steps_down_and_only_its_source_is_compiled_again():
    if not shutil.which("clang-19"):
        helpers.lacking("clang-19")
    Path("llvm project/llvm/lib/Support/blank.c").write_text(LEAF)
    Path("llvm project/clang/driver.cpp").write_text(DRIVER)
    result = run(compiler="clang-19", thinlto=True, train=["clang 20"], eval=["clang 9"])
    expected = helpers.output("dist/llvm-work/plain/bin/clang", "50000")
    assert helpers.output(result.artifact, "50000") == expected
    built = re.findall(r"Building .*/(.*)\.o", Path("dist/llvm-work/optimised.log").read_text())
    assert (built.count("driver.cpp"), built.count("blank.c")) == (2, 1)


def test_a_later_run_compiles_only_the_changed_source_of_the_plain_build_again():
    def compiled():
        return re.findall(r"Building .*/(.*)\.o", Path("dist/llvm-work/plain.log").read_text())

    options = {"train": ["clang -c input"], "eval": ["clang -c input"]}
    Path("input").write_text("a_")
    assert subprocess.check_output([run(**options).artifact, "-c", "input"]) == b"3\n"
    before = compiled()
    helpers.edit(Path("llvm project/llvm/lib/Support/blank.c"), "' '", "'_'")
    assert subprocess.check_output([run(**options).artifact, "-c", "input"]) == b"1\n"
    assert compiled() == [*before, "blank.c"]


def test_a_wrong_eval_is_found_before_the_instrumented_build():
    with pytest.raises(HotforgeError, match="did not run it"):
        run(eval=("true",))
    assert not Path("dist/llvm-work/profiled").exists()


def test_training_that_misses_the_tool_and_output_that_differs_are_loud():
    with pytest.raises(HotforgeError, match="never entered"):
        run(train=["true"], eval=("clang",))
    with pytest.raises(HotforgeError, match="standard output differs"):
        run(eval=('cksum < "$(command -v clang)"',))
    assert not Path("dist/bin").exists()


def test_code_that_differs_between_the_builds_is_loud(compiler):
    second = (
        'if(CMAKE_C_FLAGS MATCHES "profile-use")\n  add_definitions(-DSECOND)\nendif()\nadd_library'
    )
    helpers.edit(Path("llvm project/llvm/CMakeLists.txt"), "add_library", second)
    more = "#ifdef SECOND\n  for (long rest = weight; rest > 99999; rest /= 2)\n    fgetc(file);\n#endif\n  return"
    helpers.edit(Path("llvm project/llvm/lib/Support/Count.cpp"), "  return", more)
    with pytest.raises(HotforgeError, match=r"was not applied.* in weigh"):
        run(compiler=compiler)


def test_a_program_that_names_bolts_counters_is_not_taken_for_instrumented():
    driver = Path("llvm project/clang/driver.cpp")
    helpers.edit(driver, "  for (", '  if (argc > 99)\n    puts(".bolt.instr.counters");\n  for (')
    assert b".bolt.instr.counters" in run().artifact.read_bytes()


def test_configure_only_leaves_a_runs_builds_alone(compiler):
    with pytest.raises(HotforgeError, match="did not run it"):
        run(eval=("true",), compiler=compiler)
    before = helpers.contents("dist")
    optimisation.configure_only(set_up(compiler=compiler, targets="X86"))
    assert any(path.name == "CMakeCache.txt" for path in before)
    assert helpers.contents("dist") == before


def test_disk_and_memory_are_checked_first_and_limit_the_links(monkeypatch):
    def grant(memory):
        values = {"cpus": 64, "memory": memory}
        monkeypatch.setattr(
            probes,
            "probe_all",
            lambda _: {k: probes.Result("ok", v, "") for k, v in values.items()},
        )

    grant(32 << 30)
    monkeypatch.setattr(plan, "_DISK_FACTOR", 0)
    assert plan.jobs_that_fit(Path("work").resolve(), 130 << 20, thinlto=False) == (32, 4)
    grant(1 << 30)
    monkeypatch.setattr(plan, "_DISK_FACTOR", 10**9)
    with pytest.raises(MissingError, match=r"(?s)GiB of disk.*GiB of memory"):
        plan.jobs_that_fit(Path("work").resolve(), 130 << 20, thinlto=False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"projects": "clnag"}, "did you mean clang"),
        ({"tool": "llc"}, "give --train"),
        ({"work": "llvm project"}, "left alone"),
        ({"define": ["X"]}, "NAME=VALUE"),
        ({"eval": ["clang '"]}, "cannot read --eval"),
    ],
)
def test_mistakes_are_found_before_any_build(options, message):
    with pytest.raises(UsageError, match=message):
        run(**options)
