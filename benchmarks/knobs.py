"""What each knob of `--tune` adds to its compiler's default recipe, on held-out work.

The builds stay in --work, so a second run repeats only the timing.
"""

import argparse
import math
import os
import statistics
import time
from collections import defaultdict
from pathlib import Path

import sources
import tuning

from hotforge.core import HotforgeError
from hotforge.pgo.builders.project import Project
from hotforge.pgo.pipeline import building, project
from hotforge.pgo.pipeline.plain import build_and_run
from hotforge.pgo.pipeline.plan import Work
from hotforge.pgo.settings import BuildSettings
from hotforge.pgo.toolchains.recipe import Recipe
from projects import IN_OWN_CODE, PROGRAMS, PROJECTS

_NOT_FOR_SPEED = ("lto", "stack frames", "cloning", "value profiling", "strcmp", "bolt")
"""These rescue a build that fails, or the time profile chooses them."""
_WIN = 1.02


def build(trial: tuning.Trial) -> None:
    """Install each compiler's default as "gcc", and each change of it as "gcc knob=option"."""

    def variants(work: Work, _: Project) -> None:
        plain, recipes = build_and_run(work), dict[str, Recipe]()
        for default in plain.first_recipes:
            family = default.toolchain.compiler.family
            recipes[family] = default
            for knob, options in plain.space.knobs(default.toolchain).items():
                for option in options[1:2] if knob not in _NOT_FOR_SPEED else ():
                    changed = plain.space.with_options(default, {knob: option})
                    recipes[f"{family} {knob}={option}"] = changed
        deadlines = [math.inf] * len(recipes)
        builds = building.build_all(work, plain.baseline, [*recipes.values()], deadlines)
        seen = set()
        for label, made in zip(recipes, builds, strict=True):
            if isinstance(made, HotforgeError):
                raise made
            if made and (digest := made.artifact.native_digest()) not in seen:
                seen.add(digest)
                trial.install(label, made.artifact.path)
                trial.finish(label, {}, time.monotonic())

    flags = trial.project.flags
    settings = BuildSettings(
        source=str(trial.archive),
        train=(trial.project.work.format("train"),),
        build=flags[1] if "--build" in flags else None,
        option=tuple(f.removeprefix("--option=") for f in flags if f.startswith("--option=")),
        out=str(trial.folder / "out"),
    )
    project.with_work(settings, variants)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", nargs="*", default=[*PROGRAMS, *IN_OWN_CODE])
    parser.add_argument("--work", type=Path, default=tuning.WORK.with_name("knobs"))
    parser.add_argument("--rounds", type=int, default=11)
    args = parser.parse_args()
    work, gains = args.work.resolve(), defaultdict[str, dict[str, float]](dict)
    os.environ["HOTFORGE_CACHE_DIR"] = str(work / "cache")
    tuning.prepare(work, [])
    os.chdir(work / "data")
    for name, archive in sources.of_projects(args.projects).items():
        trial = tuning.Trial(name, PROJECTS[name], archive, work)
        if not any(trial.folder.glob("*/done")):
            build(trial)
        trial.labels = sorted(path.parent.name for path in trial.folder.glob("*/done"))
        gain = trial.race(args.rounds)
        for label in (each for each in trial.labels if " " in each and args.rounds):
            gains[label][name] = gain(label.split()[0], label)
    print("| Knob | Programs | Geometric mean | Wins of 2% | Best |\n" + "| --- " * 5 + "|")
    for label, found in sorted(gains.items()):
        mean, best = statistics.geometric_mean(found.values()), max(found, key=found.__getitem__)
        wins = sum(each >= _WIN for each in found.values())
        print(f"| {label} | {len(found)} | {mean:.3f} | {wins} | {best} {found[best]:.2f} |")


if __name__ == "__main__":
    main()
