"""The wall time of a default `pgo.build`, with an empty cache, over that of gcc's PGO by hand.

By hand there is a plain build, an instrumented one, the training and an optimised build. The
comparison ends when its answer is clear, so both sides are charged with the one that hotforge ran.
"""

import argparse
import json
import os
import re
import sys
import time
from pathlib import Path

import sources
import tuning
from tuning import Trial

from hotforge.core import files

PROJECTS = ["lua", "cmark", "mawk", "bzip2", "regex", "msgpack"]


def by_hand(trial: Trial) -> float:
    started = time.monotonic()
    trial.build("plain")
    trial.with_gcc("by hand", "")
    return time.monotonic() - started


def measure(trial: Trial) -> dict[str, float]:
    files.remove_tree(trial.folder)
    os.environ["HOTFORGE_CACHE_DIR"] = str(trial.folder / "cache")
    hand = by_hand(trial)
    started = time.monotonic()
    trial.hotforge("default")
    own = time.monotonic() - started
    (comparison,) = re.findall(
        r"comparison: done in ([\d.]+) s", (trial.folder / "log").read_text()
    )
    result = json.loads((trial.folder / "default/done").read_text())
    print(trial.name, result["recipe"], result["speedup"], result["notes"], file=sys.stderr)
    return {
        "By hand, s": hand,
        "Comparison, s": float(comparison),
        "hotforge, s": own,
        "Ratio": own / (hand + float(comparison)),
        "Without the comparison": (own - float(comparison)) / hand,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", nargs="*", default=PROJECTS)
    parser.add_argument("--work", type=Path, default=tuning.WORK.with_name("cost"))
    args = parser.parse_args()
    work = args.work.resolve()
    archives = sources.of_projects(args.projects)
    tuning.prepare(work, ["pip", "setuptools", "cython"])
    tuning.show({name: measure(Trial(name, archives[name], work)) for name in args.projects})


if __name__ == "__main__":
    main()
