"""Samples a workload with its callers."""

import functools
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from hotforge.core import cache
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.artifacts.symbols import Functions
from hotforge.pgo.monitor.launcher import Monitor
from hotforge.pgo.monitor.sampling import CallerSampler, Sampler, Stack
from hotforge.pgo.workloads import time_profile
from hotforge.pgo.workloads.shell import Running, Workload, counting_folder

TIME = ("user", "system-call", "page-fault")
"""The kinds of sample whose weight is microseconds. That of the others is a number of events."""
_ENOUGH_SECONDS, _MAX_RUNS = 0.4, 4
_SIMULATED = {"mispredictions": ("Bcm", "Bim"), "cache-misses": ("DLmr", "DLmw")}
_CACHES = ("--I1=32768,8,64", "--D1=32768,8,64", "--LL=1048576,16,64")
"""The last level is a core's own, which a virtual machine would report wrongly."""


class Samples(NamedTuple):
    stacks: Counter[Stack]
    """Their weights are those of one run. The build's binaries go by their names in it."""
    binaries: frozenset[str]


def take(
    workload: Workload, artifact: Artifact, store: cache.Cache, *, simulates: bool = False
) -> Samples:
    """A short workload runs several times. A static program gives no samples."""
    with (
        store.heavy_work(),
        workload.installed(artifact, store) as build,
        workload.exclusive_use(store),
        counting_folder(store) as folder,
        build.in_use() as running,
    ):
        sampler, runs = CallerSampler(store, running.view, folder), 0
        while runs < _MAX_RUNS and sampler.usage.user_seconds < _ENOUGH_SECONDS:
            time_profile.run_under(running, sampler)
            runs += 1
        found = Counter({stack: weight // runs for stack, weight in sampler.stacks().items()})
        if simulates:
            found = Counter({stack: n for stack, n in found.items() if stack.kind in TIME})
            found += _simulated(running, folder)
        names = {file: running.binary_at(file) for file in {f for s in found for f, _ in s.frames}}
    stacks = Counter[Stack]()
    for (kind, frames), weight in found.items():
        stacks[Stack(kind, tuple((names[f] or f, offset) for f, offset in frames))] += weight
    return Samples(stacks, frozenset(filter(None, names.values())))


class _Callgrind(Sampler):
    def command(self, argv: Sequence[str | Path]) -> list[str | Path]:
        options = ["--tool=callgrind", "-q", "--trace-children=yes", *_CACHES]
        options += ["--cache-sim=yes", "--branch-sim=yes", "--dump-instr=yes", "--dump-line=no"]
        options += ["--compress-pos=no", "--compress-strings=no"]
        return ["valgrind", *options, f"--callgrind-out-file={self.folder}/simulated.%p", *argv]

    def launcher(self) -> list[str]:
        return Monitor.launcher(self)


def _simulated(running: Running, folder: Path) -> Counter[Stack]:
    time_profile.run_under(running, _Callgrind(running.build.store, running.view, folder))

    @functools.cache
    def functions(path: str) -> Functions | None:
        name = running.binary_at(path)
        return Functions(running.build.artifact.unstripped(name)) if name else None

    found = Counter[Stack]()
    for path in folder.glob("simulated.*"):
        for file, address, events in read_callgrind(path.read_text(errors="replace")):
            for kind, names in _SIMULATED.items() if (own := functions(file)) else ():
                frame = file, own.offset_of(address) if own else 0
                found[Stack(kind, (frame,))] += sum(events.get(name, 0) for name in names)
    return +found


def read_callgrind(text: str) -> Iterator[tuple[str, int, Mapping[str, int]]]:
    """Each instruction's binary, its address there, and its own events by their names."""
    names, file, is_of_call = list[str](), "", False
    for line in text.splitlines():
        if line.startswith("events:"):
            names = line.split()[1:]
        elif line.startswith("ob="):
            file = line[3:]
        elif re.match(r"0x[0-9a-f]+ ", line) and not is_of_call:
            address, *numbers = line.split()
            yield file, int(address, 16), dict(zip(names, map(int, numbers), strict=False))
        is_of_call = line.startswith("calls=")
