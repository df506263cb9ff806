"""Reads the trace that the tracing tests' `measure` fixture makes."""

import collections
import json
import re
import shutil
import subprocess
from pathlib import Path

import helpers
from hotforge.scorep import report

OUT = Path("out 東京")


def printed(out=OUT):
    if not shutil.which("otf2-print"):
        helpers.lacking("otf2-print")
    return subprocess.check_output(["otf2-print", out / "traces.otf2"], text=True)


def calls(out=OUT):
    """By otf2-print, whose events must nest, and which the report must agree with."""
    stacks, counts = collections.defaultdict(list), collections.Counter()
    for event, location, name in re.findall(
        r'^(ENTER|LEAVE) +(\d+) +\d+ +Region: "(.*)" <', printed(out), re.M
    ):
        if event == "ENTER":
            stacks[location].append(name)
            counts[name] += 1
        else:
            assert stacks[location].pop() == name
    assert not any(stacks.values())
    for path in (out, out / "traces.otf2") if (out / "profile.cubex").exists() else (out,):
        reported = {region.name: region.calls for region in report.read(path).regions}
        assert {name: reported[name] for name in counts} == counts
    return {name.removeprefix("__main__:"): count for name, count in counts.items()}


def regions(out=OUT):
    return {each.name.removeprefix("__main__:"): each for each in report.read(out).regions}


def timeline(out=OUT):
    """The export for Perfetto: each lane's slices as (name, seconds), by process and lane."""
    report.write_perfetto(report.read(out), Path("trace.json"))
    processes, names = {}, {}
    stacks, slices = collections.defaultdict(list), collections.defaultdict(list)
    for event in json.loads(Path("trace.json").read_text())["traceEvents"]:
        lane = event["pid"], event["tid"]
        if event["ph"] == "B":
            stacks[lane].append(event)
        elif event["ph"] == "E":
            begin = stacks[lane].pop()
            assert (begin["name"], begin["ts"] <= event["ts"]) == (event["name"], True)
            name = event["name"].removeprefix("__main__:")
            slices[lane].append((name, (event["ts"] - begin["ts"]) / 1e6))
        elif event["name"] == "process_name":
            processes[event["pid"]] = event["args"]["name"]
        else:
            names[lane] = event["args"]["name"]
    assert not any(stacks.values())
    return [(processes[lane[0]], name, slices[lane]) for lane, name in names.items()]
