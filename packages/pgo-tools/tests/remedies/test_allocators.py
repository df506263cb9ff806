import subprocess

import pytest

import helpers
from helpers import output
from hotforge import pgo
from hotforge.core import UsageError
from hotforge.pgo.artifacts import elf

pytestmark = [pytest.mark.requires("gcc"), pytest.mark.slow]
QUICK = {"train": "churn mix", "eval": "churn", "metric": "stdout", "budget": 0.01}


@pytest.mark.parametrize(
    "name",
    [
        "glibc",
        pytest.param("jemalloc", marks=pytest.mark.requires("allocators.jemalloc")),
        pytest.param("mimalloc", marks=pytest.mark.requires("allocators.mimalloc")),
    ],
)
def test_a_forced_allocator_is_in_use_wherever_the_tree_is_put(name):
    churn = helpers.churn()
    result = pgo.build(churn, **QUICK, allocator=name, huge_pages=True)
    tree = result.artifact.rename("moved").resolve()
    program = tree / "bin/churn"
    assert output(program, env={}) == ("24" if name == "glibc" else "8")
    assert subprocess.run([program, "fork"], env={}).returncode == 0
    if helpers.has_huge_pages_on_request():
        assert output(program, "huge", env={}) == "1"
        assert output(program, "arena", env={}) == "1"
    loaded = [line for line in output("ldd", program).splitlines() if "malloc" in line]
    assert [str(tree) in line for line in loaded] == [True] * (name == "mimalloc")
    assert (tree / f"share/licenses/{name}/LICENSE").exists() == (name != "glibc")
    library = elf.interface((tree / "lib/libmix.so.1").read_bytes())
    assert not any("malloc" in each for each in library.needed)
    assert ".symtab" not in elf.section_names(program.read_bytes())

    again = pgo.build(churn, profile=result.profile, out="again")
    assert (again.artifact / "bin/churn").read_bytes() == program.read_bytes()


def test_a_wheel_never_gets_an_allocator(build):
    with pytest.raises(UsageError, match="free each other's memory"):
        build(allocator="glibc")
