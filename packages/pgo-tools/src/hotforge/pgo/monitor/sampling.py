"""Samples where commands spend their time in user mode: with perf, or else with `sampler.c`."""

import os
import re
import shutil
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from hotforge.core import cache, process
from hotforge.pgo.monitor.launcher import Monitor, compiled
from hotforge.pgo.monitor.view import View

HERTZ, _HERTZ_IF_BRIEF = 2000, 10_000
_RECORD = ["perf", "record", "--quiet", "--no-buildid", "--no-buildid-cache", "--no-bpf-event"]
_MAPPING = re.compile(r"PERF_RECORD_MMAP.*?\[(\w+)\((\w+)\) @ (\w+).*?\]: \S+ (.*)")
_SAMPLE = re.compile(r"\s*(\d+) +([0-9a-f]+) \((.*)\)")

_FRAME = re.compile(r"\t([0-9a-f]+) ([^\t]*)")

Samples = dict[str, Counter[int]]
"""For each file, the microseconds spent at each offset in it."""


class Stack(NamedTuple):
    kind: str
    """user, system-call or page-fault for time, or else mispredictions or cache-misses."""
    frames: tuple[tuple[str, int], ...]
    """Each with its file and its offset there, the innermost first."""


class Sampler(Monitor):
    """A monitor that samples, and does not trace. It keeps its files in `folder`."""

    name = "timer"
    options = ("idle",)

    def __init__(self, store: cache.Cache, view: View, folder: Path) -> None:
        super().__init__(store, view, traces=False)
        self.folder = folder

    def launcher(self) -> list[str]:
        library, log = self.folder / "sampler.so", self.folder / "samples"
        if not log.exists():
            shutil.copy(compiled(self.store, library.name), library)
            log.touch()
            log.chmod(0o666)
        preloaded = f"{os.environ.get('LD_PRELOAD', '')} {library}".strip()
        return ["env", f"LD_PRELOAD={preloaded}", f"HOTFORGE_SAMPLES={log}", *super().launcher()]

    def samples(self) -> Samples:
        found: Samples = defaultdict(Counter)
        for stack, microseconds in self.stacks().items():
            for file, offset in stack.frames[:1]:
                found[file][offset] += microseconds
        return found

    def stacks(self) -> Counter[Stack]:
        """With the microseconds or the events of each."""
        found = Counter[Stack]()
        lines = os.fsdecode((self.folder / "samples").read_bytes()).split("\n")[:-1]
        for line, number in Counter(lines).items():
            kind, weight = line.partition("\t")[0].split()
            frames = tuple((file, int(offset, 16)) for offset, file in _FRAME.findall(line))
            found[Stack(kind, frames)] += int(weight) * number
        return found


class CallerSampler(Sampler):
    def launcher(self) -> list[str]:
        return ["env", "HOTFORGE_CALLERS=1", *super().launcher()]


class Perf(Sampler):
    name = "perf"

    def __init__(self, store: cache.Cache, view: View, folder: Path, hertz: int) -> None:
        super().__init__(store, view, folder)
        self.hertz = hertz

    def launcher(self) -> list[str]:
        data = self.folder / f"{os.urandom(4).hex()}.data"
        options = ["--event=cpu-clock:u", f"--freq={self.hertz}", f"--output={data}", "--synth=no"]
        # perf puts its own folders in front of PATH, where they would hide the build's programs.
        keep = ["/bin/sh", "-c", 'HOTFORGE_PATH=$PATH exec "$@"', "sh"]
        restore = ["/bin/sh", "-c", 'PATH=$HOTFORGE_PATH; unset HOTFORGE_PATH; exec "$@"', "sh"]
        return [*keep, *_RECORD, *options, "--", *restore, *Monitor.launcher(self)]

    def samples(self) -> Samples:
        found: Samples = defaultdict(Counter)
        for data in self.folder.glob("*.data"):
            script = [
                "perf",
                "script",
                "--show-mmap-events",
                "--fields=period,ip,dso",
                "-i",
                str(data),
            ]
            listing = process.run(script, kept_bytes=1 << 31).check("reading perf's samples")
            add_perf_samples(listing.stdout, found)
        return found


def add_perf_samples(listing: str, found: Samples) -> None:
    """Read the output of `perf script`."""
    mappings: dict[str, list[tuple[int, ...]]] = defaultdict(list)
    for line in listing.split("\n"):
        if mapping := _MAPPING.match(line):
            mappings[mapping[4]].append(tuple(int(each, 16) for each in mapping.groups()[:3]))
        elif sample := _SAMPLE.fullmatch(line):
            address, file = int(sample[2], 16), sample[3]
            offsets = (
                address - start + offset
                for start, size, offset in reversed(mappings[file])
                if start <= address < start + size
            )
            found[file][next(offsets, 0)] += int(sample[1]) // 1000


def available(store: cache.Cache, view: View, folder: Path, *, is_brief: bool) -> list[Sampler]:
    """The samplers to try, the better one first. Whether perf is allowed shows when it runs."""
    perf = Perf(store, view, folder, _HERTZ_IF_BRIEF if is_brief else HERTZ)
    return [*[perf] * bool(shutil.which("perf")), Sampler(store, view, folder)]
