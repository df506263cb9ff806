"""Reads an OTF2 trace, one location at a time."""

import contextlib
import ctypes
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from hotforge.core.errors import HotforgeError
from hotforge.scorep.calltree import Node
from hotforge.scorep.otf2_library import library, low_level, otf2, plain_path

_BATCH = 100_000
_RANK = re.compile(r"(?:MPI )?Rank (\d+)|.*\(rank (\d+), pid \d+\)", re.DOTALL)
"""The name of a rank's main process, or of a child."""
_COMMON = (ctypes.c_uint64, ctypes.c_uint64, ctypes.c_uint64, ctypes.c_void_p, ctypes.c_void_p)
"""The location, the time, the event's position, the user's data and the attributes."""
_ARGUMENTS = {
    "Enter": (ctypes.c_uint32,),
    "Leave": (ctypes.c_uint32,),
    "ParameterUnsignedInt": (ctypes.c_uint32, ctypes.c_uint64),
    "ParameterString": (ctypes.c_uint32, ctypes.c_uint32),
}


@contextlib.contextmanager
def opened(anchor: Path) -> Iterator[Any]:
    """Yield the otf2 package's reader, ready for `replay`."""
    try:
        with (
            plain_path(anchor.parent) as folder,
            otf2.reader.open(f"{folder}/{anchor.name}") as trace,
        ):
            for location in trace.definitions.locations:
                low_level.Reader_SelectLocation(trace.handle, location._ref)
            low_level.Reader_OpenDefFiles(trace.handle)
            low_level.Reader_OpenEvtFiles(trace.handle)
            yield trace
    except (low_level.Error, otf2.error.Error) as error:
        fix = "measure again, and let the program end by itself"
        raise HotforgeError(f"cannot read the trace {anchor}: {error}", fix) from None


def replay(trace: Any, location: Any, handlers: Mapping[str, Callable[..., None]]) -> None:
    """Call the handler of each kind of event with the time and the event's own arguments.

    It uses bare callbacks: the package's own make an object of each event, and are far slower.
    """
    if not location.number_of_events:
        return
    errors: list[BaseException] = []

    def bare(event: str, handler: Callable[..., None]) -> Any:
        def callback(_: int, time: int, __: int, ___: object, ____: object, *values: int) -> int:
            try:
                handler(time, *values)
            except BaseException as error:  # ctypes would print it and go on.
                errors.append(error)
            return 0

        return ctypes.CFUNCTYPE(ctypes.c_int, *_COMMON, *_ARGUMENTS[event])(callback)

    reader = low_level.Reader_GetEvtReader(trace.handle, location._ref)
    # Score-P's files need their local definitions, which map each rank's ids to the archive's.
    if local := low_level.Reader_GetDefReader(trace.handle, location._ref):
        low_level.Reader_ReadAllLocalDefinitions(trace.handle, local)
        low_level.Reader_CloseDefReader(trace.handle, local)
    table = low_level.EvtReaderCallbacks_New()
    callbacks = {event: bare(event, handler) for event, handler in handlers.items()}
    for event, callback in callbacks.items():
        library[f"OTF2_EvtReaderCallbacks_Set{event}Callback"](table, callback)
    low_level.EvtReader_SetCallbacks(reader, table, None)
    low_level.EvtReaderCallbacks_Delete(table)
    while low_level.EvtReader_ReadEvents(reader, _BATCH) == _BATCH and not errors:
        pass
    low_level.Reader_CloseEvtReader(trace.handle, reader)
    if errors:
        raise errors[0]


def _rank(location: Any) -> int:
    """A device's locations belong to the process that uses the device."""
    group = getattr(location.group, "creating_location_group", None) or location.group
    found = _RANK.fullmatch(group.name)
    return int(found[1] or found[2]) if found else 0


def call_trees(anchor: Path) -> dict[int, Node]:
    """Return each rank's calls, with those of its threads and children."""
    roots: dict[int, Node] = {}
    stack: list[tuple[Node, int]] = []
    with opened(anchor) as trace:
        names = {region._ref: region.name for region in trace.definitions.regions}
        tick = 1 / trace.timer_resolution

        def enter(time: int, region: int) -> None:
            node = stack[-1][0].child(names[region])
            node.calls += 1
            stack.append((node, time))

        def leave(time: int, _: int) -> None:
            if len(stack) > 1:
                node, since = stack.pop()
                node.inclusive += (time - since) * tick

        for location in trace.definitions.locations:
            stack[:] = [(roots.setdefault(_rank(location), Node("")), 0)]
            replay(trace, location, {"Enter": enter, "Leave": leave})
    return roots
