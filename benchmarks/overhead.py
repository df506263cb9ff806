"""What hotforge itself costs: on a tree of many files, and on a command that prints much."""

import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

import timing

from hotforge import pgo

PROGRAM = "int main(int n, char **words) { for (volatile int i = 0; i < 99999; i++); }"
PRINTS = "head -c 500000000 /dev/zero"
ROUNDS = 3


def tree(folder: Path, count: int) -> Path:
    """A tiny program among `count` headers of 2 kB, a hundred to a folder."""
    for number in range(count):
        (path := folder / f"{number // 100}/{number}.h").parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"/* {number} */\n" * 170)
    (folder / "main.c").write_text(PROGRAM)
    return folder


def build(source: Path) -> timing.Cost:
    with tempfile.TemporaryDirectory() as scratch:
        flags = ["--source", str(source), "--build", "$CC -O2 main.c -o tool", "--train", "tool"]
        flags += ["--budget", "0.01", "--out", f"{scratch}/out"]
        command = [sys.executable, "-m", "hotforge.cli", "pgo.build", *flags]
        quiet = ["sh", "-c", '"$@" 2>/dev/null', "sh", *command]
        return timing.once(quiet, {"HOTFORGE_CACHE_DIR": scratch})


def copy(source: Path) -> timing.Cost:
    return timing.once(["sh", "-c", 'cp -a "$0" "$0.copy" && rm -r "$0.copy"', str(source)])


def large_trees() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        trees = {count: tree(Path(scratch, str(count)), count) for count in (1, 5_000, 50_000)}
        runs = {str(count): partial(build, source) for count, source in trees.items()}
        costs = timing.medians(runs | {"copy": partial(copy, trees[50_000])}, ROUNDS)
    one, small, large, copying = (costs[each].wall for each in ("1", "5000", "50000", "copy"))
    print(
        f"A default run: {one:.1f} s with 1 file, {small:.1f} with 5,000, {large:.1f} with 50,000"
    )
    print(f"50,000 files over 5,000: {large / small:.1f}")
    print(f"What 50,000 add, over copying and removing them: {(large - one) / copying:.1f}")


def much_output() -> None:
    samples = pgo.compare(PRINTS, PRINTS, budget=8).baseline_samples
    piped = timing.medians({"pipe": partial(timing.once, ["sh", "-c", f"{PRINTS} | cat"])}, 9)
    own, peer = statistics.median(samples), piped["pipe"].wall
    print(f"Printing 500 MB: timed at {own:.2f} s, {own / peer:.2f} of a plain pipe's time")


if __name__ == "__main__":
    much_output()
    large_trees()
