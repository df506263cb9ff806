"""Writes an OTF2 trace in the JSON trace event format, which Perfetto opens."""

import itertools
import json
from pathlib import Path
from typing import Any, TextIO

from hotforge.scorep import otf2_reading, spool

WAITING = "waiting"
"""The slices between the steps of an asyncio task."""


def write(anchor: Path, out: TextIO) -> None:
    """Write a lane for each thread, and one for each asyncio task."""
    with otf2_reading.opened(anchor) as trace:
        out.write('{"traceEvents": [')
        timeline = _Timeline(trace, out)
        for location in trace.definitions.locations:
            timeline.add(location)
        out.write("\n]}\n")


class _Timeline:
    def __init__(self, trace: Any, out: TextIO) -> None:
        definitions = trace.definitions
        self._trace, self._out = trace, out
        self._regions = {region._ref: json.dumps(region.name) for region in definitions.regions}
        self._parameters = {each._ref: each.name for each in definitions.parameters}
        self._start = definitions.clock_properties.global_offset
        self._tick = 1e6 / trace.timer_resolution
        # Perfetto takes the thread whose id is its process's for the main thread.
        self._pids = {group._ref: n for n, group in enumerate(definitions.location_groups, 1)}
        self._tids = itertools.count(len(self._pids) + 1)
        self._named_pids: set[int] = set()

    def _label(self, kind: str, place: str, name: str, separator: str = ",") -> None:
        arguments = json.dumps({"name": name})
        self._out.write(
            f'{separator}\n{{"ph":"M","name":"{kind}_name",{place},"args":{arguments}}}'
        )

    def _new_lane(self, pid: int, process: str, name: str) -> str:
        """Return the fields that put an event into the lane."""
        is_first = pid not in self._named_pids
        place = f'"pid":{pid},"tid":{pid if is_first else next(self._tids)}'
        if is_first:
            self._label("process", place, process, "," if self._named_pids else "")
            self._named_pids.add(pid)
        self._label("thread", place, name)
        return place

    def _slice(self, phase: str, name: str, lane: str, time: int) -> None:
        microseconds = (time - self._start) * self._tick
        self._out.write(f',\n{{"ph":"{phase}","name":{name},{lane},"ts":{microseconds:.3f}}}')

    def add(self, location: Any) -> None:
        pid, process = self._pids[location.group._ref], location.group.name
        lanes = {0: self._new_lane(pid, process, location.name)}
        open_lanes: list[str] = []
        waiting_since: dict[int, int] = {}
        task, new_name = 0, ""

        def enter(time: int, region: int) -> None:
            open_lanes.append(lanes[task])
            self._slice("B", self._regions[region], lanes[task], time)

        def leave(time: int, region: int) -> None:
            if open_lanes:
                self._slice("E", self._regions[region], open_lanes.pop(), time)

        def name_task(_: int, parameter: int, text: int) -> None:
            nonlocal new_name
            if self._parameters[parameter] == spool.TASK_NAME:
                new_name = self._trace.definitions.strings[text]

        def switch_task(time: int, parameter: int, number: int) -> None:
            nonlocal task, new_name
            if self._parameters[parameter] != spool.TASK:
                return
            if task:
                waiting_since[task] = time
            task = number
            if task not in lanes:
                lanes[task] = self._new_lane(pid, process, f"{new_name or task} (asyncio)")
            elif task and new_name:
                self._label("thread", lanes[task], f"{new_name} (asyncio)")
            new_name = ""
            if task in waiting_since:
                self._slice("B", f'"{WAITING}"', lanes[task], waiting_since.pop(task))
                self._slice("E", f'"{WAITING}"', lanes[task], time)

        handlers: dict[str, Any] = {
            "Enter": enter,
            "Leave": leave,
            "ParameterString": name_task,
            "ParameterUnsignedInt": switch_task,
        }
        otf2_reading.replay(self._trace, location, handlers)
