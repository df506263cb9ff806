"""Turns the built-in recorder's files into one OTF2 archive."""

import array
import ctypes
import importlib
import marshal
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hotforge.core.errors import HotforgeError
from hotforge.scorep import measurement

otf2: Any = importlib.import_module("otf2")
_otf2: Any = importlib.import_module("_otf2")


def merge(native: Any, folders: Sequence[str], out: str) -> list[str]:
    """Returns the functions that any rank dropped."""
    top, dropped = Path(folders[0]).parent, set()
    before = os.open(".", os.O_PATH)
    os.chdir(top)  # The library takes only paths in UTF-8.
    try:
        with otf2.writer.open("archive", timer_resolution=10**9) as trace:
            machine = trace.definitions.system_tree_node("machine", class_name="machine")
            for rank, folder in enumerate(folders):
                record = marshal.loads(Path(folder, "record").read_bytes())
                node = trace.definitions.system_tree_node(
                    record["host"], class_name="node", parent=machine
                )
                group = trace.definitions.location_group(f"Rank {rank}", system_tree_parent=node)
                _copy(native, trace, group, Path(folder), record)
                dropped.update(record["dropped"])
    except _otf2.Error as error:
        raise HotforgeError(f"OTF2 failed: {error}", "check that the disk has room") from None
    finally:
        os.fchdir(before)
        os.close(before)
    for name in ("traces", "traces.def", "traces.otf2"):
        (top / "archive" / name).rename(Path(out, name))
    shutil.rmtree(top)
    return sorted(dropped)


def _copy(native: Any, trace: Any, group: Any, folder: Path, record: Mapping[str, Any]) -> None:
    definitions = record["definitions"]
    refs = array.array("I", (_define(trace, *definitions[n])._ref for n in sorted(definitions)))
    (first_tick, first_time), (last_tick, last_time) = record["clock"]
    clock = (
        first_tick,
        first_time + record["epoch"],
        (last_time - first_time) / (last_tick - first_tick),
    )
    library = _otf2.Config.conf.lib._handle
    paths = sorted(folder.glob("*.events"), key=lambda path: int(path.stem))
    for number, path in enumerate(paths or [None]):
        writer = trace.event_writer(f"Thread {number}" if number else "Main thread", group=group)
        if path:
            handle = ctypes.cast(writer.handle, ctypes.c_void_p).value
            count, *times = native.convert(library, handle, bytes(path), refs.tobytes(), *clock)
            writer._location._number_of_events_written = count
            for time in times:
                trace._update_timestamps(time)
            path.unlink()
        # One writer at a time, since each keeps a buffer of many megabytes.
        writer.close()
        writer.close = lambda: None


def _define(trace: Any, kind: int, name: str, file: str, line: int) -> Any:
    if kind == measurement.TEXT:
        return trace.definitions.strings.get(name)
    if kind in (measurement.INT_PARAMETER, measurement.TEXT_PARAMETER):
        types = otf2.ParameterType
        selected = types.INT64 if kind == measurement.INT_PARAMETER else types.STRING
        return trace.definitions.parameter(name, parameter_type=selected)
    role = otf2.RegionRole.FUNCTION if kind == measurement.FUNCTION else otf2.RegionRole.CODE
    return trace.definitions.region(
        name,
        source_file=file,
        begin_line_number=line,
        region_role=role,
        paradigm=otf2.Paradigm.USER,
    )
