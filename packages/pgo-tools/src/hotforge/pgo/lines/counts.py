"""How often each line ran, from the counts of a build that gcc instrumented."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from hotforge.core import cache, process
from hotforge.pgo import parallel

_EVEN = 0.25


class Count(NamedTuple):
    path: str
    """As the compiler saw it."""
    line: int
    runs: int
    even_branches: int
    """How often it took a branch that goes either way at least a quarter of the time."""


def read(gcc: str, profile: Path, notes: Mapping[str, Path], store: cache.Cache) -> list[Count]:
    """`notes` has the note file for each counter file. Without gcc's own gcov there are none."""
    folder, name = os.path.split(gcc)
    program = shutil.which(os.path.join(folder, re.sub(r"g?cc(?=[-\d.]*$)", "gcov", name)))

    def of_unit(counters: str) -> list[Count]:
        with store.scratch() as scratch:
            (scratch / "unit.gcda").symlink_to(profile / counters)
            (scratch / "unit.gcno").symlink_to(notes[counters])
            argv = [
                str(program),
                "--json-format",
                "--stdout",
                "--branch-probabilities",
                "unit.gcda",
            ]
            finished = process.run(argv, cwd=scratch, kept_bytes=1 << 30)
        return [*_counts_in(finished.stdout)] if finished.ok and finished.stdout.strip() else []

    ran = [each for each in notes if program and (profile / each).exists()]
    return [count for found in parallel.each(of_unit, ran) for count in found]


def _counts_in(text: str) -> Iterator[Count]:
    document = json.loads(text)
    for file in document["files"]:
        path = os.path.join(document.get("current_working_directory", ""), file["file"])
        for line in (each for each in file["lines"] if each["count"]):
            taken = [each["count"] for each in line["branches"] if not each["throw"]]
            pairs = zip(taken[::2], taken[1::2], strict=False)
            even = sum(sum(pair) for pair in pairs if min(pair) >= _EVEN * sum(pair))
            yield Count(path, line["line_number"], line["count"], even)
