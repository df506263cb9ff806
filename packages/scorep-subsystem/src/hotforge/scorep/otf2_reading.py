"""Reads an OTF2 trace, as a call tree or into Perfetto's format."""

import contextlib
import ctypes
import importlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TextIO

from hotforge.core.errors import HotforgeError
from hotforge.scorep.calltree import Node

otf2: Any = importlib.import_module("otf2")
_otf2: Any = importlib.import_module("_otf2")

Handler = Callable[[int, int, int], None]
"""Gets the location, the time and the region."""

_BATCH = 100_000
_Callback = ctypes.CFUNCTYPE(
    ctypes.c_int,
    ctypes.c_uint64,
    ctypes.c_uint64,
    ctypes.c_void_p,
    ctypes.c_void_p,
    ctypes.c_uint32,
)


@contextlib.contextmanager
def _opened(anchor: Path) -> Iterator[Any]:
    try:
        with contextlib.chdir(anchor.parent), otf2.reader.open(anchor.name) as trace:
            yield trace
    except (_otf2.Error, otf2.error.Error) as error:
        fix = "measure again, and let the program end by itself"
        raise HotforgeError(f"cannot read the trace {anchor}: {error}", fix) from None


def _replay(trace: Any, enter: Handler, leave: Handler) -> None:
    """With bare callbacks: the package's own make an object of each event, and are far slower."""
    if not any(location.number_of_events for location in trace.definitions.locations):
        return
    errors: list[BaseException] = []

    def bare(handler: Handler) -> Any:
        def callback(location: int, time: int, _: object, __: object, region: int) -> int:
            try:
                handler(location, time, region)
            except BaseException as error:  # ctypes would print it and go on.
                errors.append(error)
            return 0

        return _Callback(callback)

    reader, table = trace._get_global_evt_reader_handle(None), _otf2.GlobalEvtReaderCallbacks_New()
    callbacks = {"Enter": bare(enter), "Leave": bare(leave)}
    for name, callback in callbacks.items():
        _otf2.Config.conf.lib[f"OTF2_GlobalEvtReaderCallbacks_Set{name}Callback"](table, callback)
    _otf2.GlobalEvtReader_SetCallbacks(reader, table, None)
    _otf2.GlobalEvtReaderCallbacks_Delete(table)
    while _otf2.GlobalEvtReader_ReadEvents(reader, _BATCH) == _BATCH and not errors:
        pass
    if errors:
        raise errors[0]


def call_tree(anchor: Path) -> Node:
    root = Node("")
    stacks: dict[int, list[tuple[Node, int]]] = defaultdict(lambda: [(root, 0)])
    with _opened(anchor) as trace:
        names = {region._ref: region.name for region in trace.definitions.regions}
        tick = 1 / trace.timer_resolution

        def enter(location: int, time: int, region: int) -> None:
            stack = stacks[location]
            node = stack[-1][0].child(names[region])
            node.calls += 1
            stack.append((node, time))

        def leave(location: int, time: int, _: int) -> None:
            if len(stack := stacks[location]) > 1:
                node, since = stack.pop()
                node.inclusive += (time - since) * tick

        _replay(trace, enter, leave)
    return root


def write_perfetto(anchor: Path, out: TextIO) -> None:
    """The trace event format, in JSON."""
    with _opened(anchor) as trace:
        names = {region._ref: json.dumps(region.name) for region in trace.definitions.regions}
        start = trace.definitions.clock_properties.global_offset
        tick, places, labels = 1e6 / trace.timer_resolution, {}, []
        for number, location in enumerate(trace.definitions.locations, 1):
            place = {"pid": location.group._ref + 1, "tid": number}
            places[location._ref] = json.dumps(place)[1:-1]
            for kind, name in (("process", location.group.name), ("thread", location.name)):
                labels.append({"ph": "M", "name": f"{kind}_name", **place, "args": {"name": name}})
        out.write('{"traceEvents": [' + json.dumps(labels)[1:-1])

        def writer(phase: str) -> Handler:
            def write(location: int, time: int, region: int) -> None:
                what = f'"ph":"{phase}","name":{names[region]},{places[location]}'
                out.write(f',\n{{{what},"ts":{(time - start) * tick:.3f}}}')

            return write

        _replay(trace, writer("B"), writer("E"))
        out.write("]}\n")
