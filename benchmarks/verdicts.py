"""How often pgo.compare is wrong on this machine, for equal commands and for a gap of 5%."""

import argparse
import collections
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from hotforge import pgo

SPIN = Path(__file__).with_name("spin.c")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--steps", type=int, default=20_000_000, help="the length of one run")
    parser.add_argument("--metric", default="wall")
    parser.add_argument("--budget", type=float)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["cc", "-O1", SPIN, "-o", "spin"], cwd=folder, check=True)
        for label, steps in (("equal", args.steps), ("5% gap", args.steps * 105 // 100)):
            started = time.monotonic()
            commands = f"./spin {steps}", f"./spin {args.steps}"
            results = [
                pgo.compare(*commands, metric=args.metric, budget=args.budget, cwd=folder)
                for _ in range(args.trials)
            ]
            verdicts = dict(collections.Counter(each.verdict for each in results))
            pairs = statistics.median(len(each.baseline_samples) for each in results)
            seconds = (time.monotonic() - started) / args.trials
            print(f"{label}: {verdicts}; median {pairs:.0f} pairs; {seconds:.1f} s a trial")


if __name__ == "__main__":
    main()
