"""The slab allocator's time and peak of memory over glibc's, on random traces."""

import argparse
import random
import resource
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from hotforge.pgo import assets

TRACES = Path(__file__).resolve().parents[1] / "packages/pgo-tools/tests/remedies/traces.c"
TIME_TARGET = 1.2


class Run(NamedTuple):
    seconds: float
    megabytes: float


def build(folder: Path, has_huge_pages: bool) -> tuple[Path, Path]:
    plain, slabs = folder / "plain", folder / "slabs"
    call = ["gcc", "-O2", "-fPIC", "-fno-builtin", "-pthread", str(TRACES)]
    added = [f"-DHUGE_PAGES={has_huge_pages:d}", str(assets.FOLDER / "slabs.c"), "-ldl"]
    subprocess.run([*call, "-o", plain], check=True)
    subprocess.run([*call, *added, "-o", slabs], check=True)
    return plain, slabs


def processor_time() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def best_runs(programs: tuple[Path, Path], seed: int, rounds: int) -> list[Run]:
    """Each program's fastest run. Other work on the machine can only add time."""
    runs: dict[Path, list[Run]] = {each: [] for each in programs}
    for _ in range(rounds):
        for program in random.sample(programs, len(programs)):
            before = processor_time()
            peak = subprocess.run([program, str(seed)], capture_output=True, check=True).stdout
            runs[program].append(Run(processor_time() - before, int(peak) / 1024))
    return [min(each) for each in runs.values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=1, help="the first seed")
    parser.add_argument("--traces", type=int, default=40)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--no-huge-pages", action="store_true")
    args = parser.parse_args()
    times, peaks, too_high = list[float](), list[float](), 0
    print(
        "| Seed | glibc's time | Time over it | glibc's peak | Peak over it |",
        "| --- " * 5 + "|",
        sep="\n",
    )
    with tempfile.TemporaryDirectory() as folder:
        programs = build(Path(folder), not args.no_huge_pages)
        for seed in range(args.first, args.first + args.traces):
            plain, slabs = best_runs(programs, seed, args.rounds)
            times.append(slabs.seconds / plain.seconds)
            peaks.append(slabs.megabytes / plain.megabytes)
            too_high += slabs.megabytes > plain.megabytes * 1.15 + 10
            time = f"{plain.seconds:.2f} s | {times[-1]:.2f}"
            print(f"| {seed} | {time} | {plain.megabytes:.0f} MB | {peaks[-1]:.2f} |", flush=True)
    too_slow = sum(each > TIME_TARGET for each in times)
    for name, ratios, misses in (
        ("Time", times, f"{too_slow} over {TIME_TARGET}"),
        ("Peak", peaks, f"{too_high} over 1.15 times plus 10 MB"),
    ):
        mean = statistics.geometric_mean(ratios)
        print(f"\n{name}: {mean:.2f} on average, {max(ratios):.2f} at worst, {misses}")


if __name__ == "__main__":
    main()
