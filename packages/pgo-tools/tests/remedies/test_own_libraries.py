import pytest

import helpers
from helpers import output
from hotforge import pgo
from hotforge.core import HotforgeError
from hotforge.pgo.artifacts import elf

pytestmark = [pytest.mark.requires("gcc"), pytest.mark.slow]
QUICK = {"eval": "churn", "metric": "stdout", "budget": 0.01}


def needed(path):
    return elf.interface(path.read_bytes()).needed


def test_they_are_linked_in_beside_another_remedy_and_still_installed(compiler):
    result = pgo.build(
        helpers.churn(),
        train=["churn mix", "churn churn"],
        **QUICK,
        link_libraries=True,
        compiler=compiler,
    )
    assert [each.name for each in result.remedies] == [
        "own libraries linked in",
        "slab allocator with huge pages",
    ]
    tree = result.artifact
    assert "libmix.so.1" not in needed(tree / "bin/churn")
    assert "mix" in elf.interface((tree / "lib/libmix.so.1").read_bytes()).exports
    assert [output(tree / "bin/churn", what) for what in ("sets", "size")] == [
        "baseline baseline",
        "16",
    ]


def test_unforced_they_stay_apart_so_that_an_upgrade_reaches_the_program():
    tree = pgo.build(helpers.churn(), train=["churn mix"] * 8, **QUICK).artifact
    assert "libmix.so.1" in needed(tree / "bin/churn")


def test_forcing_them_on_a_program_without_any_is_refused(build_program):
    with pytest.raises(HotforgeError, match="loads none of the project's libraries") as caught:
        build_program(helpers.program("make"), link_libraries=True)
    assert "--no-link-libraries" in caught.value.fix
