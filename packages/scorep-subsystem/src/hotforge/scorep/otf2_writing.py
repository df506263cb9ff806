"""Turns the built-in recorder's files into one OTF2 archive."""

import array
import ctypes
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hotforge.core.errors import HotforgeError
from hotforge.scorep import extension, spool, spool_reading
from hotforge.scorep.otf2_library import library, low_level, otf2, plain_path
from hotforge.scorep.spool_reading import Process

_CHUNK = 256 * 1024
"""OTF2's smallest. Each thread's files are padded in memory to a whole chunk."""
_BYTES_PER_LOCATION = 10
"""What OTF2 asks of a chunk of definitions."""


class Written(NamedTuple):
    dropped: list[str]
    """The functions that the automatic filter dropped in any process."""
    cut_short: list[str]
    """The processes whose last events are missing."""
    unfollowed: list[str]
    """Why child processes could not be measured."""


def write(top: str, archive: str) -> Written:
    """Write the events under the spool `top` to the new folder `archive`."""
    processes = spool_reading.processes(Path(top))
    if not processes:
        raise HotforgeError(f"{top} holds no events that can be read", "measure again")
    threads = sum(len(process.threads()) for process in processes)
    sizes = {
        "chunk_size_events": _CHUNK,
        "chunk_size_definitions": max(_CHUNK, threads * _BYTES_PER_LOCATION),
    }
    try:
        with (
            plain_path(Path(archive).parent) as parent,
            otf2.writer.open(
                f"{parent}/{Path(archive).name}", timer_resolution=10**9, **sizes
            ) as trace,
        ):
            writer = _Writer(trace, processes)
            cut_short = [process.label for process in processes if not writer.add(process)]
    except low_level.Error as error:
        raise HotforgeError(f"OTF2 failed: {error}", "check that the disk has room") from None
    dropped = sorted({name for process in processes for name in process.dropped()})
    return Written(dropped, cut_short, spool_reading.unfollowed(Path(top)))


def _address(handle: Any) -> int | None:
    return ctypes.cast(handle, ctypes.c_void_p).value


def _clock(processes: Sequence[Process]) -> tuple[int, int, float]:
    """Return one host's first tick, its time, and the nanoseconds in a tick."""
    first_tick, first_time = min(process.first_reading for process in processes)
    last_tick, last_time = max(process.last_reading for process in processes)
    scale = (last_time - first_time) / max(last_tick - first_tick, 1)
    return first_tick, first_time + processes[0].epoch, scale


class _Writer:
    def __init__(self, trace: Any, processes: Sequence[Process]) -> None:
        self._trace = trace
        self._native = extension.load()
        self._native.limit_otf2_memory(library._handle, _address(trace.handle))
        self._machine = trace.definitions.system_tree_node("machine", class_name="machine")
        self._clocks = {
            host: _clock([process for process in processes if process.host == host])
            for host in {process.host for process in processes}
        }
        self._refs: dict[tuple[int, str, str, int], int] = {}

    def add(self, process: Process) -> bool:
        """Write a process's threads, and return whether their events are complete."""
        definitions = self._trace.definitions
        node = definitions.system_tree_node(process.host, class_name="node", parent=self._machine)
        group = definitions.location_groups.create(process.label, system_tree_parent=node)
        refs = array.array("I", [0] * (max(process.definitions, default=-1) + 1))
        for number, definition in process.definitions.items():
            if definition not in self._refs:
                self._refs[definition] = self._define(*definition)._ref
            refs[number] = self._refs[definition]
        is_whole = process.is_whole
        for thread in process.threads():
            name = process.thread_names.get(thread, f"Thread {thread}")
            location = definitions.locations.create(name, group=group)
            is_whole &= self._add_thread(process, thread, location, refs.tobytes())
        return is_whole

    def _add_thread(self, process: Process, thread: int, location: Any, refs: bytes) -> bool:
        writer = self._trace.event_writer_from_location(location)
        count, first, last, is_valid = self._native.convert(
            library._handle,
            _address(writer.handle),
            spool_reading.blocks(process.folder / str(thread)),
            refs,
            *self._clocks[process.host],
            process.last_reading[0],
        )
        location._number_of_events_written = count
        if count:
            self._trace._update_timestamps(first)
            self._trace._update_timestamps(last)
        writer.close()  # Now and not with the archive, since each writer holds a buffer.
        writer.close = lambda: None
        return bool(is_valid)

    def _define(self, kind: int, name: str, file: str, line: int) -> Any:
        definitions = self._trace.definitions
        parameter_types = {
            spool.INT_PARAMETER: otf2.ParameterType.INT64,
            spool.UINT_PARAMETER: otf2.ParameterType.UINT64,
            spool.TEXT_PARAMETER: otf2.ParameterType.STRING,
        }
        if kind == spool.TEXT:
            return definitions.strings.get(name)
        if kind in parameter_types:
            return definitions.parameter(name, parameter_type=parameter_types[kind])
        return definitions.region(
            name,
            source_file=file,
            begin_line_number=line,
            region_role=otf2.RegionRole.FUNCTION
            if kind == spool.FUNCTION
            else otf2.RegionRole.CODE,
            paradigm=otf2.Paradigm.USER,
        )
