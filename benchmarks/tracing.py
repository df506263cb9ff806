"""Tracing beside Score-P's usual bindings, VizTracer and cProfile. Needs a Score-P on PATH."""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import peers

CALLS = str(Path(__file__).with_name("calls.py"))
OURS = ["-m", "hotforge.scorep", "--out", "out"]
TOOLS = {
    "unmeasured": [],
    "hotforge, Score-P": [*OURS, "--require-scorep"],
    "bindings": ["-m", "scorep", "--nocompiler"],
    "hotforge, built-in": [*OURS, "--builtin"],
    "VizTracer": ["-m", "viztracer", "--quiet", "--ignore_c_function", "--tracer_entries=9999999"],
    "cProfile": ["-m", "cProfile", "-o", "out"],
    "hotforge, automatic filter": [*OURS, "--require-scorep", "--auto-filter"],
}


def run(python: str, tool: str, calls: int) -> tuple[float, float]:
    """The seconds inside the program, and those of the whole process."""
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        command = [python, *TOOLS[tool], CALLS, str(calls)]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        return float(done.stdout.split()[0]), time.perf_counter() - started


def medians(python: str, tools: list[str], calls: int, rounds: int) -> dict[str, list[float]]:
    times: dict[str, list[tuple[float, float]]] = {tool: [] for tool in tools}
    for _ in range(rounds + 1):
        for tool in random.sample(tools, len(tools)):
            times[tool].append(run(python, tool, calls))
    return {tool: [*map(statistics.median, zip(*t[1:], strict=True))] for tool, t in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--calls", type=int, default=400_000)
    args = parser.parse_args()
    name = f"tracing-{os.path.basename(args.python)}"
    python = peers.python_with(name, "scorep", "viztracer", "otf2", base=args.python)
    *recording, filtering = TOOLS
    times = medians(python, recording, args.calls, args.rounds)
    cost = {tool: (t[0] - times["unmeasured"][0]) / args.calls * 1e9 for tool, t in times.items()}
    for tool in recording[1:]:
        print(f"{tool}: {cost[tool]:.0f} ns a call; whole run {times[tool][1]:.2f} s")
    for ours, peer in (("hotforge, Score-P", "bindings"), ("hotforge, built-in", "VizTracer")):
        print(f"{ours} over {peer}: {cost[ours] / cost[peer]:.2f}")
    starts = medians(python, ["hotforge, Score-P", "bindings"], 0, args.rounds)
    own, theirs = (each[1] for each in starts.values())
    print(f"warm start: {own * 1000:.0f} ms over {theirs * 1000:.0f} ms: {own / theirs:.2f}")
    long = medians(python, ["unmeasured", filtering], 50 * args.calls, args.rounds)
    inside, whole = (long[filtering][n] / long["unmeasured"][n] for n in (0, 1))
    print(f"automatic filter: {inside:.2f} times unmeasured; {whole:.2f} with start-up")


if __name__ == "__main__":
    main()
