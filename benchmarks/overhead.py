"""What hotforge itself costs: with many sources, many other files, and much output."""

import os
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
SOURCES, HOT_SOURCES, FUNCTIONS = 1000, 10, 12
FUNCTION = """
unsigned NAME(unsigned x) {
    unsigned counts[16] = {0};
    for (unsigned i = 0; i < 200; i++, x = x * 1664525 + SEED) counts[x >> 28] += x & 1 ? i : x;
    for (int i = 1; i < 16; i++) x ^= counts[i] > counts[i - 1] ? counts[i] : strlen((char *)&i);
    return x;
}
"""


def tree(folder: Path, count: int) -> Path:
    """A tiny program among `count` headers of 2 kB, a hundred to a folder."""
    for number in range(count):
        (path := folder / f"{number // 100}/{number}.h").parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"/* {number} */\n" * 170)
    (folder / "main.c").write_text(PROGRAM)
    return folder


def write_sources(folder: Path) -> None:
    """A program of many sources, of which a run calls the first few."""
    names = [[f"f{n}_{k}" for k in range(FUNCTIONS)] for n in range(SOURCES)]
    for number, own in enumerate(names):
        parts = (FUNCTION.replace("NAME", n).replace("SEED", str(k)) for k, n in enumerate(own))
        (folder / f"{number}.c").write_text("#include <string.h>\n" + "".join(parts))
    hot = [name for own in names[:HOT_SOURCES] for name in own]
    (folder / "main.c").write_text(
        "#include <stdio.h>\n"
        + "".join(f"unsigned {name}(unsigned);\n" for name in hot)
        + "int main(void) { unsigned x = 1; for (int i = 0; i < 4000; i++) {"
        + "".join(f"x = {name}(x);" for name in hot)
        + '} printf("%u\\n", x); }\n'
    )
    (folder / "Makefile").write_text(
        "CFLAGS = -O2\ntool: $(patsubst %.c,%.o,$(wildcard *.c))\n\t$(CC) $^ -o $@\n"
    )


def build(source: Path, command: str = "$CC -O2 main.c -o tool") -> timing.Cost:
    with tempfile.TemporaryDirectory() as scratch:
        flags = ["--source", str(source), "--build", command, "--train", "tool"]
        flags += ["--metric", "cpu", "--budget", "5s", "--out", f"{scratch}/out"]
        argv = [sys.executable, "-m", "hotforge.cli", "pgo.build", *flags]
        quiet = ["sh", "-c", '"$@" 2>/dev/null', "sh", *argv]
        return timing.once(quiet, {"HOTFORGE_CACHE_DIR": scratch})


def many_sources() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        write_sources(Path(scratch))
        own = build(Path(scratch), make := f"make -s -j{os.cpu_count()}").cpu
        bare = timing.once([*make.split(), "-C", scratch]).cpu
    print(f"{SOURCES:,} sources: {own:.0f} s of processor time, {own / bare:.2f} of a bare build's")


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
    many_sources()
    much_output()
    large_trees()
