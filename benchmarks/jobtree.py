"""A binary tree of empty jobs on 2 workers, beside Toil, Dask and Parsl."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import peers
import timing

TREE = Path(__file__).with_name("trees.py")
JOBS = {"hotforge": 2047, "hotforge-reused": 8191, "toil": 31, "dask": 511, "parsl": 2047}
"""Each gets enough jobs for some seconds of work."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["peers", "scaling"], help="Each takes minutes.")
    args = parser.parse_args()
    python = peers.python_with("jobtree", "toil", "distributed", "parsl")
    # With loopback as the only network, no peer can look up addresses or report usage.
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"']
    if not shutil.which("ip") or subprocess.run([*isolated, "sh", "true"]).returncode:
        sys.exit("this benchmark needs `ip` and the right to make a network namespace")

    def run(system: str, jobs: int) -> timing.Cost:
        with tempfile.TemporaryDirectory(dir=peers.ROOT / "build") as folder:
            return timing.once([*isolated, "sh", python, str(TREE), system, str(jobs), folder])

    if args.only != "scaling":
        compare_with_peers(run, args.rounds)
    if args.only != "peers":
        show_scaling(run)


def compare_with_peers(run: Callable[[str, int], timing.Cost], rounds: int) -> None:
    sizes = [(name, count) for name, jobs in JOBS.items() for count in (1, jobs)]
    costs = timing.medians({f"{n} {c}": partial(run, n, c) for n, c in sizes}, rounds)
    print("| | Jobs | Wall a job, ms | CPU a job, ms | One job: wall, s | One job: CPU, s |")
    print("| --- " * 6 + "|")
    wall, cpu = {}, {}
    for name, jobs in JOBS.items():
        one, many = costs[f"{name} 1"], costs[f"{name} {jobs}"]
        wall[name], cpu[name] = ((many[i] - one[i]) / (jobs - 1) * 1000 for i in (0, 1))
        cells = f"{wall[name]:.2f} | {cpu[name]:.2f} | {one.wall:.2f} | {one.cpu:.2f}"
        print(f"| {name} | {jobs} | {cells} |")
    for ours, theirs in (("hotforge", "toil"), ("hotforge-reused", "parsl")):
        rate, work = wall[theirs] / wall[ours], cpu[theirs] / cpu[ours]
        print(
            f"{ours}: {rate:.1f} times the rate of {theirs}, which takes {work:.1f} times the CPU"
        )
    quickest = min(costs[f"{name} 1"].cpu for name in ("toil", "dask", "parsl"))
    print(f"one job: {costs['hotforge 1'].cpu / quickest:.2f} of the quickest peer's CPU")


def show_scaling(run: Callable[[str, int], timing.Cost]) -> None:
    for name in ("hotforge-reused", "hotforge"):
        before, large, after = (run(name, jobs) for jobs in (10_000, 100_000, 10_000))
        small = timing.Cost(*((a + b) / 2 for a, b in zip(before, after, strict=True)))
        print(
            f"{name}, 100,000 jobs over 10,000: {large.cpu / small.cpu:.1f} times the CPU, "
            f"{large.wall / small.wall:.1f} times the wall; peak {large.peak / 1e6:.0f} MB"
        )


if __name__ == "__main__":
    main()
