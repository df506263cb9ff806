"""What `pgo.hotspots` and `pgo.try` cost on xmllint and CPython, over the plain build.

Each figure is of one run. The edits are a comment, and a new check in a hot function.
"""

import argparse
import os
import re
import sys
import time
from pathlib import Path
from typing import NamedTuple

import cpython
import sources
import tuning

from hotforge.core import files, process
from hotforge.pgo.sources import archives
from projects import PROJECTS, Project

WORK = tuning.WORK.with_name("edits")


class Subject(NamedTuple):
    project: Project
    source: str
    line: str
    """The edit goes before the first line that starts so."""
    added: str


SUBJECTS = {
    "xmllint": Subject(
        PROJECTS["xmllint"],
        "xmlIO.c",
        "    if ((out == NULL) || (out->error) || (str == NULL) ||",
        "    if (out == (void *) 8) return(-1);",
    ),
    "CPython": Subject(
        cpython.CPYTHON,
        "Modules/gcmodule.c",
        "    if (gcstate->debug & DEBUG_STATS) {",
        "    if (generation > 9) return 0;",
    ),
}


def timed(*arguments: str | Path) -> tuple[float, dict[str, float]]:
    """The seconds until the race starts or the task ends, and those of each stage."""
    started, race = time.monotonic(), list[float]()

    def listen(data: bytes) -> None:
        race.extend([time.monotonic()] * (b"comparison ..." in data))

    argv = [sys.executable, "-m", "hotforge.cli", *arguments]
    finished = process.run(argv, cwd=WORK / "data", on_stderr=listen).check()
    stages = re.findall(r"(?m)^(.+?)(?: \(.*\))?: done in ([\d.]+) s", finished.stderr)
    return min([*race, time.monotonic()]) - started, {name: float(each) for name, each in stages}


def measure(name: str, subject: Subject) -> dict[str, float]:
    (archive,) = sources.download(subject.project.archive)
    files.remove_tree(WORK / name)
    (WORK / name).mkdir()
    tree = archives.unpack(archive, WORK / name / "tree")
    given = ["--source", str(tree), "--train", subject.project.work.format("train")]
    given += [*subject.project.flags, "--out", str(WORK / name / "dist")]
    seconds, stages = timed("pgo.hotspots", *given)
    plain, text = stages["plain build"], (tree / subject.source).read_bytes()
    row = {"`pgo.hotspots`": seconds / (plain + stages["plain run"])}

    def tried(added: str) -> float:
        line = f"\n{subject.line}".encode()
        assert line in text
        (tree / subject.source).write_bytes(text.replace(line, f" {added}".encode() + line, 1))
        seconds = timed("pgo.try", "--source", tree, "--budget", "1s")[0]
        (tree / subject.source).write_bytes(text)
        return seconds / plain

    row |= {"A comment": tried("/* A comment. */"), "A hot line": tried(subject.added)}
    timed("pgo.build", *given, "--no-tests", "--budget", "3s")
    return row | {"A hot line, by the winner's recipe": tried(subject.added)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subjects", nargs="*", default=list(SUBJECTS))
    names = parser.parse_args().subjects
    os.environ["HOTFORGE_CACHE_DIR"] = str(WORK / "cache")
    tuning.prepare(WORK, [])
    if "CPython" in names and not (WORK / "data/docutils").exists():
        cpython.write_application(sources.download(cpython.CPYTHON.archive)[0], WORK / "data")
    tuning.show({name: measure(name, SUBJECTS[name]) for name in names})


if __name__ == "__main__":
    main()
