"""What padding jumps gains on top of gcc's PGO. It matters on processors with the jump erratum."""

import os
import sys

import sources
import tuning
from tuning import Trial

import projects
from hotforge.pgo.toolchains.gcc import Gcc

PROJECTS = ["lua", "cmark", "mawk", "bzip2"]
ROUNDS = 15


def measure(trial: Trial) -> dict[str, float]:
    for label, flags in {"as it is": "", "padded": Gcc.jump_padding_flag}.items():
        trial.labels.append(label)
        trial.with_gcc(label, flags)
    return {"Padded over not padded": trial.race(ROUNDS)("as it is", "padded")}


if __name__ == "__main__":
    names, work = sys.argv[1:] or PROJECTS, tuning.WORK.with_name("padding")
    os.environ["HOTFORGE_CACHE_DIR"] = str(work / "cache")
    archives = sources.of_projects(names)
    tuning.prepare(work, [])
    tuning.show(
        {
            name: measure(Trial(name, projects.PROJECTS[name], archives[name], work))
            for name in names
        }
    )
