import random
import shutil
import struct
from pathlib import Path

import pytest

from hotforge.core import HotforgeError
from hotforge.scorep import report, spool, spool_reading
from traces import OUT

BLOCK = 8192 * 8


def test_a_stream_is_read_whole_wherever_its_writer_was_killed():
    generator = random.Random(2)
    for length in (0, 8, BLOCK - 8, BLOCK, BLOCK + 8, 2 * BLOCK, 2 * BLOCK + 800):
        data = generator.randbytes(length)
        start = max(length - 1, 0) // BLOCK * BLOCK
        Path("0.tail").write_bytes(struct.pack("Q", length // 8) + data[start:].ljust(BLOCK, b"x"))
        for written in (start, generator.randint(start, length), length):
            Path("0.events").write_bytes(data[:written])
            assert b"".join(spool_reading.blocks(Path("0"))) == data


@pytest.mark.slow
def test_a_damaged_spool_gives_fewer_calls_or_a_clear_error(measure):
    code = "import os\ndef f(): pass\nfor _ in range(5000): f()\nos.kill(os.getpid(), 9)"
    measure(code, "--builtin", status=-9)
    generator = random.Random(3)
    for _ in range(25):
        shutil.rmtree("copy", ignore_errors=True)
        shutil.copytree(OUT, "copy")
        path = generator.choice(sorted(Path("copy", spool.FOLDER).glob("*/*/*")))
        data = path.read_bytes()
        position = generator.randrange(len(data))
        path.write_bytes(data[:position] + generator.choice([b"", bytes(len(data) - position)]))
        try:
            found = report.read(Path("copy"))
        except HotforgeError as error:
            assert error.fix  # noqa: PT017
        else:
            assert found.cut_short == ["Rank 0"]
            assert {each.name: each.calls for each in found.regions}.get("__main__:f", 0) <= 5000
