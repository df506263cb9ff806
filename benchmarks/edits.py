"""What `pgo.build` costs after an edit, and its plain build and training over those by hand."""

import os
import re
import sys
import tempfile
import time
from pathlib import Path

import sources
import tuning

from hotforge.core import cache, process
from hotforge.pgo.artifacts.install_tree import InstallTree
from hotforge.pgo.benchmark import race
from hotforge.pgo.monitor.launcher import Monitor
from hotforge.pgo.sources import archives
from hotforge.pgo.toolchains.gcc_profiles import GccProfiles
from projects import PROJECTS

EDITS = {
    "lua": ("src/ltable.c", "int nx = gnext(n);\n      if (nx == 0)", " || nx > 1 << 30"),
    "cmark": ("src/inlines.c", "while (n < subj->input.len)", " && n < 1 << 30"),
    "mawk": ("memory.c", "if (s[0] == 0)", " || s[0] == 127"),
}
"""A file, the head of a statement in a hot function, and what is added to its condition."""
_PLAIN_BUILD = re.compile(r"plain build.*: done in ([\d.]+) s")


def training_cost(trial: tuning.Trial, rounds: int = 15) -> float:
    """The wall time of gcc's instrumented build in the cache, when traced, over one by hand."""
    notes = (path.parent for path in trial.folder.glob("cache/*/entries/build/*/notes/*"))
    (tree,) = {tree for each in {*notes} for tree in each.parent.glob("artifact/*")}
    assert InstallTree.read(tree).instrumented()
    trial.install("instrumented", tree)
    flag = f"-fprofile-generate={trial.folder}/profile"
    trial.build("by hand", CC=f"gcc {flag}", CXX=f"g++ {flag}", LDFLAGS=flag)
    command = process.shell(f"{trial.project.work.format('train')} >/dev/null")
    env = trial.environment("instrumented") | GccProfiles().counting_into(trial.folder / "counts")
    own, by_hand = [], []
    with cache.opened() as store:
        for _ in range(rounds):
            traced = Monitor(store).run(command, cwd=trial.work / "data", env=env, log=None)
            own.append(traced.check().wall)
            by_hand.append(trial.run("by hand", "train").wall)
    return race.gain(own, by_hand)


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
    training = training_cost(trial)
    text = (source / name).read_text() + "/* A comment. */\n"
    (source / name).write_text(text)
    commented = run()
    if head not in text:
        sys.exit(f"{name} has no {head!r}")
    (source / name).write_text(text.replace(head, f"{head[:-1]}{addition})"))
    return {
        "Plain build over a bare one": float(_PLAIN_BUILD.findall(first.stderr)[0]) / bare,
        "Training over gcc's by hand": training,
        "After a comment": commented.wall / first.wall,
        "After a hot line": run().wall / first.wall,
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        tuning.prepare(work := Path(scratch), [])
        os.environ["HOTFORGE_CACHE_DIR"] = str(work / "cache")
        found = sources.of_projects(list(EDITS))
        tuning.show({n: measure(tuning.Trial(n, PROJECTS[n], found[n], work)) for n in EDITS})


if __name__ == "__main__":
    main()
