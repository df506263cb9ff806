import os
from pathlib import Path

import pytest

from hotforge.scorep import calltree, imbalance, ranks, report

OUT = Path("out 東京")
IN_A_STEP = "SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2"
WORK = """
    import os
    def work(): pass
    for _ in range(10 + int(os.environ["{}"])): work()
"""


def work_calls():
    return next(each.calls for each in report.read(OUT).regions if each.name == "__main__:work")


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ("", (0, 1, True)),
        ("RANK=captain WORLD_SIZE=4", (0, 1, True)),
        ("RANK=4 WORLD_SIZE=4", (0, 1, True)),
        ("RANK=3 WORLD_SIZE=4", (3, 4, False)),
        (f"{IN_A_STEP} TORCHELASTIC_RUN_ID=a RANK=5 WORLD_SIZE=8", (5, 8, False)),
        (f"{IN_A_STEP} RANK=0 WORLD_SIZE=8", (1, 2, True)),
        (f"{IN_A_STEP} PMIX_RANK=1 PMIX_NAMESPACE=slurm.pmix.7.0", (1, 2, True)),
        (f"{IN_A_STEP} PMIX_RANK=1 PMIX_NAMESPACE=prterun-a@1", (1, ranks.UNKNOWN, True)),
        ("PMIX_RANK=2 OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=3", (2, 3, True)),
        ("PALS_RANKID=6 PALS_LOCAL_SIZE=4", (6, ranks.UNKNOWN, True)),
        ("PALS_RANKID=6 WORLD_SIZE=8", (6, 8, True)),
        ("PALS_RANKID=6 PMI_SIZE=8", (6, 8, True)),
    ],
)
def test_the_innermost_launcher_gives_the_rank(monkeypatch, variables, expected):
    monkeypatch.setattr(os, "environ", dict(each.split("=") for each in variables.split()))
    launch = ranks.launch()
    monkeypatch.undo()
    assert (launch.rank, launch.size, launch.may_use_mpi) == expected


@pytest.mark.parametrize("size", [[], ["WORLD_SIZE=2"]])
def test_a_rank_that_starts_after_another_has_ended_is_in_the_result(measure, size):
    first, _ = (
        measure(
            WORK.format("PALS_RANKID"), "--builtin", launcher=["env", *size, f"PALS_RANKID={n}"]
        )
        for n in range(2)
    )
    assert (work_calls(), report.read(OUT).ranks, report.read(OUT).cut_short) == (21, 2, [])
    assert (OUT / "traces.otf2").exists() == bool(size) == ("set WORLD_SIZE" not in first.stderr)


def test_a_region_that_a_rank_never_entered_counts_as_no_time_there():
    trees = {rank: calltree.Node("") for rank in range(3)}
    for rank, seconds in enumerate([4, 7, 4]):
        trees[rank].child("main").inclusive = seconds
    trees[1].child("main").child("write").inclusive = 3
    write, main = imbalance.of(trees)
    assert (write.name, write.exclusive) == ("write", imbalance.Spread(0, 1, 3, 1))
    assert main.inclusive == imbalance.Spread(4, 5, 7, 1)
    assert main.exclusive == imbalance.Spread(4, 4, 4, 0)
    assert calltree.summed(trees.values()).children["main"].exclusive == 12
    assert imbalance.of({0: trees[0]}) == []
