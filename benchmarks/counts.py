"""Redis trained in service and then killed, beside Redis trained with `--serve`.

The figures are ratios of the server's own processor time, on other work than the training.
It needs Redis's clients (Debian: redis-tools).
"""

import argparse
import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import applications

from hotforge.core import cache, files, process
from hotforge.pgo.benchmark import race
from hotforge.pgo.monitor.launcher import Monitor
from hotforge.pgo.workloads.server import Server

WORK = applications.WORK


def hotforge(task: str, flags: Mapping[str, str], out: str, *more: str) -> dict[str, Any]:
    words = [f"{flag}={value}" for flag, value in flags.items()]
    command = [sys.executable, "-m", "hotforge.cli", task, *words, *more, "--json", "--out", out]
    return dict(json.loads(process.run(command, cwd=WORK, log=WORK / "log").check(task).stdout))


def environment(tree: str, counts: Path) -> dict[str, str]:
    return os.environ | {"PATH": f"{tree}/bin:{os.environ['PATH']}", "HOTFORGE_COUNTS": str(counts)}


def train_and_kill(flags: Mapping[str, str], tree: str, counts: Path) -> None:
    files.remove_tree(counts)
    env = environment(tree, counts) | {"HOTFORGE_COUNTS_INTERVAL": "1"}
    with subprocess.Popen(process.shell(f"exec {flags['--serve']}"), env=env, cwd=WORK) as server:
        try:
            wait = f"until {flags['--ready']}; do sleep 0.1; done"
            process.run(process.shell(f"{wait}; {flags['--train']}"), timeout=120).check()
            time.sleep(2)
        finally:
            server.kill()


def timed(
    flags: Mapping[str, str], trees: Mapping[str, str], rounds: int
) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {label: [] for label in trees}
    server = Server(flags["--serve"], flags["--ready"])
    with cache.opened() as store, store.exclusive_timing():
        for _ in range(rounds):
            for label in random.sample([*trees], len(trees)):
                env = environment(trees[label], WORK / "discarded")
                with server.running(WORK, env, Monitor(store, traces=False), 60) as clock:
                    before = clock()
                    process.run(process.shell(flags["--eval"])).check()
                    times[label].append(clock() - before)
    return times


def only(flags: Mapping[str, str], names: Sequence[str]) -> dict[str, str]:
    return {name: flags[name] for name in names}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=31)
    rounds = parser.parse_args().rounds
    os.environ["HOTFORGE_CACHE_DIR"] = str(WORK / "cache")
    WORK.mkdir(parents=True, exist_ok=True)
    flags, quick = applications.redis_flags(), ("--no-tests", "--budget=30s")
    served = hotforge("pgo.build", flags, "served", *quick, "--keep-plain")
    trees = {"plain": served["plain_artifact"], "served": served["artifact"]}
    families = dict.fromkeys(
        each.split()[0] for each in (served["plain_compiler"], served["compiler"])
    )
    low, high = served["interval"]
    print(f"--serve: {served['verdict']}, {served['speedup']:.2f} ({low:.2f} to {high:.2f})")
    print(served["recipe"], flush=True)
    for family in families:
        source = only(flags, ["--source", "--build"]) | {"--compiler": family}
        tree = hotforge("pgo.instrument", source, family)["artifact"]
        trees[f"{family} instrumented"] = tree
        train_and_kill(flags, tree, counts := WORK / f"{family} counts")
        given = source | only(flags, ["--serve", "--ready", "--eval"]) | {"--counts": str(counts)}
        trees[family] = hotforge("pgo.build", given, f"from {family}", *quick)["artifact"]
    times = timed(flags, trees, rounds)
    print(f"\nTrained with --serve, over plain: {race.gain(times['plain'], times['served']):.2f}\n")
    print("| Compiler | Instrumented time over plain | Result over plain | Result over --serve |")
    print("| --- | --- | --- | --- |")
    for family in families:
        pairs = [(f"{family} instrumented", "plain"), ("plain", family), ("served", family)]
        ratios = (f"{race.gain(times[slow], times[fast]):.2f}" for slow, fast in pairs)
        print(f"| {family} | {' | '.join(ratios)} |")


if __name__ == "__main__":
    main()
