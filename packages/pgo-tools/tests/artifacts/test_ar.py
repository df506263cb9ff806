import random
import subprocess
from pathlib import Path

import pytest

from hotforge.pgo.artifacts import ar


def test_members_are_read_back_and_a_cut_raises_a_value_error():
    dice = random.Random(1)
    for turn in range(20):
        members = [
            (
                "".join(dice.choices("ab_é", k=dice.randrange(1, 30))) + ".o",
                dice.randbytes(dice.randrange(1, 9)),
            )
            for _ in range(dice.randrange(1, 6))
        ]
        for name, data in members:
            Path(name).write_bytes(data)
            subprocess.run(["ar", "qc", f"{turn}.a", name], check=True)
        whole = Path(f"{turn}.a").read_bytes()
        assert [*ar.members(whole)] == [(name.encode(), data) for name, data in members]
        with pytest.raises(ValueError, match=r"cut short|damaged"):
            [*ar.members(whole[: -dice.randrange(2, 50)])]
