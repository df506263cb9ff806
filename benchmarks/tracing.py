"""Tracing beside VizTracer and cProfile, and with a Score-P on PATH beside its usual bindings."""

import argparse
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import peers

CALLS = str(Path(__file__).with_name("calls.py"))
OURS = ["-m", "hotforge.scorep", "--out", "out"]
VIZTRACER = ["-m", "viztracer", "--quiet"]
TOOLS = {
    "unmeasured": [],
    "built-in, no C calls": [*OURS, "--builtin", "--no-c-calls"],
    "VizTracer, no C calls": [*VIZTRACER, "--ignore_c_function"],
    "built-in": [*OURS, "--builtin"],
    "VizTracer": VIZTRACER,
    "cProfile": ["-m", "cProfile", "-o", "out"],
    "hotforge with Score-P": [*OURS, "--require-scorep"],
    "bindings": ["-m", "scorep", "--nocompiler"],
    "automatic filter": [*OURS, "--builtin", "--auto-filter"],
    "automatic filter, no C calls": [*OURS, "--builtin", "--auto-filter", "--no-c-calls"],
}
WITHOUT_C = ("built-in, no C calls", "VizTracer, no C calls")
WITH_C = ("built-in", "VizTracer")
WITH_SCOREP = ("hotforge with Score-P", "bindings")


class Cost(NamedTuple):
    inside: float
    """CPU seconds of the program's calls."""
    whole: float
    """Seconds of the whole process, which include writing the result."""
    peak: float
    """Megabytes."""


def run(python: str, tool: str, arguments: list[str]) -> Cost:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        command = [python, *TOOLS[tool], CALLS, *arguments]
        child = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=log)
        assert child.stdout
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            log.seek(0)
            sys.exit(log.read())
        return Cost(float(output.split()[0]), time.perf_counter() - started, usage.ru_maxrss / 1024)


def medians(python: str, tools: list[str], rounds: int, *arguments: object) -> dict[str, Cost]:
    """After one round of warm-up, in a new random order each round."""
    costs: dict[str, list[Cost]] = {tool: [] for tool in tools}
    for _ in range(rounds + 1):
        for tool in random.sample(tools, len(tools)):
            costs[tool].append(run(python, tool, [*map(str, arguments)]))
    return {
        tool: Cost(*map(statistics.median, zip(*each[1:], strict=True)))
        for tool, each in costs.items()
    }


def compare_calls(
    python: str, pairs: list[tuple[str, str]], rounds: int, calls: int, workload: str
) -> None:
    tools = [*(tool for pair in pairs for tool in pair), "cProfile"]
    costs = medians(python, ["unmeasured", *tools], rounds, calls, workload)
    added = {tool: (costs[tool].inside - costs["unmeasured"].inside) / calls for tool in tools}
    print(f"{calls} calls, {workload}:")
    for tool in tools:
        print(f"  {tool}: {added[tool] * 1e9:.0f} ns a call; whole run {costs[tool].whole:.2f} s")
    for ours, peer in pairs:
        whole = costs[ours].whole / costs[peer].whole
        print(f"  {ours} over {peer}: {added[ours] / added[peer]:.2f}; whole run {whole:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--calls", type=int, default=400_000)
    args = parser.parse_args()
    has_scorep = bool(shutil.which("scorep-config"))
    wanted = ["viztracer", "otf2", *(["scorep"] if has_scorep else [])]
    python = peers.python_with(f"tracing-{Path(args.python).name}", *wanted, base=args.python)
    pairs = [WITHOUT_C, WITH_C, *([WITH_SCOREP] if has_scorep else [])]
    compare_calls(python, pairs, args.rounds, args.calls, "python")
    compare_calls(python, [WITH_C], args.rounds, args.calls, "mixed")
    for calls in (1_000_000, 10_000_000):
        print(f"peak memory, {calls} calls: {run(python, 'built-in', [str(calls)]).peak:.1f} MB")
    if has_scorep:
        starts = medians(python, [*WITH_SCOREP], args.rounds, 0)
        own, theirs = (each.whole for each in starts.values())
        print(f"warm start: {own * 1000:.0f} ms over {theirs * 1000:.0f} ms: {own / theirs:.2f}")
    filters = [tool for tool in TOOLS if tool.startswith("automatic filter")]
    long = medians(python, ["unmeasured", *filters], 3, 10 * args.calls)
    for tool in filters:
        print(f"{tool}: {long[tool].inside / long['unmeasured'].inside:.2f} times unmeasured")


if __name__ == "__main__":
    main()
