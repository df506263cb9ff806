"""What `pgo.build` costs after an edit, and what its plain build costs over a bare one."""

import re
import sys
import tempfile
import time
from pathlib import Path

import sources
import tuning

from hotforge.core import process
from hotforge.pgo.sources import archives
from projects import PROJECTS

EDITS = {
    "lua": ("src/ltable.c", "int nx = gnext(n);\n      if (nx == 0)", " || nx > 1 << 30"),
    "cmark": ("src/inlines.c", "while (n < subj->input.len)", " && n < 1 << 30"),
    "mawk": ("memory.c", "if (s[0] == 0)", " || s[0] == 127"),
}
"""A file, the head of a statement in a hot function, and what is added to its condition."""
_PLAIN_BUILD = re.compile(r"plain build.*: done in ([\d.]+) s")


def measure(trial: tuning.Trial) -> dict[str, float]:
    name, head, addition = EDITS[trial.name]
    source, project = archives.unpack(trial.archive, trial.folder / "source"), trial.project
    command = [sys.executable, "-m", "hotforge.cli", "pgo.build", "--source", str(source)]
    command += ["--train", project.work.format("train"), "--eval", project.work.format("select")]
    command += ["--metric", "cpu", "--budget", "20s", "--no-tests", *project.flags]
    env = trial.environment("none") | {"HOTFORGE_CACHE_DIR": str(trial.folder / "cache")}

    def run() -> process.Finished:
        return process.run(command, cwd=trial.work / "data", env=env).check(trial.name)

    started = time.monotonic()
    trial.build("bare")
    bare, first = time.monotonic() - started, run()
    text = (source / name).read_text() + "/* A comment. */\n"
    (source / name).write_text(text)
    commented = run()
    if head not in text:
        sys.exit(f"{name} has no {head!r}")
    (source / name).write_text(text.replace(head, f"{head[:-1]}{addition})"))
    return {
        "Plain build over a bare one": float(_PLAIN_BUILD.findall(first.stderr)[0]) / bare,
        "After a comment": commented.wall / first.wall,
        "After a hot line": run().wall / first.wall,
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        tuning.prepare(work := Path(scratch), [])
        found = sources.of_projects(list(EDITS))
        tuning.show({n: measure(tuning.Trial(n, PROJECTS[n], found[n], work)) for n in EDITS})


if __name__ == "__main__":
    main()
